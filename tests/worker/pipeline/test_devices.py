"""What a worker does when its device or its kernel fails."""

from unittest.mock import Mock

import pytest
import torch

from galleries import SCAM, item
from holue.pipeline.scorer import Scorer
from holue.settings import Settings
from holue_kernels import reference


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried"), "too little memory on"),
        (RuntimeError("CUDA error: unspecified launch failure\nmore"), "launch failure ("),
        (KeyError("prototypes"), "is damaged"),
    ],
)
def test_a_snapshot_that_cannot_be_loaded_gives_the_true_cause(
    abuse, store, monkeypatch, caplog, error, said
):
    watcher = Scorer(Settings(), store).watcher
    watcher.refresh()
    abuse.editor.rollback(2)
    with monkeypatch.context() as patch:
        patch.setattr("holue_gallery.storage.snapshot.assemble", Mock(side_effect=error))
        assert watcher.refresh()[0].version == 2
    assert said in caplog.text and ("damaged" in caplog.text) == ("damaged" in said)
    assert watcher.refresh()[0].version == 3


def test_each_dimension_is_checked_once_before_triton_serves_it(admin, abuse, monkeypatch, caplog):
    pytest.importorskip("triton", reason="Triton exists for Linux only")
    widths = []

    def wrong_when_wide(mu, *rest):
        widths.append(mu.shape[1])
        return reference.score(mu if mu.shape[1] <= 384 else -mu, *rest)

    monkeypatch.setattr("holue_kernels.fused.score", wrong_when_wide)
    admin.standard("styled", style=True)
    scorer, (expected,) = Scorer(Settings(kernel="triton"), admin.store), admin.decide([SCAM])
    for _ in range(2):
        found = [each.score for each in scorer.decide([item(SCAM)])[0].matches]
        assert found == pytest.approx([each.score for each in expected.matches], abs=1e-3)
    usual, wide = sorted({*widths})
    assert widths == [usual, usual, usual, wide, usual]  # two checks, a batch, a check, a batch
    assert caplog.text.count(f"not using Triton in {wide} dimensions (it disagrees") == 1
