"""What the files in deploy/ must say, since no test can run them."""

import re
import tomllib
from importlib.metadata import requires
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from holue.extras import MODULES

DEPLOY = Path(__file__).parents[2] / "deploy"
PROJECT = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]


def test_compose_builds_each_image_once_and_never_pulls_it():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    assert [each["image"] for each in services if "build" in each] == ["holue:cpu"]
    assert {each["pull_policy"] for each in services if each["image"] == "holue:cpu"} == {"never"}


def test_a_rollout_needs_no_spare_gpu():
    (patch,) = yaml.safe_load((DEPLOY / "kubernetes/gpu/kustomization.yaml").read_text())["patches"]
    rollout = yaml.safe_load(patch["patch"])["spec"]["strategy"]["rollingUpdate"]
    assert rollout == {"maxSurge": 0, "maxUnavailable": 1}


def test_the_cuda_image_finds_the_driver_where_gke_mounts_it():
    stages = (DEPLOY / "Dockerfile").read_text().split("\nFROM ")
    (cuda,) = (each for each in stages if re.match(r"\S+ AS cuda\n", each))
    assert "ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in cuda


def dependencies():
    """holue's own with those of its extras, and what the extras that it asks of them bring."""
    optional = [each for extra in MODULES for each in PROJECT["optional-dependencies"][extra]]
    for direct in map(Requirement, PROJECT["dependencies"] + optional):
        yield direct
        for extra in direct.extras:
            for each in map(Requirement, requires(direct.name)):
                if each.marker and each.marker.evaluate({"extra": extra}):
                    yield each


def test_the_images_pin_every_dependency_within_its_bounds():
    pinned = dict(re.findall(r"^([\w.-]+)==(.+)", (DEPLOY / "constraints.txt").read_text(), re.M))
    for each in dependencies():
        assert pinned[canonicalize_name(each.name)] in each.specifier, each


def test_the_images_install_every_extra():
    installed = re.findall(
        r"pip install .* '?(/src[^'/\s]*)'?\n", (DEPLOY / "Dockerfile").read_text()
    )
    assert installed == ["/src[all]"] * 2


def test_the_images_get_the_licence_and_the_notice():
    kept = (DEPLOY.parent / ".dockerignore").read_text().split()
    assert {f"!{each}" for each in PROJECT["license-files"]} <= {*kept}
