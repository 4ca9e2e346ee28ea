"""Scoring as a GPU does it, as far as a CPU can show: Triton, half precision, and no waits."""

import traceback

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from galleries import HARMLESS, SCAM, examples, filler, item
from holue.encoder import DEFAULT_BACKBONE
from holue.encoder.batch import Encoded
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from holue.pipeline import scoring
from holue.pipeline.table import Table
from holue.text.posts import read_posts
from holue_gallery.evidence.starter import Network
from holue_gallery.storage.snapshot import load_snapshot

TEXTS = [SCAM, HARMLESS, "Is crypto taxed like shares?", filler(600)]
FIGURES = "score", "kl1", "kl2", "p_error"


def assert_alike(found, expected, **tolerance):
    for one, other in zip(found, expected, strict=True):
        assert (one.action, one.status, one.reasons) == (other.action, other.status, other.reasons)
        for name in FIGURES:
            figure = getattr(other.matches[0], name)
            assert getattr(one.matches[0], name) == pytest.approx(figure, **tolerance), name


def test_triton_decides_as_torch_does(admin, abuse, monkeypatch):
    pytest.importorskip("triton", reason="Triton exists for Linux only")
    expected = admin.decide(TEXTS, kernel="torch")
    # A wrong kernel would fail the check at start-up, and torch would score in its place.
    monkeypatch.setattr("holue.pipeline.kernels.check_triton", lambda *_: None)
    monkeypatch.delattr("holue_kernels.reference.score")
    assert_alike(admin.decide(TEXTS, kernel="triton"), expected, rel=1e-3, abs=1e-5)


def test_prototypes_in_half_precision_decide_as_exact_ones_do(admin, abuse, embedder, monkeypatch):
    abuse.add(examples("delivery_scam"), action="block")
    expected = admin.decide(TEXTS)
    monkeypatch.setattr("holue_gallery.space.prototypes.served_type", lambda _: torch.half)
    served = load_snapshot(abuse.gallery, embedder.fingerprint).live
    assert served.model.matcher.prototypes.directions.dtype == torch.half
    assert_alike(admin.decide(TEXTS), expected, rel=0.02, abs=1e-3)


def test_a_shadow_and_a_second_gallery_share_the_starters_work(admin, abuse, monkeypatch):
    abuse.add(examples("delivery_scam"), shadow=True)
    admin.standard("second")
    calls, network = [], Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda *given: calls.append(1) or network(*given))
    (decision,) = admin.decide([SCAM])
    assert (len(decision.matches), len(calls)) == (2, 1)


class NoWaits(TorchDispatchMode):
    """Fails on whatever would make the host wait for a GPU, for which the meta device stands.

    That device has no values, so reading one fails by itself. This catches the copies to it.
    """

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        tensors = filter(torch.is_tensor, tree_leaves((args, kwargs, result)))
        if {each.device.type for each in tensors if each.ndim} == {"cpu", "meta"}:
            callers = [frame.name for frame in traceback.extract_stack()]
            assert "upload" in callers, f"{operator} copies from pageable memory"
        return result


@pytest.mark.parametrize("gallery", ["abuse", "started", "evaders"])
def test_nothing_waits_for_the_device_until_a_batch_is_read_back(
    gallery, request, embedder, monkeypatch
):
    handle = request.getfixturevalue(gallery)
    snapshot = load_snapshot(handle.gallery, embedder.fingerprint, "meta")
    items = [*map(item, [*TEXTS, f"> {SCAM}\n\n{HARMLESS}", [SCAM, HARMLESS]])]
    posts = read_posts(items, "markdown")
    encoder = Encoder(find_backbone(DEFAULT_BACKBONE), "cpu")
    means = torch.empty(10_000, encoder.files.dimension, device="meta")
    monkeypatch.setattr(scoring, "_read_back", lambda found: found)

    def score():
        encoded = Encoded(encoder.prepare(posts.texts), means)
        table = Table(items, posts, encoded, [[] for _ in items])
        return scoring.score_parts(
            table, [snapshot], {snapshot.gallery: np.arange(1, 5)}, lambda _: "torch"
        )

    score()  # a model sends some tables to the device when it is first used
    with NoWaits():
        (of_models,) = score().values()
    assert {(each.device.type, len(each)) for each in of_models} == {("meta", len(posts.texts))}
