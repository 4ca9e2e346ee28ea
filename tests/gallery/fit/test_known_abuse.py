"""Telling abuse that is hidden in a starter's background from ordinary traffic that is rough."""

from types import SimpleNamespace

import pytest
import torch

from holue_gallery.fit.contamination import ContaminationConfig, find_known_abuse

FPIR, PACKAGED = 0.02, 1000


def set_aside(background, **constants):
    """Among log-odds, with the packaged examples about 4 and the packaged harmless texts at -4."""
    odds = torch.cat([4 + 2.5 * torch.randn(PACKAGED), tame(PACKAGED), background])
    row = torch.arange(len(odds))
    data = SimpleNamespace(
        is_example=row < PACKAGED, packaged=row < 2 * PACKAGED, corrected=row < 0
    )
    found = find_known_abuse(data, ~data.packaged, odds, FPIR, ContaminationConfig(**constants))
    return found[2 * PACKAGED :]


def tame(count):
    return -4 + 2.5 * torch.randn(count)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_abuse_among_tame_traffic_is_set_aside():
    found = set_aside(torch.cat([tame(3880), 4 + 2.5 * torch.randn(120)]))
    assert found[-120:].sum() > 80 and found[:-120].float().mean() < FPIR / 2


@pytest.mark.parametrize("centre", [-2.0, -1.0, 0.0])
def test_rough_traffic_is_not_taken_for_abuse(centre):
    ordinary = centre + 3 * torch.randn(4000)
    assert (ordinary > 4).float().mean() > FPIR  # so many score as the better examples do
    assert set_aside(ordinary).float().mean() < FPIR / 4


@pytest.mark.parametrize("count", [480, 640, 1000])
def test_much_abuse_among_tame_traffic_is_not_taken_for_rough_traffic(count):
    background = torch.cat([tame(4000 - count), 4 + 2.5 * torch.randn(count)])
    with torch.random.fork_rng():  # so that both calls draw the same packaged texts
        found = set_aside(background)
    assert found[-count:].float().mean() > 0.75
    assert found.equal(set_aside(background, most=1))  # as if no background were rough
