"""A Redis that refuses writes, fails over, or whose reply is lost."""

import io
import os
import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from threading import Event
from types import SimpleNamespace

import httpx
import pytest
from redis import ConnectionError as Disconnected
from redis import RedisError
from redis.connection import AbstractConnection

from consoles import console
from faults.cluster import ReplicatedRedis
from galleries import DELIVERY, SCAM, examples
from holue.pipeline.watcher import Watcher
from holue.pipeline.worker.loop import Worker
from holue.pipeline.worker.running import run_worker
from holue.pipeline.worker.traffic import Traffic
from holue.redis import connect
from holue.redis.client import Refused, open_client
from holue.redis.pause import Pause
from holue.settings import Settings
from holue_gallery.errors import HolueError
from holue_gallery.storage.archive import export_gallery, import_gallery
from reviews import Office, as_columns, record
from servers import free_ports, until

STATES = {
    "is full": (["CONFIG SET", "maxmemory", 1], ["CONFIG SET", "maxmemory", 0]),
    "is read-only": (["REPLICAOF", "127.0.0.1", 0], ["REPLICAOF", "NO", "ONE"]),
    "enough of its replicas": (
        ["CONFIG SET", "min-replicas-to-write", 1],
        ["CONFIG SET", "min-replicas-to-write", 0],
    ),
}


@contextmanager
def while_it(redis, state):
    begin, end = STATES[state]
    redis.execute_command(*begin)
    try:
        yield
    finally:
        redis.execute_command(*end)


def test_a_worker_and_the_console_name_the_cause_and_go_on(redis_stream, redis, abuse, monkeypatch):
    monkeypatch.setattr("holue.pipeline.worker.running.gc.set_threshold", lambda _: None)
    (port,), stop, free = free_ports(1), Event(), Event()
    settings = redis_stream.settings(metrics_port=port)
    probe = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)

    def worker_says(words):
        assert not running.done(), running.result()
        return words in probe.get("/readyz").text

    monkeypatch.setattr("holue.pipeline.worker.loop.Worker._score", held_until(free))
    with console(redis_stream) as site, ThreadPoolExecutor(1) as thread, ExitStack() as stack:
        stack.callback(stop.set), stack.callback(free.set)
        admin = site.api()
        running = thread.submit(
            run_worker, settings, redis, redis_stream.store, stop, None, lambda _: None
        )
        until(lambda: redis.exists(f"{redis_stream.prefix}.items"))
        for number, state in enumerate(STATES, 1):
            until(lambda: worker_says("ok"))
            free.clear()
            redis_stream.send_texts([SCAM])
            with while_it(redis, state):
                free.set()
                until(lambda state=state: worker_says(state))
                for answer in admin.get("/readyz"), admin.post("/v1/galleries", json={"name": "a"}):
                    assert answer.status_code == 503 and state in answer.text
            assert len(redis_stream.decisions(number)) == number and admin.get("/readyz").is_success


def held_until(free):
    score = Worker._score
    return lambda *arguments: free.wait(60) and score(*arguments)


def test_a_redis_that_cannot_save_is_named(tmp_path):
    with connect(None, tmp_path) as redis:
        (tmp_path / "redis/dump.rdb").mkdir()
        redis.config_set("save", "3600 1")
        redis.bgsave()
        until(lambda: redis.info()["rdb_last_bgsave_status"] == "err")
        with pytest.raises(Refused, match="cannot save to its disk") as refusal:
            redis.pipeline().set("key", SCAM).execute()
    assert SCAM not in str(refusal.value)


def test_a_full_redis_lets_items_be_closed_and_things_be_deleted(redis, abuse, holue):
    office = Office(redis)
    office.receive(record(1, p_error=0.9), record(2), record(3, DELIVERY))
    holue("token", "add", "old")
    with while_it(redis, "is full"):
        with pytest.raises(Refused):
            office.receive(record(4))
        assert office.settle("a", None)[0].id == "1"
        assert "1 in queue" in holue("erase", "--text", DELIVERY).stdout
        office.now += 2 * 86400
        assert (office.expire(), office.queue.depth().items) == (1, 0)
        holue("token", "remove", "old")
        holue("gallery", "delete", "abuse", "--yes")
    assert redis.keys("holue:gallery:*") == []


