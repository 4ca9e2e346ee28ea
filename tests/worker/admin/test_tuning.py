"""`holue tune`, on a tiny backbone with random weights, which has everything to learn."""

import json
import random
import shutil

import pytest
import torch
import transformers

from galleries import Admin, Handle
from holue.admin.embedder import TextEmbedder
from holue.encoder.hub import ENGLISH_BASE, fetch
from holue.settings import Settings
from holue_gallery.contents import Row, text_id
from holue_gallery.editing.build import fold_models, prepare
from holue_gallery.fit.config import FitConfig

WORDS = "red blue green door window river stone cloud bread chair music paper garden winter"


def posts(count, seed, marked):
    """The same words on both sides: only where one of them stands tells them apart."""
    rng = random.Random(seed)
    some = (rng.sample(WORDS.split(), 7) for _ in range(count))
    return [
        " ".join([*each[:3], "north", *each[3:]] if not marked else [*each[:1], "north", *each[1:]])
        for each in some
    ]


@pytest.fixture
def tiny(tmp_path, store, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    torch.manual_seed(0)
    config = transformers.BertConfig(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
    )
    transformers.BertModel(config).save_pretrained(folder := tmp_path / "tiny")
    for name in "tokenizer.json", "tokenizer_config.json":
        shutil.copy(fetch(ENGLISH_BASE) / name, folder)
    monkeypatch.setenv("HOLUE_BACKBONE", str(folder))
    handle = Admin(store, TextEmbedder(Settings())).create("abuse", fpir=0.1)
    examples = [Row(text, "marked") for text in posts(300, 0, True)]
    handle.edit(lambda old: old.background(map(Row, posts(500, 1, False))).add(examples))
    return handle


def test_a_tuned_backbone_goes_live_and_is_calibrated_on_what_it_never_saw(
    tiny, holue, tmp_path, monkeypatch
):
    monkeypatch.setattr("holue.encoder.tuning.RATE", 1e-4)
    done = holue("tune", "--gallery", "abuse", "-o", "tuned", "--epochs", 20, "--json")
    (found,) = json.loads(done.stdout)["galleries"]
    assert (
        found["helped"] and found["after"] > found["before"] + 0.3 and "Tuning: 50%" in done.stderr
    )
    assert tiny.gallery.manifest().version == 2
    assert len({file.stat().st_mode for file in (tmp_path / "tuned").iterdir()}) == 1

    monkeypatch.setenv("HOLUE_BACKBONE", str(tmp_path / "tuned"))
    holue("gallery", "reencode", "abuse")
    embedder = TextEmbedder(Settings())
    tuned = Handle(Admin(tiny.admin.store, embedder), tiny.gallery)
    assert tuned.labels(*posts(200, 2, True)).count("marked") > 170
    assert tuned.labels(*posts(500, 3, False)).count("marked") < 90

    trained = next(t for t in posts(500, 1, False) if text_id(t) in embedder.tuned_on)
    tuned.edit(lambda old: old.background([Row(trained.upper() + "!")]))
    contents = tuned.contents
    data, texts, _ = prepare(
        contents.policy, ["marked"], tuned.editor.texts(contents, None), embedder, FitConfig()
    )
    models = fold_models(data, contents.policy, embedder, FitConfig())
    seen = torch.tensor(
        [text_id(text.plain.lower().rstrip("!")) in embedder.tuned_on for text in texts]
    )
    calibrating = models.ordinary | models.own.isfinite()
    assert seen.sum() > 500 and calibrating.sum() > 100 and not (calibrating & seen).any()


def test_it_is_seeded_and_says_when_it_did_not_help(tiny, holue, tmp_path, monkeypatch):
    monkeypatch.setattr("holue.encoder.tuning.RATE", 1e-8)
    weights = []
    for folder, seed in ("one", 1), ("again", 1), ("other", 2):
        said = holue(
            "tune", "--gallery", "abuse", "-o", folder, "--epochs", 1, "--seed", seed
        ).stdout
        assert "did not help" in said and "reencode" not in said
        weights.append((tmp_path / folder / "model.safetensors").read_bytes())
    assert weights[0] == weights[1] != weights[2]


def test_what_cannot_be_tuned_is_refused_and_leaves_nothing(holue, abuse, tmp_path):
    said = holue("tune", "--gallery", "abuse", "-o", "new", status=1).stderr
    assert "tuning needs 100 distinct examples" in said and "abuse has 40 and 221" in said
    holue("gallery", "create", "people", "--kind", "author")
    assert "topic gallery" in holue("tune", "--gallery", "people", "-o", "new", status=1).stderr
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "used").write_text("mine")
    assert (
        "choose a new folder" in holue("tune", "--gallery", "abuse", "-o", "used", status=1).stderr
    )
