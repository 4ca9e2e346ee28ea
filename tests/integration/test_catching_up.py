"""Posts that were decided without reaching their accounts or the waves get there later."""

import shutil
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
from kafka import TopicPartition

from crowds import PARCEL, campaign, posts_by
from dumps import redis_in
from holue.accounts.store import AccountStore
from holue.consumers import missed
from holue.consumers.missed import MissedPosts, Stretch
from holue.pipeline.scorer import Scorer
from holue.pipeline.worker import catching_up
from holue.redis.client import open_client
from holue.settings import Settings
from holue.transport.kafka_positions import GroupPositions
from holue.waves.store import WaveStore
from servers import until
from streams import KafkaStream

ON = {"track_waves": True, "track_authors": True, "sample_rate": 0}


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(catching_up, "STEP_SECONDS", 0.2)
    monkeypatch.setattr(catching_up, "TURN_SECONDS", 1)
    monkeypatch.setattr("holue.pipeline.worker.searching.TURN_SECONDS", 1)
    monkeypatch.setattr("holue.redis.pause.LEAST_SECONDS", 0.2)


class Mortal(ExitStack):
    """A copy of a Redis that can be killed, and comes back with what it had."""

    def __init__(self, original, folder):
        super().__init__()
        original.save()
        shutil.copy(Path(original.config_get("dir")["dir"], "dump.rdb"), folder)
        self.folder, self.client = folder, open_client(f"unix://{folder / 's'}")
        self.start()

    def start(self):
        self.enter_context(redis_in(self.folder))

    def kill(self):
        self.client.save()
        self.close()


@pytest.fixture
def mortal(unaware, redis, tmp_path, monkeypatch):
    monkeypatch.setenv("HOLUE_REDIS_URL", f"unix://{tmp_path / 's'}")
    with Mortal(redis, tmp_path) as server:
        yield server


@pytest.fixture
def platform(broker, mortal, prefix):
    with closing(KafkaStream(mortal.client, prefix, broker.address)) as stream:
        stream.create()
        yield stream


def kept(stream, author):
    return sorted(post.id for post in AccountStore(stream.redis, stream.settings()).posts(author))


def waves(stream):
    return [sorted(each.ids) for each in WaveStore(stream.redis, stream.settings()).listing()]


def ids(posts):
    return sorted(each["id"] for each in posts)


def waiting(stream):
    return MissedPosts(stream.redis, stream.settings()).stretches()


def committed(stream):
    with closing(GroupPositions(stream.settings())) as positions:
        return positions.read()


def metric(worker, name):
    return worker._metrics.registry.get_sample_value(f"holue_{name}")


def test_what_a_worker_decided_without_redis_is_followed_after_it_has_gone(platform, mortal, holue):
    before, during = posts_by("ash", count=2), posts_by("ash", count=4, first=2)
    parcels, erased = campaign(PARCEL, 12), posts_by("gone", count=2, first=8)
    with platform.worker(**ON):
        platform.send(*before, key=b"one partition")
        platform.decisions(2)
        mortal.kill()
        platform.send(*during, *parcels, *erased)
        platform.decisions(20)
    mortal.start()
    assert (kept(platform, "ash"), waves(platform)) == (ids(before), [])
    holue("erase", "--author", "gone")

    with platform.worker(**ON) as worker:  # and no further post comes
        until(lambda: kept(platform, "ash") == ids(before + during), 30)
        until(lambda: waves(platform) == [ids(parcels)] and not waiting(platform), 30)
    assert kept(platform, "gone") == []
    assert WaveStore(platform.redis, platform.settings()).ids_by({"gone"}) == set()
    assert (len(platform.read("decisions")), metric(worker, "catch_up_lost_total")) == (20, 0)


def test_what_retention_has_deleted_meanwhile_is_counted(platform, mortal):
    posts = posts_by("ash", count=6)
    with platform.worker(**ON) as worker:
        until(worker._scorer.watcher.served)  # it has started, and no post has come yet
        mortal.kill()
        platform.send(*posts, key=b"one partition")
        until(lambda: platform.acknowledged() == 6)
        offsets = platform.admin.list_group_offsets(platform.prefix)[platform.prefix]
        (used,) = (each for each, at in offsets.items() if at.offset)
        platform.admin.delete_records({TopicPartition(*used): 2})
        mortal.start()
        until(lambda: metric(worker, "catch_up_lost_total") == 2, 30)
        assert (kept(platform, "ash"), metric(worker, "untracked_posts_total")) == (
            ids(posts[2:]),
            6,
        )