@contextmanager
def losing_the_reply(monkeypatch, to):
    """The first such command is carried out, and then its connection breaks."""
    send, lost = AbstractConnection.send_packed_command, []

    def send_and_break(self, command, *arguments, **options):
        send(self, command, *arguments, **options)
        if not lost and to in b"".join(command):
            lost.append(self._sock.recv(1))
            self.disconnect()
            raise Disconnected("the reply was lost")

    with monkeypatch.context() as patch, pytest.raises(Disconnected):
        patch.setattr(AbstractConnection, "send_packed_command", send_and_break)
        yield


def test_what_was_done_is_not_done_again_when_its_reply_is_lost(admin, abuse, redis, monkeypatch):
    client = open_client(f"unix://{redis.get_connection_kwargs()['path']}?retry_on_timeout=1")
    traffic, office = Traffic(client, "holue"), Office(client)
    traffic.count(as_columns([record(1)]))
    with losing_the_reply(monkeypatch, b"HINCRBY"):
        traffic.share()
    traffic.share()
    assert sum(each.get("pending", 0) for each in traffic.read("minute", 2)) == 1

    office.receive(record(1))
    office.settle("a", None)
    with losing_the_reply(monkeypatch, b"reopen"):
        office.undo("a")
    office.undo("a")
    assert [each["status"] for each in office.outbox] == ["reviewed", "pending"]

    with losing_the_reply(monkeypatch, b":manifests\r\n$1\r\n3\r\n"):
        abuse.add(examples("delivery_scam"))
    assert abuse.gallery.head() == 3

    export_gallery(abuse.gallery, file := io.BytesIO())
    with losing_the_reply(monkeypatch, b"HSETNX"):
        import_gallery(client, file, "copy")
    assert admin.store.open("copy").head() == 3


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://host",
        "redis+sentinel://host:x/name",
        "redis://host?replicas=all",
        "redis://host?replica=1",
    ],
)
def test_a_wrong_url_is_refused(url):
    with pytest.raises(HolueError, match="HOLUE_REDIS_URL"):
        open_client(url)


def test_a_sentinel_url_gives_each_server_its_own_login():
    url = "rediss+sentinel://me:p%40ss@one,[::1]:5000/name/2?sentinel_password=other"
    pool = open_client(url).connection_pool
    sentinels = [each.get_connection_kwargs() for each in pool.sentinel_manager.sentinels]
    assert [(x["host"], x["port"], x["password"]) for x in sentinels] == [
        ("one", 26379, "other"),
        ("::1", 5000, "other"),
    ]
    made = pool.make_connection()
    assert (pool.service_name, made.username, made.password, made.db) == ("name", "me", "p@ss", 2)
    assert made.check_hostname


