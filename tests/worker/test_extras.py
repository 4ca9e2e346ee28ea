"""holue without its extras. Python takes a module that is None in `sys.modules` for missing."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from galleries import SCAM
from holue.extras import MODULES
from holue.settings import Settings

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
OPTIONAL = sorted({module for modules in MODULES.values() for module in modules})
ABSENT = [module for module in OPTIONAL if module != "jinja2"]  # which torch brings

PLAIN_USE = """
import json, pkgutil, sys
absent, commands, text = json.loads(sys.argv[1])
sys.modules.update(dict.fromkeys(absent))

import holue
from holue.cli import app

for command in commands:
    try:
        app(command)
    except SystemExit as ended:
        assert not ended.code, command
with holue.Holue() as api:
    print("The API:", api.score([text])[0].action)
needing = "holue.web", "holue.demo.live", "holue.evaluation.report", "holue.records.migrations"
for module in pkgutil.walk_packages(holue.__path__, "holue."):
    if not module.name.startswith(needing):
        __import__(module.name)
"""


def test_each_extra_checks_for_the_libraries_that_it_installs():
    extras = PROJECT["optional-dependencies"]
    for extra, modules in MODULES.items():
        assert {Requirement(each).name.replace("-", "_") for each in extras[extra]} == {*modules}
    assert Requirement(*extras["all"]).extras == {*MODULES} and "holue[all]" in extras["dev"]
    always = {Requirement(each).name.replace("-", "_") for each in PROJECT["dependencies"]}
    assert always.isdisjoint(OPTIONAL)


def test_a_plain_install_runs_workers_commands_and_the_python_api(abuse, redis, write):
    settings = Settings()
    redis.xadd(settings.topics.items, {"value": json.dumps({"id": "streamed", "text": SCAM})})
    write("posts.jsonl", [{"id": "filed", "text": SCAM}])
    write("rules.toml", ["[[rules]]", 'name = "all"', 'when = "true"', 'at_least = "block"'])
    commands = [
        ["gallery", "show", "abuse"],
        ["rules", "apply", "rules.toml"],
        ["score", "posts.jsonl"],
        ["run", "--since", "1h"],
    ]
    given = json.dumps([ABSENT, commands, SCAM])
    ended = subprocess.run([sys.executable, "-c", PLAIN_USE, given], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert all(each in ended.stdout for each in ("crypto_scam", '"filed"', "The API: block"))
    ((_, decided),) = redis.xrange(settings.topics.decisions)
    assert json.loads(decided[b"value"])["id"] == "streamed"


@pytest.mark.parametrize(
    ("extra", "command"),
    [
        ("console", "serve"),
        ("console", "demo --serve"),
        ("postgres", "erase --id 1"),
        ("postgres", "serve"),
        ("spreadsheets", "gallery background abuse posts.xlsx"),
        ("spreadsheets", "score posts.parquet"),
        ("reports", "evaluate posts.xlsx --gallery abuse --html report.html"),
    ],
)
def test_a_missing_extra_is_named_before_any_work(extra, command, abuse, holue, write, monkeypatch):
    write("posts.xlsx", [])
    write("posts.parquet", [])
    monkeypatch.setenv("HOLUE_DATABASE_URL", f"postgresql:///holue?host={Path.cwd()}")
    monkeypatch.setitem(sys.modules, MODULES[extra][-1], None)
    ended = holue(*command.split(), status=1)
    assert f"pip install 'holue[{extra}]'" in ended.stderr and not ended.stdout


def test_the_command_starts_without_the_libraries_that_only_scoring_needs():
    """They would cost every command, even `--help`, two seconds and half a gigabyte."""
    program = "import sys, holue.cli; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "numba", "scipy", "onnxruntime", "transformers"} & {*imported}
