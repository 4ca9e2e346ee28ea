import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis.strategies import characters, lists, sampled_from
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import ByteLevel
from torch.nn.functional import normalize

from backbones import plain_bert
from galleries import HARMLESS, SCAM, filler
from holue.encoder import DEFAULT_BACKBONE, tokens, windows
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from holue.encoder.packed_backbone import _attend
from holue.encoder.tokenizer import load_tokenizer
from holue.text.normalise import normalise
from holue_gallery.errors import HolueError
from holue_gallery.probes import Probes
from holue_gallery.words import splitting

TEXTS = [HARMLESS, "ok", SCAM, filler(400)]


@pytest.fixture(scope="module")
def files():
    return find_backbone(DEFAULT_BACKBONE)


@pytest.fixture(scope="module")
def encoder(files):
    return Encoder(files, "cpu")


def encode(encoder, *texts):
    return encoder.encode([[normalise(text)] for text in texts])


def plain_vectors(folder, tokens=slice(None)):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder).eval()
    with torch.no_grad():
        inputs = (tokenizer(text, return_tensors="pt").input_ids for text in TEXTS)
        return normalize(
            torch.cat([model(ids).last_hidden_state[:, tokens].mean(1) for ids in inputs])
        )


def tiny_backbone(folder, files, kind, **config):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, vocab_size=30522, **sizes | config)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(files.folder).save_pretrained(folder)
    return find_backbone(str(folder))


@pytest.mark.parametrize("backend", ["onnx", "packed", "torch"])
def test_vectors_match_the_plain_model(files, backend):
    encoder = Encoder(files, "cpu", backend)
    found = encode(encoder, *TEXTS)
    assert type(encoder.backbone).__name__ == f"{backend.title()}Backbone"
    torch.testing.assert_close(
        found.probes.pooled().vectors, plain_vectors(files.folder), atol=1e-5, rtol=0
    )
    first = plain_vectors(files.folder, slice(1))
    torch.testing.assert_close(found.first_tokens.vectors, first, atol=1e-5, rtol=0)


def test_packed_sequences_give_the_same_spans_and_step_aside_if_not(
    files, encoder, monkeypatch, caplog
):
    texts = [filler(3000), *TEXTS, ""]
    packed, expected = encode(Encoder(files, "cpu", "packed"), *texts), encode(encoder, *texts)
    torch.testing.assert_close(packed.probes.vectors, expected.probes.vectors, atol=2e-5, rtol=0)
    monkeypatch.setattr("holue.encoder.packed_backbone._attend", lambda query, *_: query)
    assert type(Encoder(files, "cpu", "packed").backbone).__name__ == "TorchBackbone"
    assert "disagrees with the model" in caplog.text


def test_off_the_cpu_attention_is_flash_and_no_other_kernel():
    query = torch.empty(50, 12, 32, dtype=torch.float16, device="meta")
    starts = torch.empty(4, dtype=torch.int32, device="meta")
    with torch.profiler.profile() as profile:
        assert _attend(query, query, query, starts, 20).shape == query.shape
    called = {each.name for each in profile.events() if "attention" in each.name}
    assert called == {"aten::_flash_attention_forward"}


def test_a_repeated_text_is_encoded_once_and_old_ones_make_room(files, encoder, monkeypatch):
    remembering, passes = Encoder(files, "cpu", remembered=24), []
    means = remembering.backbone.means
    monkeypatch.setattr(
        remembering.backbone, "means", lambda rows: passes.append(len(rows.lengths)) or means(rows)
    )
    numbers = list(map(str, range(11)))
    for texts in (
        [SCAM, "ok", SCAM],
        ["ok", filler(150), SCAM],
        [SCAM],
        numbers,
        [SCAM, "10"],
        TEXTS * 2,
    ):
        found, expected = (encode(each, *texts).probes.vectors for each in (remembering, encoder))
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    assert passes[:4] == [2, 1, 11, 1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_half_precision_on_cuda_matches_the_plain_model(files):
    encoder = Encoder(files, "cuda")
    found = encode(encoder, *TEXTS).probes.pooled().vectors.cpu()
    assert type(encoder.backbone).__name__ == "PackedBackbone"
    assert (found * plain_vectors(files.folder)).sum(1).min() > 0.9999


@pytest.mark.parametrize(
    ("kind", "config", "backbone"),
    [
        ("distilbert", {}, "OnnxBackbone"),
        ("roberta", {}, "OnnxBackbone"),
        ("mpnet", {}, "TorchBackbone"),
        ("bert", {"hidden_act": "relu", "initializer_range": 0.2}, "TorchBackbone"),
    ],
)
def test_other_architectures(files, tmp_path, monkeypatch, kind, config, backbone):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    encoder = Encoder(tiny_backbone(tmp_path, files, kind, **config), "cpu")
    assert type(encoder.backbone).__name__ == backbone
    found = encode(encoder, *TEXTS).probes.pooled().vectors
    torch.testing.assert_close(found, plain_vectors(tmp_path), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"num_hidden_layers": 9}, "is not the bert that it says it is: it lacks"),
        ({"intermediate_size": 8}, "is not the bert that it says it is: it lacks 6"),
        (
            {"model_type": "ours", "auto_map": {"AutoConfig": "x.C", "AutoModel": "x.M"}},
            "code of its own",
        ),
    ],
)
def test_a_model_that_would_not_be_itself_is_refused(files, tmp_path, monkeypatch, config, cause):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    true = tiny_backbone(tmp_path, files, "bert").config
    (tmp_path / "config.json").write_text(json.dumps(true | config))
    with pytest.raises(HolueError, match=cause):
        Encoder(find_backbone(str(tmp_path)), "cpu")


