"""Finding a backbone's files, and naming what they compute."""

import json
from pathlib import Path

import pytest
from huggingface_hub import constants

from holue.encoder import hub
from holue.encoder.files import find_backbone
from holue.encoder.fingerprints import without_edition
from holue_gallery.errors import HolueError

MODEL = {"config.json": '{"hidden_size": 8}', "model.safetensors": "w", "tokenizer.json": "t"}
OPTIONAL = {"sentencepiece.bpe.model": "s", "vocab.txt": "v", "model.fp16.safetensors": "h"}
RELEASED = "b6bcfb2bc0fe1175"  # what the first release called `MODEL`
OLD, NEW = "a" * 40, "b" * 40


def fill(folder, contents):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (folder / name).write_text(content)
    return str(folder)


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Puts a commit of a model in an empty Hugging Face cache, as its main branch."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("holue.encoder.files.fetch", hub.fetch.__wrapped__)

    def put(model, commit):
        root = tmp_path / f"models--{model.replace('/', '--')}"
        fill(root / "refs", {"main": commit})
        return Path(fill(root / "snapshots" / commit, MODEL))

    return put


def test_the_default_backbone_is_pinned():
    assert find_backbone(hub.ENGLISH_BASE).folder.name == hub.PINNED[hub.ENGLISH_BASE]


def test_optional_files_change_no_fingerprint_and_a_migration_can_recognise_it(tmp_path):
    bare = find_backbone(fill(tmp_path / "bare", MODEL))
    whole = find_backbone(fill(tmp_path / "whole", MODEL | OPTIONAL))
    assert bare.fingerprint == whole.fingerprint
    assert without_edition(whole.fingerprint) == RELEASED != whole.fingerprint


@pytest.mark.parametrize("name", MODEL)
def test_the_fingerprint_follows_the_contents(tmp_path, name):
    first = find_backbone(fill(tmp_path / "a", MODEL))
    second = find_backbone(fill(tmp_path / "b", MODEL | {name: MODEL[name] + " "}))
    assert first.fingerprint != second.fingerprint


def test_a_folder_that_is_no_model_is_named(tmp_path):
    with pytest.raises(HolueError, match=r"needs config\.json"):
        find_backbone(str(tmp_path))
    with pytest.raises(HolueError, match=r"config\.json is damaged"):
        find_backbone(fill(tmp_path, MODEL | {"config.json": "{"}))


@pytest.fixture
def asked(cached, monkeypatch):
    """The revisions that the hub was asked for. It has the optional files of a/b."""
    folder, revisions = cached("a/b", OLD), []

    def download(model, revision, **_):
        revisions.append(revision)
        return fill(folder, OPTIONAL)

    monkeypatch.setattr("huggingface_hub.model_info", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    return revisions


@pytest.mark.parametrize(
    ("name", "revision"),
    [
        ("a/c", None),
        (f"a/b@{NEW}", NEW),
        ("a/b@v2", "v2"),
        (hub.ENGLISH_BASE, hub.PINNED[hub.ENGLISH_BASE]),
        (f"{hub.ENGLISH_BASE}@main", OLD),
    ],
)
def test_a_revision_can_be_pinned(cached, asked, name, revision):
    cached(hub.ENGLISH_BASE, OLD)
    find_backbone(name)
    assert asked == [revision]


def test_a_cached_commit_is_completed_once_and_never_replaced(asked):
    for _ in range(2):
        files = find_backbone("a/b")
    assert asked == [OLD] and (files.folder / "vocab.txt").exists()
    (files.folder / "vocab.txt").unlink()
    assert (find_backbone("a/b").folder / "vocab.txt").exists()


def test_without_the_hub_what_the_first_release_cached_will_do(cached, monkeypatch, caplog):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    folder = cached(hub.ENGLISH_BASE, OLD)
    kinds = {"": "Transformer", "1_Pooling": "Pooling"}
    modules = [{"path": path, "type": f"sentence_transformers.{k}"} for path, k in kinds.items()]
    fill(folder, {"modules.json": json.dumps(modules)})
    assert without_edition(find_backbone(hub.ENGLISH_BASE).fingerprint) == RELEASED
    assert "presuming mean pooling" in caplog.text
    with pytest.raises(HolueError, match="could not be downloaded"):
        find_backbone(f"{hub.ENGLISH_BASE}@{NEW}")
