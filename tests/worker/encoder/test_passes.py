"""How a backbone cuts rows into passes, and puts their means back in order."""

import numpy as np
import pytest
import torch

from backbones import plain_bert
from holue.encoder.factory import load_backbone
from holue.encoder.files import find_backbone
from holue.encoder.rows import Rows


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield find_backbone(str(plain_bert(tmp_path_factory.mktemp("model"))))


def rows_of(lengths):
    """Each row has a range of all of it, and those of an odd length have one of a token too."""
    ranges = []
    for row, length in enumerate(lengths):
        ranges += [(row, 0, length)] + [(row, 1, 2)] * (length % 2)
    ids = np.random.default_rng(0).integers(5, 20, sum(lengths), np.int32)
    return Rows(ids, np.array(lengths), np.array(ranges))


@pytest.mark.parametrize("backend", ["onnx", "packed", "torch"])
def test_a_row_has_the_same_means_alone_and_among_others(files, backend):
    backbone, rows = (
        load_backbone(files, "cpu", backend, "float"),
        rows_of([3, 130, 8, 3, *range(2, 60)]),
    )
    alone = [backbone.means(rows.take(np.array([row]))) for row in range(len(rows.lengths))]
    torch.testing.assert_close(backbone.means(rows), torch.cat(alone), atol=1e-5, rtol=0)


@pytest.mark.parametrize("backend", ["onnx", "packed", "torch"])
def test_passes_hold_every_row_and_keep_to_the_budget(files, backend):
    backbone, rows = load_backbone(files, "cpu", backend, "float"), rows_of([130, 100, *[3] * 900])
    passes, budget = backbone.passes(rows), backbone.token_budget
    assert np.array_equal(np.concatenate([each.ids for each in passes]), rows.ids)
    assert budget - 3 < max(len(each.ids) for each in passes) <= budget
    if backend != "packed":
        assert max(each.real.size for each in passes) <= 2 * budget


def test_out_of_memory_halves_the_pass_and_then_gives_up(files):
    backbone, rows = load_backbone(files, "cpu", "torch", "float"), rows_of([64] * 40)
    expected, sums, room = backbone.means(rows), backbone.sums, 600

    def cramped(passes):
        if max(len(each.ids) for each in passes) > room:
            raise torch.OutOfMemoryError
        return sums(passes)

    backbone.sums = cramped
    torch.testing.assert_close(backbone.means(rows), expected, atol=1e-5, rtol=0)
    assert backbone.token_budget == 512
    room = 10
    with pytest.raises(torch.OutOfMemoryError):
        backbone.means(rows)
