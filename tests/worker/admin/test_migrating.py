"""Galleries of an earlier release are fitted again, by whoever needs them first."""

import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event

import httpx
import pytest

from backbones import plain_bert
from galleries import DELIVERY, SCAM, Admin, Handle, examples
from holue.admin import migrating
from holue.admin.edits import GalleryEdits
from holue.admin.embedder import TextEmbedder
from holue.admin.migrating import migrate
from holue.encoder.fingerprints import without_edition
from holue.encoder.hub import ENGLISH_BASE
from holue.pipeline.worker.running import run_worker
from holue.review.learning import learn
from holue.settings import Settings
from holue_gallery.contents import Row
from holue_gallery.editing import encoding
from holue_gallery.errors import HolueError
from reviews import Office
from servers import HOLUE, free_ports, until


@pytest.fixture(scope="module")
def _model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = plain_bert(tmp_path_factory.mktemp("model"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture
def own(_model, redis, monkeypatch):
    """A user's own backbone, which is set."""
    monkeypatch.setenv("HOLUE_BACKBONE", str(_model))
    return TextEmbedder(Settings())


@pytest.fixture
def other(_model, tmp_path):
    folder = shutil.copytree(_model, tmp_path / "other")
    (folder / "config.json").write_text((folder / "config.json").read_text() + " ")
    return TextEmbedder(Settings(backbone=str(folder)))


def earlier(embedder, backbone=None):
    """The same backbone, as the first release named it."""
    before = TextEmbedder(Settings(backbone=embedder.backbone))
    before.fingerprint = without_edition(embedder.fingerprint)
    before.backbone = backbone or embedder.backbone
    return before


def age(gallery, redis):
    """Marks every version as format 5. tests/formats/ has galleries that really are."""
    for each in gallery.history():
        aged = each.model_copy(update={"format": 5})
        redis.hset(gallery.key("manifests"), each.version, aged.model_dump_json())
    return gallery


@pytest.fixture
def old(own, store, redis):
    return age(Admin(store, earlier(own)).standard("old").gallery, redis)


def earlier_lock(gallery, redis, seconds):
    """As an earlier release takes it."""
    return redis.lock(gallery.key("lock", "migrating"), seconds, thread_local=False)


def watch(embedder, after=lambda count: None):
    """The texts that it encodes from now on."""
    encoded, embed = [], embedder.embed

    def watched(texts, view):
        for text, vector in zip(texts, embed(texts, view), strict=True):
            after(len(encoded))
            encoded.append(text)
            yield vector

    embedder.embed = watched
    return encoded


def test_earlier_workers_keep_their_version_until_it_is_retired(holue, old, own, monkeypatch):
    monkeypatch.setattr("holue_gallery.storage.gallery.HISTORY", 1)
    served = old.manifest()
    assert "A worker migrates it" in holue("doctor").stdout
    assert "Migrated old: version 3." in holue("migrate").stdout
    assert "old needs no migration." in holue("migrate").stdout
    assert "stay on version 2" in holue("gallery", "set", "old", "--fpir", 0.03).stdout
    assert old.current() == {served.fingerprint: 2, own.fingerprint: 4}
    assert old.manifest(2) == served and all(old.part(served, name) for name in served.parts)
    assert "holue migrate --retire" in holue("doctor").stdout

    holue("migrate", "--retire")
    assert old.current() == {own.fingerprint: 4}
    assert [cache.partition("-")[0] for cache in old.caches()] == [own.fingerprint]


@pytest.mark.parametrize("format_5", [True, False])
@pytest.mark.parametrize("once_in_float", [True, False])
def test_a_gallery_fitted_in_int8_is_served_with_its_latest_edit(
    own, store, redis, monkeypatch, format_5, once_in_float
):
    in_float = earlier(own) if format_5 else own
    in_int8 = earlier(own, backbone="a folder that has moved since")
    named = own.int8_fingerprint
    in_int8.fingerprint = without_edition(named) if format_5 else named
    gallery = Admin(store, in_float if once_in_float else in_int8).standard("old").gallery
    handle = Handle(Admin(store, in_int8), gallery)
    handle.edit(lambda contents: contents.correct([Row(DELIVERY)]), force=True)
    if format_5:
        age(gallery, redis)

    monkeypatch.setenv("HOLUE_PRECISION", "int8")
    assert migrate(store, TextEmbedder(Settings())).versions == {"old": 4}
    assert not migrate(store, own).versions
    assert "corrected" in Admin(store, own).decide([DELIVERY])[0].reasons
    assert gallery.current()[in_int8.fingerprint] == 3  # for the workers that are still running


def test_no_model_of_an_earlier_format_is_read(holue, old, redis, store):
    latest = old.manifest()
    for name in latest.parts.keys() - {"policy", "entries"}:
        redis.delete(*(old.key("chunk", digest) for digest in latest.parts[name]))
    with pytest.raises(HolueError, match="`holue migrate`"):
        Admin(store, None).decide([SCAM])
    assert holue.json("gallery", "list")[0]["examples"] == 40
    holue("gallery", "fit", "old", "--dry-run")
    assert old.head() == 2
    holue("migrate")
    assert Admin(store, None).decide([SCAM])[0].matches[0].version == 3


def test_a_damaged_old_version_stops_only_the_undo_that_needs_it(holue, old, redis):
    redis.delete(old.key("differences"), old.key("chunk", old.manifest(1).parts["policy"][0]))
    holue("migrate")
    assert "damaged" in holue("gallery", "undo", "old", status=1).stderr


@pytest.mark.parametrize(
    ("command", "versions"),
    [
        ("score posts.txt", 1),
        ("waves posts.txt", 1),
        ("gallery show old", 1),
        ("gallery audit old", 1),
        ("gallery correct old posts.txt", 2),
        ("gallery fit old", 1),
        ("gallery rollback old 2", 1),
        ("erase erased.txt", 1),
    ],
)
def test_each_command_works_on_an_earlier_gallery(holue, old, own, write, command, versions):
    write("posts.txt", [DELIVERY])
    write("erased.txt", [examples("harassment")[0].text])
    holue(*command.split())
    assert old.current()[own.fingerprint] == old.head() == 2 + versions


def test_undoing_the_latest_edit_passes_over_a_migration(holue, own, store, redis):
    handle = Admin(store, earlier(own)).standard("old")
    handle.add(examples("delivery_scam"))
    age(handle.gallery, redis)
    holue("migrate")
    holue("gallery", "rollback", "old")
    assert sorted(handle.contents.policy.classes) == ["crypto_scam", "harassment"]
    assert handle.decide(SCAM)[0].matches[0].version == 5


def test_only_an_admin_moves_a_gallery_to_another_backbone(holue, old, other, store, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "not a folder" in holue("migrate", "--backbone", "/no/such/model", status=1).stderr
    said = holue("migrate", "--backbone", other.backbone, "--retire", status=1).stderr
    assert "`holue gallery reencode old`" in said
    assert old.head() == 2 and old.left_behind()

    holue("gallery", "reencode", "old", "--backbone", other.backbone)
    assert "Migrated old: version 4." in holue("migrate").stdout  # its own workers lose nothing


@pytest.mark.parametrize("stored", ["elsewhere/on/another/machine", ENGLISH_BASE])
def test_a_backbone_is_known_by_its_files_and_the_default_has_a_successor(
    own, other, store, redis, monkeypatch, stored
):
    age(Admin(store, earlier(own, stored)).standard("old").gallery, redis)
    monkeypatch.setattr(migrating, "DEFAULT_BACKBONE", other.backbone)
    assert bool(migrate(store, other).versions) == (stored == ENGLISH_BASE)
    assert migrate(store, own).versions


def test_two_fleets_each_get_the_latest_contents_and_either_service_learns(
    own, other, store, redis
):
    gallery = Admin(store, earlier(other)).standard("old").gallery
    Handle(Admin(store, earlier(own)), gallery).add(examples("delivery_scam"))
    age(gallery, redis)
    for embedder in own, other, own, other:
        migrate(store, embedder)
    assert [gallery.current()[each.fingerprint] for each in (own, other)] == [4, 5]
    assert "delivery_scam" in gallery.policy(gallery.manifest(5)).classes

    queue = Office(redis).queue
    learn(queue, store, own, "old")
    assert not redis.keys("*harms")  # where verdicts that must wait are noted
    GalleryEdits(store, lambda: other, "old").reencode(retire=False)
    learn(queue, store, own, "old")
    assert redis.keys("*harms")


def test_of_many_that_start_at_once_one_does_the_work(old, store, monkeypatch):
    monkeypatch.setattr(migrating, "LOCK_SECONDS", 1.0)
    embedders = [TextEmbedder(Settings()) for _ in range(4)]
    slowly = [watch(each, lambda count: count or time.sleep(2.5)) for each in embedders]

    def start(embedder):
        migrate(store, embedder)
        return old.head()

    with ThreadPoolExecutor(4) as threads:
        assert [*threads.map(start, embedders)] == [3] * 4
    assert sorted(map(len, slowly)) == [0, 0, 0, len(old.contents(old.manifest()).entries)]


def test_the_lock_of_a_killed_process_lapses(old, own, store, redis):
    assert earlier_lock(old, redis, 1).acquire()
    began = time.monotonic()
    assert migrate(store, own).versions == {"old": 3}
    assert time.monotonic() - began > 0.9


def test_an_interrupted_migration_goes_on_where_it_stopped(old, own, store, redis, monkeypatch):
    monkeypatch.setattr(encoding, "SAVE_EVERY", 50)
    stop = Event()
    watch(own, lambda count: count == 120 and stop.set())
    assert not migrate(store, own, stop=stop).versions
    assert old.head() == 2 and not redis.keys("*:lock:*")

    encoded = watch(again := TextEmbedder(Settings()))
    assert migrate(store, again).versions == {"old": 3}
    assert len(encoded) == len(old.contents(old.manifest()).entries) - 100


def test_an_edit_of_the_earlier_release_during_a_migration_is_kept(old, own, store, redis):
    def edit(count):
        if count == 10:
            handle = Handle(Admin(store, earlier(own)), old)
            handle.edit(lambda contents: contents.correct([Row(DELIVERY)]), force=True)
            age(old, redis)

    watch(own, edit)
    assert migrate(store, own).versions == {"old": 4}
    assert "corrected" in Admin(store, own).decide([DELIVERY])[0].reasons


def test_a_gallery_that_cannot_be_migrated_holds_up_no_other(holue, old, own, store, redis):
    broken = age(Admin(store, earlier(own)).standard("broken").gallery, redis)
    redis.delete(broken.key("texts"))
    done = holue("migrate", "--retire", status=1)
    assert "Migrated old" in done.stdout and "broken was not migrated: 261 texts" in done.stderr
    assert broken.left_behind()


def test_a_worker_is_alive_and_not_ready_for_as_long_as_it_migrates(old, own, redis, redis_stream):
    (port,), stop, store = free_ports(1), Event(), redis_stream.store
    settings = redis_stream.settings(metrics_port=port, hung_seconds=1)
    lock = earlier_lock(old, redis, 60)
    assert lock.acquire()
    start = partial(run_worker, settings, store.redis, store, stop, None)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(start, lambda _: migrate(store, own, stop=stop))
        try:
            until(lambda: "a migration" in probe(port, "readyz"))
            time.sleep(1.5)
            assert probe(port, "healthz") == "ok\n"
            lock.release()
            redis_stream.send_texts([SCAM])
            assert redis_stream.decisions(1)["0"]["matches"][0]["version"] == 3
        finally:
            stop.set()
        assert running.result() == 0


@pytest.mark.parametrize("command", ["run", "serve --port 0"])
def test_the_worker_and_the_service_migrate_when_they_start(old, own, redis, command):
    lock, (port,) = earlier_lock(old, redis, 300), free_ports(1)
    assert lock.acquire()
    with started(*command.split(), "--metrics-port", str(port)):
        until(lambda: "a migration" in probe(port, "readyz"), 120)
        assert probe(port, "healthz") == "ok\n"
        lock.release()
        until(lambda: probe(port, "readyz") == "ok\n", 120)
    assert old.current()[own.fingerprint] == 3


def probe(port, path):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/{path}", trust_env=False).text
    except httpx.TransportError:
        return ""


@contextmanager
def started(*arguments):
    with subprocess.Popen([HOLUE, *arguments]) as process:
        try:
            yield
        finally:
            process.terminate()
    assert process.returncode == 0
