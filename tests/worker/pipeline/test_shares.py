"""The estimate of the unknown share, from evidence whose true share is known."""

import numpy as np
import pytest

from holue.pipeline.shares import Tally, estimate_share
from holue.pipeline.worker.live_shares import LiveShares
from holue_gallery.policy import Policy
from holue_gallery.storage.shares import ObservedShare

HOUR = 3600


@pytest.fixture
def posts():
    """Draws exact log-likelihood ratios, of two normal populations three deviations apart."""
    rng = np.random.default_rng(0)

    def draw(count, abuse):
        means = np.where(np.arange(count) < round(abuse * count), 4.5, -4.5)
        return rng.normal(means, 3).astype(np.float32)

    return draw


def histogram(*batches):
    tally = Tally()
    for batch in batches:
        tally.add(batch)
    return tally.take()


@pytest.mark.parametrize(("abuse", "within"), [(0.005, 0.003), (0.05, 0.007), (0.2, 0.012)])
def test_the_estimate_is_the_true_share(posts, abuse, within):
    found = estimate_share([histogram(posts(5000, abuse))], 0.95)
    assert found == pytest.approx(1 - abuse, abs=within)


def test_too_few_posts_say_nothing_and_posts_without_evidence_leave_the_start(posts):
    assert estimate_share([], 0.95) is None
    assert estimate_share([histogram(posts(499, 0.5))], 0.95) is None
    blank = np.linspace(-0.1, 0.1, 5000, dtype=np.float32)
    assert estimate_share([histogram(blank)], 0.9) == pytest.approx(0.9, abs=0.0002)


def test_the_estimate_is_never_extreme(posts):
    assert estimate_share([histogram(posts(5000, 1))], 0.95) == 0.5
    assert estimate_share([histogram(posts(5000, 0) - 5)], 0.95) == 0.999


def test_copies_count_once_within_a_batch_and_across_batches():
    copies = np.full(256, 7.3, np.float32)
    assert histogram(*[copies] * 100, copies[:1], np.float32([-2.1])).sum() == 2


@pytest.mark.parametrize(("each_hour", "within"), [(10, 0.025), (2000, 0.002)])
def test_a_wave_of_twelve_hours_hardly_moves_the_estimate(posts, each_hour, within):
    usual = posts(60 * each_hour, 0.02)
    np.random.default_rng(0).shuffle(usual)
    hours = [histogram(each) for each in np.split(usual, 60)]
    wave = [histogram(posts(50_000, 0.95)) for _ in range(12)]
    assert estimate_share(hours + wave, 0.95) == pytest.approx(0.98, abs=within)


def test_workers_add_up_their_counts_and_old_traffic_is_forgotten(redis, posts):
    now = [100 * HOUR]
    workers = [LiveShares(redis, "a", lambda: now[0]) for _ in range(2)]
    observed = ObservedShare(redis, "a", "uuid")

    def see(worker, count, abuse):
        worker.count({"uuid": posts(count, abuse)})
        now[0] += 10
        worker.share()
        return observed.estimate()

    assert see(workers[0], 300, 0.2) is None
    assert see(workers[1], 300, 0.2) == pytest.approx(0.8, abs=0.03)
    assert ObservedShare(redis, "another stream", "uuid").estimate() is None
    now[0] += 72 * HOUR
    assert see(workers[0], 3000, 0.01) == pytest.approx(0.99, abs=0.004)


def test_spot_checks_come_to_outweigh_the_traffic(redis):
    observed = ObservedShare(redis, "a", "uuid")
    observed.note_traffic(0.7)
    observed.note_checks(99, 100)
    assert observed.estimate() == 0.845
    observed.note_checks(891, 900)
    assert observed.estimate() == 0.961


def test_only_a_stored_default_of_an_earlier_format_becomes_auto():
    assert Policy.model_validate_json('{"unknown_share": 0.95}').share_setting == "auto"
    assert Policy.model_validate_json('{"unknown_share": 0.97}').share_setting == 0.97
    for given in 0.95, "auto":
        stored = Policy(unknown_share=given).model_dump_json()
        policy = Policy.model_validate_json(stored)
        assert (policy.share_setting, policy.unknown_share) == (given, 0.95)
