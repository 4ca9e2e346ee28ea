"""A starter's thresholds, from made-up scores of two pretrained classes and one of an admin's."""

from types import SimpleNamespace

import pytest
import torch

from holue_gallery.fit.thresholds import fit_thresholds
from holue_gallery.probes import Probes

COUNT, FPIR = 4000, 0.02
PACKAGED = torch.arange(COUNT) < COUNT // 2


def noise():
    """The background is tamer than the packaged texts, and the admin's class is tamer yet."""
    scores = 0.05 * torch.randn(COUNT, 3, generator=torch.Generator().manual_seed(0))
    return scores - 0.2 * ~PACKAGED[:, None] - torch.tensor([0, 0, 0.1])


def thresholds(scores):
    owner, tokens = torch.arange(COUNT), torch.full((COUNT,), 20)
    data = SimpleNamespace(
        probes=Probes(torch.zeros(COUNT, 2), tokens, owner < 0, owner, COUNT),
        tokens=tokens,
        packaged=PACKAGED,
        starter_classes=torch.tensor([True, True, False]),
    )
    ranked, classes = scores.sort(descending=True)
    samples, floors = [~PACKAGED, PACKAGED], torch.full((3,), -1.0)
    return fit_thresholds(data, classes, ranked, samples, floors, FPIR).of_classes


@pytest.mark.parametrize("rough", [0, 2], ids=["the starter's", "an admin's"])
def test_a_class_that_matches_too_much_traffic_raises_only_its_own_threshold(rough):
    scores = noise()
    before = thresholds(scores)
    scores[~PACKAGED, rough] += 0.5
    after = thresholds(scores)
    assert (after > before).nonzero().tolist() == [[rough]]
    matched = (scores >= after).any(1)[~PACKAGED].float().mean()
    assert matched == pytest.approx(FPIR, abs=0.003)


def test_classes_that_all_match_too_much_traffic_share_the_target():
    scores = noise()
    scores[~PACKAGED] += torch.tensor([0.3, 0.25, 0.35])
    matched = (scores >= thresholds(scores))[~PACKAGED]
    assert matched.any(1).float().mean() == pytest.approx(FPIR, abs=0.003) and matched.any(0).all()


def test_a_class_that_matches_packaged_texts_raises_only_its_own_threshold():
    scores = noise()
    before = thresholds(scores)
    scores[PACKAGED, 2] += 0.2
    after = thresholds(scores)
    assert after[:2] == pytest.approx(before[:2], abs=0.002) and after[2] > before[2] + 0.05
