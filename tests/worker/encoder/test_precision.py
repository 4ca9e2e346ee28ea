"""Scoring in int8 on galleries that are fitted in float."""

import subprocess
import sys

import pytest
import torch

from backbones import plain_bert
from galleries import DELIVERY, HARMLESS, SCAM, filler, item
from holue.admin.embedder import TextEmbedder
from holue.encoder import DEFAULT_BACKBONE, precision
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from holue.encoder.onnx_backbone import OnnxBackbone
from holue.encoder.onnx_graph import rounded_weights
from holue.pipeline.scorer import Scorer
from holue.settings import Settings
from holue.starter import default_background
from holue_gallery.contents import Row
from holue_gallery.errors import HolueError
from holue_gallery.policy import Policy

TEXTS = [HARMLESS, "ok", SCAM, filler(400), "", "😊", "ሰላም ለዓለም", "!" * 120]
VIEW = Policy().view


@pytest.fixture(scope="module")
def files():
    return find_backbone(DEFAULT_BACKBONE)


@pytest.fixture(scope="module")
def rounded(files):
    return Encoder(files, "cpu", remembered=1000, precision="int8")


@pytest.fixture
def int8_takes(monkeypatch):
    """Sets its time as a share of float's, so that no test depends on this processor."""

    def set_share(share):
        times = {"int8": share, "float": 1}
        monkeypatch.setattr(precision, "_seconds", lambda backbone, _: times[backbone.arithmetic])

    return set_share


def vectors(encoder, texts):
    return encoder.encode([[text] for text in texts]).probes.pooled().vectors


def test_int8_is_close_to_float(rounded):
    texts = TEXTS + default_background()[:40]
    cosines = (vectors(rounded, texts) * vectors(rounded.in_float(), texts)).sum(1)
    assert cosines.min() > 0.995 and 0.9988 < cosines.median() < 0.9999


def test_in_int8_a_text_does_not_depend_on_its_batch(files):
    encoder = Encoder(files, "cpu", precision="int8")
    alone = torch.cat([vectors(encoder, [text]) for text in TEXTS])
    assert (vectors(encoder, TEXTS) * alone).sum(1).min() > 0.999


def test_the_cache_of_repeats_hardly_moves_a_vector_in_int8(files):
    plain = vectors(Encoder(files, "cpu", precision="int8"), [SCAM])
    encoder = Encoder(files, "cpu", remembered=100, precision="int8")
    first, repeated = vectors(encoder, [SCAM]), vectors(encoder, [SCAM])
    assert torch.equal(first, repeated) and first.dtype == torch.float32
    assert 0 < (first - plain).norm() < 1e-3


def test_neighbouring_weights_cannot_overflow_sixteen_bits():
    weight = torch.randn(200, 65, generator=torch.Generator().manual_seed(0))
    weight[0], weight[1], weight[2] = 1, -1, 0
    stored, steps = rounded_weights(weight)
    assert (stored[:, :64].int().view(200, 32, 2).sum(2).abs() * 255).max() < 2**15
    assert ((stored * steps[:, None] - weight).abs() <= 0.501 * steps[:, None]).all()


@pytest.mark.parametrize(
    ("setting", "share", "chosen"),
    [("auto", 0.5, "int8"), ("auto", 0.95, "float"), ("int8", 2, "int8"), ("float", 0.5, "float")],
)
def test_auto_takes_int8_only_where_it_is_quicker(files, int8_takes, setting, share, chosen):
    int8_takes(share)
    assert precision.load_onnx(files, setting).arithmetic == chosen


@pytest.mark.parametrize("setting", ["auto", "int8"])
@pytest.mark.parametrize("fault", [lambda sums: sums + 0.1 * sums.roll(1, 1), torch.sqrt])
def test_int8_that_disagrees_gives_way_to_float(files, monkeypatch, caplog, setting, fault):
    def faulty(self, passes, sums=OnnxBackbone.sums):
        return fault(sums(self, passes)) if self.arithmetic == "int8" else sums(self, passes)

    monkeypatch.setattr(OnnxBackbone, "sums", faulty)
    with caplog.at_level("INFO"):
        assert precision.load_onnx(files, setting).arithmetic == "float"
    assert "int8 would move" in caplog.text


def test_a_direction_that_all_texts_share_hides_no_error():
    expected, noise = torch.randn(2, 20, 64, generator=torch.Generator().manual_seed(0))
    found = expected + 0.2 * noise
    assert precision.rounding_error(found + 100, expected + 100) == pytest.approx(0.2, abs=0.02)


def test_int8_by_name_needs_its_backend_and_auto_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    files = find_backbone(str(plain_bert(tmp_path)))
    with pytest.raises(HolueError, match="int8 needs the onnx backend"):
        Encoder(files, "cpu", "torch", precision="int8")
    assert Encoder(files, "cpu", "torch", precision="auto").backbone.arithmetic == "float"


def test_a_gallery_gets_float_vectors_from_a_process_that_scores_in_int8(rounded, files):
    class Uncached(TextEmbedder):
        """The suite remembers what a plain one has encoded."""

    scored = vectors(rounded, TEXTS)  # which fills the cache of repeated texts
    settings = Settings(precision="int8")
    expected = list(Uncached(Settings(), Encoder(files, "cpu")).embed(TEXTS, VIEW))
    assert list(Uncached(settings, rounded).embed(TEXTS, VIEW)) == expected
    assert list(Uncached(settings).embed(TEXTS, VIEW)) == expected
    assert torch.equal(vectors(rounded, TEXTS), scored)


def test_the_default_serves_the_same_version_and_corrections_as_float(
    abuse, store, monkeypatch, int8_takes
):
    monkeypatch.delenv("HOLUE_PRECISION")
    int8_takes(0.5)
    abuse.edit(lambda contents: contents.correct([Row(DELIVERY)]), force=True)
    items = [item(text) for text in [DELIVERY, *TEXTS, *default_background()[:40]]]
    found = Scorer(Settings(), store).decide(items)
    expected = Scorer(Settings(precision="float"), store).decide(items)
    assert [each.action for each in found] == [each.action for each in expected]
    assert "corrected" in found[0].reasons and found[3].action == "block"
    ours, theirs = found[3].matches[0], expected[3].matches[0]
    assert ours.version == theirs.version and 0 < abs(ours.score - theirs.score) < 0.05


def test_a_first_start_converts_the_model_without_loading_transformers(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    program = f"""
import sys
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
encoder = Encoder(find_backbone({str(plain_bert(tmp_path / "model"))!r}), "cpu", "onnx")
assert "transformers" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_converted_file_that_is_deleted_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    files = find_backbone(str(plain_bert(tmp_path / "model")))
    expected = vectors(Encoder(files, "cpu", "onnx"), TEXTS)
    (words,) = tmp_path.glob("cache/**/words.npy")
    words.unlink()
    assert torch.equal(vectors(Encoder(files, "cpu", "onnx"), TEXTS), expected)