@pytest.fixture
def replicated(tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("it needs redis-server, which is also the Sentinel")
    with ExitStack() as stack:
        yield ReplicatedRedis(tmp_path, stack, random.Random(0))


def takes(client, key):
    with suppress(RedisError):
        return client.set(key, 1)
    return False


def test_a_failover_loses_only_what_no_replica_confirmed(replicated):
    hasty, careful = open_client(f"{replicated.url}?replicas=0"), open_client(replicated.url)
    careful.pipeline().set("key confirmed", 1).execute()
    replica = replicated.replica_port
    replicated.primary.acl_setuser(
        "default", True, True, commands=["-psync", "-sync"], categories=["+@all"], keys=["*"]
    )
    replicated.primary.execute_command("CLIENT", "KILL", "TYPE", "replica")
    assert hasty.set("key acknowledged", 1) and careful.get("key acknowledged")
    with pytest.raises(Refused, match="0 of 1 Redis replicas"):
        careful.set("key refused", 1)
    replicated.fail_over()
    replicated.until_whole()
    assert replicated.port == replica
    for client in hasty, careful:
        assert client.set("key later", 1)
        assert sorted(client.keys("key *")) == [b"key confirmed", b"key later"]


def test_a_primary_whose_replica_was_promoted_acknowledges_nothing(replicated):
    """Not even to a process that starts then, and has never seen the replica."""
    old, new = (f"redis://127.0.0.1:{port}" for port in (replicated.port, replicated.replica_port))
    open_client(old).set("before", 1)
    replicated.clients[replicated.replica_port].replicaof("NO", "ONE")
    until(lambda: not replicated.primary.info()["connected_slaves"])
    with pytest.raises(Refused, match="0 of 1 Redis replicas"):
        open_client(old).zadd("lost", {"member": 1})
    assert open_client(new).set("after", 1)


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def test_writes_go_on_without_a_replica_that_has_gone(replicated, monkeypatch, end):
    monkeypatch.setattr("holue.redis.replicas.MISSED_SECONDS", 1)
    monkeypatch.setattr("holue.redis.client.REPLICA_MS", 200)
    client = open_client(replicated.url)
    until(lambda: takes(client, "before"))
    os.kill(replicated.nodes[replicated.replica_port].child.pid, end)
    until(lambda: takes(client, "after"), 30)  # Redis itself drops a frozen one after a minute


def test_a_redis_without_replicas_is_never_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr("holue.redis.client.COUNT_SECONDS", 600)
    with connect(None, tmp_path) as redis:
        redis.config_resetstat()
        for number in range(100):
            redis.set("key", number)
        calls = {name: each["calls"] for name, each in redis.info("commandstats").items()}
    assert calls.get("cmdstat_info", 0) <= 1 and not calls.keys() & {"cmdstat_wait", "cmdstat_get"}


def test_a_worker_tries_again_soon_after_one_wait_for_a_replica_and_late_after_two(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("holue.redis.pause.time", clock)
    pause, paused = Pause("waiting"), []
    for _ in range(2):
        with pause.on_failure():
            clock.now += 2
            raise Refused("0 of 1 Redis replicas confirmed a write")
        clock.now += 3
        paused.append(bool(pause))
    assert paused == [False, True]


def test_a_number_of_replicas_in_the_url_is_insisted_on(redis, monkeypatch):
    monkeypatch.setattr("holue.redis.client.REPLICA_MS", 10)
    client = open_client(f"unix://{redis.get_connection_kwargs()['path']}?replicas=1")
    with pytest.raises(Refused, match="0 of 1 Redis replicas"):
        client.set("key", 1)


def test_a_user_who_may_not_count_replicas_can_write_and_is_warned(replicated, caplog):
    for count, command in enumerate(["info", "wait"], 1):
        replicated.primary.execute_command(f"ACL SETUSER plain on nopass ~* +@all -{command}")
        client = open_client(f"redis://plain:any@127.0.0.1:{replicated.port}")
        assert client.set("first", 1) and client.set("second", 1)
        assert caplog.text.count("cannot wait for its replicas") == count


def test_a_client_leaves_a_demoted_server_when_its_address_leads_elsewhere(tmp_path):
    link = tmp_path / "primary"
    with connect(None, tmp_path / "a") as old, connect(None, tmp_path / "b") as new:
        link.symlink_to(old.get_connection_kwargs()["path"])
        (client := open_client(f"unix://{link}")).set("before", 1)
        link.unlink(), link.symlink_to(new.get_connection_kwargs()["path"])
        with while_it(old, "is read-only"), pytest.raises(RedisError, match="read-only"):
            client.set("during", 1)
        assert client.set("after", 1) and new.keys() == [b"after"]


def test_a_worker_notices_that_its_version_was_lost_and_its_number_reused(admin, abuse, redis):
    backup = {key: redis.dump(key) for key in redis.scan_iter()}
    abuse.edit(lambda old: old.set_classes(["harassment"], action="block"))
    watcher = Watcher(admin.store, Settings(), admin.embedder.fingerprint, "cpu")
    (lost,) = watcher.refresh()
    for key, value in backup.items():
        redis.restore(key, 0, value, replace=True)
    abuse.edit(lambda old: old.set_classes(["harassment"], action="allow"))
    (served,) = watcher.refresh()
    assert (served.version, served.policy.action("harassment")) == (lost.version, "allow")
