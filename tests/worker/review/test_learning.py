"""Verdicts as corrections, and spot checks as measurements."""

import pytest

from galleries import DELIVERY, SCAM, examples, reordered
from holue.admin.edits import GalleryEdits
from holue.review import learning
from holue.review.error_rates import measure, note_spot_checks
from holue.review.intake import keep_samples
from holue.review.items import Delivery
from holue.review.policies import Policies
from holue_gallery.contents import Row, text_id
from reviews import Office, record


@pytest.fixture
def office(redis):
    return Office(redis)


def learn(office, admin, **options):
    return learning.learn(office.queue, admin.store, admin.embedder, "abuse", **options)


def test_verdicts_become_one_version_that_an_undo_takes_back(office, admin, abuse):
    office.receive(record(1, SCAM, p_error=0.9), record(2, DELIVERY, label=None))
    office.settle("a", None), office.settle("a", "crypto_scam")
    before = abuse.gallery.head()
    assert learn(office, admin) == before + 1
    assert abuse.labels(SCAM, DELIVERY) == [None, "crypto_scam"]
    GalleryEdits(admin.store, lambda: admin.embedder, "abuse").undo(before + 1)
    assert (learn(office, admin), abuse.labels(SCAM, DELIVERY)) == (None, ["crypto_scam", None])


def test_an_undone_verdict_is_unlearned_and_an_admins_example_stays(office, admin, abuse):
    enrolled = examples("crypto_scam")[0].text
    office.receive(record(1, enrolled, p_error=0.9), record(2, SCAM))
    office.settle("a", None), office.settle("a", None)
    learn(office, admin)
    assert abuse.labels(enrolled, SCAM) == ["crypto_scam", None]
    office.undo("a")
    learn(office, admin)
    assert text_id(SCAM) not in abuse.contents.entries


def test_a_batch_that_would_harm_a_class_waits_for_an_admin(office, admin, abuse):
    """A moderator puts reworded insults in a thin class, which would take harassment's examples."""
    abuse.add([Row(DELIVERY, "parcel")])
    before = abuse.gallery.head()
    for number, insult in enumerate(reordered("harassment")):
        office.receive(record(number, insult))
        office.settle("a", "parcel")
    assert (learn(office, admin), abuse.gallery.head()) == (None, before)
    held = office.queue.lessons.by_gallery()["abuse"]
    assert held.waiting == len({*reordered("harassment")}) and held.held_because[0].startswith(
        "harassment's recall would fall"
    )
    assert learn(office, admin, force=True) == before + 1 and not office.queue.lessons.by_gallery()


def test_verdicts_whose_texts_expired_before_they_were_learned_are_reported(office, admin, abuse):
    office.receive(record(1, SCAM, p_error=0.9), gone := record(2, DELIVERY))
    office.settle("a", None), office.settle("a", None)
    office.redis.delete(office.key("text", gone.decision_id))
    learn(office, admin)
    assert abuse.gallery.manifest().note == "learn: 1 verdicts"
    assert office.stream("log", b"entry")[-1]["event"].startswith("1 verdicts not learned")


def test_only_random_samples_measure_the_error_rate(office, abuse, store, redis):
    office.receive(*(record(f"escalated {n}") for n in range(5)))
    for n in range(40):
        redis.delete(office.key("audit-pause"))
        sample = record(n, label=None, p_error=0.05, reasons=[])
        keep_samples(office.queue, 1e9, [Delivery(sample)])
    while case := office.next("a"):
        office.settle("a", "crypto_scam" if case.id in ["0", "1", "2", "3"] else None)
    note_spot_checks(office.queue, Policies(store), store, "holue")
    (found,) = measure(office.queue, Policies(store), store, "holue")
    assert (found.verdicts, found.measured_error) == (40, 0.1)
    assert found.predicted_error == pytest.approx(0.05)
    assert found.interval == pytest.approx((0.04, 0.23), abs=0.005)
    assert (found.unknown_share, found.unknown_share_source) == (0.8, "set")
    # 36 of the 40 are in no class, and the presumed 0.95 counts as 100 more.
    assert found.suggested_unknown_share == round((36 + 95) / 140, 4)

    office.now += 8 * 86400
    note_spot_checks(office.queue, Policies(store), store, "holue")
    (found,) = measure(office.queue, Policies(store), store, "holue")
    assert (found.verdicts, found.suggested_unknown_share) == (40, None)
