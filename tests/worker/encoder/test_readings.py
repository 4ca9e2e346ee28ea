"""A backbone is read as sentence-transformers reads it."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from torch.nn.functional import normalize

from backbones import plain_bert, with_modules
from galleries import HARMLESS, SCAM, filler
from holue.admin.embedder import TextEmbedder
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from holue.encoder.tuning import TrainingText, tune
from holue.settings import Settings
from holue_gallery.errors import HolueError

TEXTS = [HARMLESS, "ok", SCAM, filler(400)]
CLS = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
EVERYTHING = {"pooling": CLS, "prompt": "query: ", "dense": [24, 16]}


@pytest.fixture(scope="module")
def _plain(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = plain_bert(tmp_path_factory.mktemp("plain"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture
def folder(_plain, tmp_path, monkeypatch):
    monkeypatch.setenv("HOLUE_BACKBONE", str(tmp_path / "model"))
    return shutil.copytree(_plain, tmp_path / "model")


def vectors(folder, texts=TEXTS):
    encoder = Encoder(find_backbone(str(folder)), "cpu", "torch")
    return encoder.encode([[text] for text in texts]).probes.pooled().vectors


@pytest.mark.parametrize(
    "modules",
    [{"pooling": {"pooling_mode": "cls"}}, {"prompt": "query: "}, {"dense": [16]}, EVERYTHING],
    ids=str,
)
@torch.no_grad()
def test_pooling_prompts_and_dense_layers_are_honoured(folder, modules):
    layers = with_modules(folder, **modules)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder).eval()
    for text, found in zip(TEXTS, vectors(folder), strict=True):
        ids = tokenizer(modules.get("prompt", "") + text, return_tensors="pt").input_ids
        (states,) = model(ids).last_hidden_state
        expected = states[0] if "pooling" in modules else states.mean(0)
        for layer in layers:
            expected = layer(expected).tanh()
        torch.testing.assert_close(found, normalize(expected, dim=0), atol=1e-5, rtol=0)


def test_no_pass_is_longer_than_the_model_takes_and_no_text_is_cut_short(folder):
    with_modules(folder, text={"max_seq_length": 80}, prompt="query: ")
    encoder = Encoder(find_backbone(str(folder)), "cpu", "torch")
    batch = encoder.prepare([["word " * 76], ["word " * 77]])
    assert np.transpose(batch.plan.passes).tolist() == [[0, 0, 76], [1, 0, 64], [1, 13, 77]]
    assert batch.rows.lengths.max() == 80


@pytest.mark.parametrize(
    ("modules", "cause"),
    [
        ({"pooling": {"pooling_mode": "lasttoken"}}, "its pooling is lasttoken"),
        ({"pooling": CLS | {"pooling_mode_max_tokens": True}}, "pooling is cls and max_tokens"),
        ({"pooling": {"include_prompt": False}, "prompt": "query: "}, "prompt out of the pooling"),
        ({"prompt": "query"}, "prompt runs into"),
        ({"prompt": "query [SEP] "}, "prompt has a marker"),
        ({"last": "LayerNorm"}, "its modules are Transformer, Pooling, LayerNorm"),
        ({"last": "Dense"}, "lacks 2_Dense/model.safetensors"),
        ({"text": {"max_seq_length": 32}}, "takes 30 tokens"),
        ({"text": {"model_args": {"is_decoder": True}}}, "sets model_args"),
        ({"text": ["no options"]}, "files are damaged"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_cause(folder, modules, cause):
    with_modules(folder, **modules)
    with pytest.raises(HolueError, match=cause):
        TextEmbedder(Settings()).ngrams(["a text"])


def test_a_tuned_backbone_is_read_as_its_source_was(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("holue.encoder.tuning.RATE", 1e-12)
    with_modules(folder, **EVERYTHING)
    texts = [TrainingText(text, [n % 2]) for n, text in enumerate(TEXTS)]
    tune(find_backbone(str(folder)), texts, tmp_path / "tuned", "cpu", 3, 0)
    torch.testing.assert_close(vectors(tmp_path / "tuned"), vectors(folder), atol=1e-4, rtol=0)