def test_weights_that_are_cut_short_are_named(tmp_path):
    os.truncate(plain_bert(tmp_path) / "model.safetensors", 9000)
    with pytest.raises(HolueError, match=r"weights of the backbone .* are damaged"):
        Encoder(find_backbone(str(tmp_path)), "cpu", "torch")


def test_windows_cover_a_long_text_and_overlap(encoder):
    encoded = encode(encoder, filler(4000))
    places = [encoded.place(row) for row, span in enumerate(encoded.probes.is_span) if not span]
    assert (places[0].start, places[-1].end) == (0, len(encoded.plain[0][0]))
    assert len(places) > 3 and not encoded.too_long.any()
    assert all(places[i].end - places[i + 1].start > 100 for i in range(len(places) - 1))


def test_windows_per_item_are_capped(encoder):
    encoded = encoder.encode([[filler(32_000)], [filler(8000)] * 5])
    counts = encoded.probes.total((~encoded.probes.is_span).long()).tolist()
    assert counts[0] == 16 and counts[1] <= 18
    assert encoded.too_long.all()


@pytest.mark.parametrize("whole", [windows.PASSAGE, windows.WHOLE])
def test_a_plan_of_any_length_fits_its_arrays_and_covers_the_text(whole):
    for length in range(windows.MAX_TOKENS + 1):
        plan = windows.plan(np.array([length]), windows.Cutting(whole), 2, 1)
        passes, probes = plan.passes, plan.probes
        assert (passes.start[0], passes.end[-1]) == (0, length)
        assert (passes.start[1:] < passes.end[:-1]).all()
        assert plan.ranges[-1, 0] == len(passes.text) - 1
        assert plan.sources.max() < len(plan.ranges)
        assert probes.end[-1] == length and probes.first_source[-1] < len(plan.sources)


def test_batches_keep_to_the_token_budget():
    lengths = [256] * 4500 + list(range(3, 200))
    groups = list(windows.batches(lengths, 1024))
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    assert max(len(group) * max(lengths[i] for i in group) for group in groups) == 1024


def test_a_word_survives_an_emoji(encoder):
    glued, apart, unknown = encode(encoder, "glad😊", "glad 😊", "😊").probes.vectors
    assert glued @ apart > 0.9999 and glued @ unknown < 0.9


def test_unknown_letters_are_reported_and_emoji_are_not(encoder):
    found = encode(encoder, "ሰላም ለዓለም እንዴት ናችሁ", "ok 😊 🎉 🎉", "x" * 150, "")
    assert found.unknown_tokens.tolist() == [True, False, True, False]
    assert found.empty.tolist() == [False, False, False, True]


@pytest.mark.parametrize("lower", [True, False])
def test_words_read_apart_give_the_tokenizers_own_tokens(files, monkeypatch, lower):
    monkeypatch.setattr(splitting, "REMEMBERED", 16)
    backend = load_tokenizer(files).backend
    backend.normalizer = BertNormalizer(lowercase=lower)
    tokenizer = tokens.WordTokenizer(backend)
    parts = [
        "[SEP]",
        "Pay",
        "unaffordable",
        "x" * 100,
        "##s",
        *" .'-$\n\0\u0301\u302e\u1b44é≠Σİ中한😊…",
    ]

    @given(lists(lists(sampled_from(parts) | characters(codec="utf-8")).map("".join)))
    @settings(max_examples=300, derandomize=True, database=None, deadline=None)
    def check(posts):
        own = [backend.encode(post, add_special_tokens=False).ids for post in posts]
        assert [*map(list, tokens.Tokens(tokenizer, posts).ids)] == own

    check()


def test_a_tokenizer_that_reads_across_spaces_is_given_whole_texts(files):
    backend = load_tokenizer(files).backend
    backend.add_tokens(["ice cream"])
    found = tokens.Tokens(tokens.WordTokenizer(backend), ["ice cream"])
    assert found.ids[0].tolist() == [backend.token_to_id("ice cream")]
    other = load_tokenizer(files).backend
    other.pre_tokenizer = ByteLevel()
    assert not tokens.WordTokenizer(other).reads_apart


def test_a_typed_marker_is_text(encoder):
    assert encode(encoder, "[SEP]").probes.tokens.tolist() == [3]


def test_packing_keeps_the_probes(encoder):
    probes = encode(encoder, *TEXTS, "").probes
    again = Probes.unpack(probes.pack(), 384)
    torch.testing.assert_close(again.vectors, probes.vectors, atol=2e-4, rtol=0)
    for column in "tokens", "is_span", "owner":
        assert torch.equal(getattr(again, column), getattr(probes, column))


def test_the_encoder_and_kernels_import_on_a_bare_host():
    absent = "import sys; sys.modules.update(kafka=None, redis=None, pydantic=None, triton=None)"
    modules = "import holue_kernels, holue.encoder.encoder, holue.encoder.packed_backbone"
    subprocess.run([sys.executable, "-c", f"{absent}; {modules}"], check=True)