def test_all_that_retention_has_deleted_is_passed_over_in_one_step(kafka, unaware, caplog):
    kafka.create(partitions=1)
    posts = posts_by("ash", count=12)
    kafka.send(*posts)
    kafka.admin.delete_records({TopicPartition(f"{kafka.prefix}.items", 0): 9})
    settings = kafka.settings(**ON, batch_size=2)
    for offset in 1, 12:
        MissedPosts(kafka.redis, settings).note_committed({0: offset})
    scorer = Scorer(settings, kafka.store)
    job = catching_up.CatchingUp(settings, scorer, kafka.redis, None)
    assert job.step() and waiting(kafka) == [(0, 9, 12, [])]
    until(lambda: not job.step())
    assert kept(kafka, "ash") == ids(posts[9:]) and caplog.text.count("will never reach") == 1
    assert scorer.metrics.registry.get_sample_value("holue_catch_up_lost_total") == 8


def test_a_post_that_kills_whoever_catches_up_on_it_is_left_out(redis_stream, unaware, monkeypatch):
    redis, settings = redis_stream.redis, redis_stream.settings(**ON)
    redis_stream.send(*posts_by("ash", count=4))
    entries = [id_.decode() for id_, _ in redis.xrange(settings.topics.items)]
    MissedPosts(redis, settings).note_missed(entries)
    scorer = Scorer(settings, redis_stream.store)
    read, left_behind = scorer.read, {}

    def read_or_die(items):
        if any(item.id == "ash-2" for item in items):
            left_behind.update({key: redis.get(key) for key in redis.keys("holue:attempts:*")})
            raise KeyboardInterrupt
        return read(items)

    monkeypatch.setattr(scorer, "read", read_or_die)
    for _ in range(8):
        job = catching_up.CatchingUp(settings, scorer, redis, None)
        with suppress(KeyboardInterrupt):
            until(lambda job=job: not (job.step() or waiting(redis_stream)))
        while left_behind:  # a process that is killed tidies nothing up
            redis.set(*left_behind.popitem())
    assert kept(redis_stream, "ash") == ["ash-0", "ash-1", "ash-3"] and not waiting(redis_stream)
    assert scorer.metrics.registry.get_sample_value("holue_catch_up_lost_total") == 1
    assert len(redis.keys("holue:attempts:*")) == 1


def test_posts_decided_after_a_rolling_end_of_tracking_are_never_followed(kafka, unaware):
    kafka.create()
    missed_posts = MissedPosts(kafka.redis, kafka.settings())
    with kafka.worker():
        until(kafka.members)
        missed_posts.note_committed({0: 0, 1: 0})  # by the last worker that tracks, as it stops
        kafka.send(*posts_by("ash", count=3))
        until(lambda: kafka.acknowledged() == 3)
    later = posts_by("ash", count=2, first=3)
    with kafka.worker(**ON):
        kafka.send(*later)
        until(lambda: kafka.acknowledged() == 5)
        missed_posts.note_committed(committed(kafka))
        until(lambda: not waiting(kafka), 30)
    assert kept(kafka, "ash") == ids(later)


def test_posts_wait_in_the_topic_while_the_search_is_behind(stream, unaware, monkeypatch):
    monkeypatch.setattr("holue.waves.store.MAX_UNSEARCHED", 4)
    store, parcels = WaveStore(stream.redis, stream.settings()), campaign(PARCEL, 16)
    stuck = store.turn("search", 600)
    stuck.take()
    stream.send(*parcels)
    with stream.worker(**ON, batch_size=4) as worker:
        stream.decisions(16)
        until(lambda: metric(worker, "catch_up_lag") == 16 - store.observed() > 0, 30)
        stuck.give_up()
        until(lambda: waves(stream) == [ids(parcels)] and not metric(worker, "catch_up_lag"), 30)
    assert len(stream.read("decisions")) == 16


def test_only_what_lies_between_the_marks_is_missed(redis, monkeypatch):
    posts = MissedPosts(redis, Settings())
    posts.note_followed({0: range(50, 60)})  # following began here
    posts.note_committed({0: 55, 1: 7})
    posts.note_followed({0: range(60, 70), 1: range(7, 9)})
    posts.note_followed({0: range(65, 75)})  # another worker has taken over
    assert posts.stretches() == []
    posts.note_followed({0: range(80, 90), 2: range(3, 4)})  # the second is a new partition
    posts.note_committed({0: 85, 1: 12, 2: 4})
    assert sorted(posts.stretches()) == [(0, 75, 80, []), (1, 9, 12, []), (2, 0, 3, [])]

    posts.note_caught_up(Stretch(0, 75, 80, []), 2)
    posts.note_caught_up(Stretch(1, 9, 12, []), 3)
    posts.note_caught_up(Stretch(1, 9, 12, []), 1)  # by a worker that was late
    assert sorted(posts.stretches()) == [(0, 77, 80, []), (2, 0, 3, [])]
    monkeypatch.setattr(missed, "MAX_STRETCHES", 1)
    assert (posts.trim(), len(posts.stretches())) == (3, 1)

    posts.forget_marks()
    posts.note_committed({0: 5000})
    assert len(posts.stretches()) == 1
