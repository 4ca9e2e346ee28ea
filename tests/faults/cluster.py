"""Kafka, PostgreSQL, and a Redis with a replica and a Sentinel, with what can befall them."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from threading import Timer

from confluent_kafka import KafkaException
from kafka import KafkaAdminClient
from kafka.errors import KafkaError
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from servers import ROOT, free_ports, postgresql, until

ITEMS, OFFSETS, PRIMARY = "holue.items", "__consumer_offsets", "holue"
QUICK_BROKER = {
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    "leader.imbalance.check.interval.seconds": 20,
}


class Process:
    """One that a supervisor would start again."""

    def __init__(self, stack, log, command, up="", **options):
        self.up = up  # what it says once it has started
        self.log, self.command, self.options = log, list(map(str, command)), options
        self.exits = 0  # of its own accord, after that
        self.start()
        stack.callback(self.kill)

    def start(self):
        self.offset = self.log.stat().st_size if self.log.exists() else 0
        with self.log.open("a") as out:
            self.child = self.spawn(out)

    def spawn(self, out):
        return subprocess.Popen(self.command, stdout=out, stderr=out, **self.options)

    def supervise(self):
        if self.child.poll() is not None:
            self.exits += self._has_said(self.up)
            self.start()

    def said(self, words):
        self.supervise()
        return self._has_said(words)

    def _has_said(self, words):
        with self.log.open("rb") as log:
            log.seek(self.offset)
            return words.encode() in log.read()

    def kill(self):
        self.child.kill()
        self.child.wait()

    def restart(self, after=0.0):
        self.kill()
        time.sleep(after)
        self.start()


def answer(ask):
    """Once the server has one."""

    def attempt():
        with suppress(KafkaException, KafkaError, RedisError, TimeoutError):
            return ask()
        return None

    return until(attempt, 300)


class Brokers:
    def __init__(self, folder, stack, rng, count):
        self.rng, self.nodes = rng, {}
        ports, controllers = free_ports(count), free_ports(count)
        settings = [f"{key}={value}" for key, value in QUICK_BROKER.items()]
        for number, (port, controller) in enumerate(zip(ports, controllers, strict=True), 1):
            name, script = f"broker-{number}", ROOT / "deploy/kafka/start.sh"
            env = os.environ | {
                "KAFKA_CONTROLLER_PORT": str(controller),
                "KAFKA_CONTROLLERS": ",".join(map(str, controllers)),
            }
            command = [script, folder / name, port, *settings]
            self.nodes[number] = Process(stack, folder / f"{name}.log", command, env=env)
            until(lambda n=name: (folder / n / "server.properties").exists(), 600)  # with its jars
        self.address = ",".join(f"127.0.0.1:{port}" for port in ports)
        self.options = {"bootstrap.servers": self.address, "log_level": 0}

    def ask(self, question):
        """Of a new client each time: one that has outlived a broker can wait for it for good.

        It is not librdkafka's, which can crash the process if it is closed during a request.
        """

        def attempt():
            patience = {"request_timeout_ms": 5000, "bootstrap_timeout_ms": 5000}
            with KafkaAdminClient(bootstrap_servers=self.address, **patience) as admin:
                return question(admin)

        return answer(attempt)

    def create_items(self, partitions):
        self.until_whole()
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            options = {"num_partitions": partitions, "replication_factor": len(self.nodes)}
            admin.create_topics({ITEMS: options})

    def partitions(self):
        return self.ask(lambda admin: admin.describe_topics([ITEMS])[0]["partitions"])

    def groups(self):
        (listed,) = self.ask(lambda admin: [admin.list_groups()])
        return [each["group_id"] for each in listed]

    def committed(self, groups):
        """The offsets, by group and partition."""
        found = self.ask(lambda admin: admin.list_group_offsets([*groups]))
        return {
            (group, place.partition): each.offset
            for group, offsets in found.items()
            for place, each in offsets.items()
        }

    def replicas(self):
        """The fewest that a partition of each topic has."""
        return {
            topic["name"]: min(len(each["replica_nodes"]) for each in topic["partitions"])
            for topic in self.ask(lambda admin: admin.describe_topics())
        }

    def until_whole(self):
        """Three replicas survive the loss of one broker at a time."""

        def whole(admin):
            every = (each for topic in admin.describe_topics() for each in topic["partitions"])
            in_step = all(len(p["isr_nodes"]) == len(p["replica_nodes"]) for p in every)
            return in_step and len(admin.describe_cluster()["brokers"]) == len(self.nodes)

        until(lambda: all(node.said("Server started") for node in self.nodes.values()), 600)
        self.ask(whole)

    def kill_leader(self):
        leaders = [each["leader_id"] for each in self.partitions()]
        self.nodes[self.rng.choice(leaders)].restart(self.rng.uniform(0, 3))

    def kill_coordinator(self):
        """It leads the one partition that start.sh gives to the groups' offsets."""
        (offsets,) = self.ask(lambda admin: admin.describe_topics([OFFSETS])[0]["partitions"])
        self.nodes[offsets["leader_id"]].restart(self.rng.uniform(0, 3))

    def add_partition(self):
        wanted = len(self.partitions()) + 1

        def grown(admin):
            admin.create_partitions({ITEMS: wanted}, raise_errors=False)
            return len(self.partitions()) >= wanted

        self.ask(grown)


class Database:
    def __init__(self, stack, rng):
        self.rng, self.server = rng, stack.enter_context(postgresql())
        self.url = self.server.create("records")
        self._restart = None
        stack.callback(self.until_whole)

    def until_whole(self):
        if self._restart:
            self._restart.join()

    def stop_postgres(self):
        """It lasts into the next fault."""
        self.server.stop()
        self._restart = Timer(self.rng.uniform(4, 8), self.server.start)
        self._restart.start()


class ReplicatedRedis:
    def __init__(self, folder, stack, rng):
        self.rng, (*ports, watching) = rng, free_ports(3)
        self.url = f"redis+sentinel://127.0.0.1:{watching}/{PRIMARY}"
        self.silent = stack.enter_context(socket.socket())  # a port on which nothing answers
        self.silent.bind(("127.0.0.1", 0))

        def start(port, *lines, flags=()):
            (home := folder / f"redis-{port}").mkdir()
            (home / "conf").write_text("\n".join(["bind 127.0.0.1", f"port {port}", *lines, ""]))
            command = ["redis-server", home / "conf", *flags]
            return Process(stack, folder / f"redis-{port}.log", command, cwd=home)

        durable = "appendonly yes", "appendfsync always", 'save ""', "repl-diskless-sync-delay 0"
        self.nodes = {
            ports[0]: start(ports[0], *durable),
            ports[1]: start(ports[1], *durable, f"replicaof 127.0.0.1 {ports[0]}"),
        }
        self.clients = {
            port: Redis("127.0.0.1", port, retry=Retry(NoBackoff(), 0))
            for port in [*ports, watching]
        }
        answer(lambda: self.clients[ports[0]].info()["connected_slaves"])
        start(
            watching,
            f"sentinel monitor {PRIMARY} 127.0.0.1 {ports[0]} 1",
            f"sentinel down-after-milliseconds {PRIMARY} 2500",
            f"sentinel failover-timeout {PRIMARY} 5000",
            flags=["--sentinel"],
        )
        self.sentinel = self.clients.pop(watching)
        self.until_whole()

    @property
    def port(self):
        return int(answer(lambda: self.sentinel.sentinel_master(PRIMARY))["port"])

    @property
    def replica_port(self):
        (port,) = self.nodes.keys() - {self.port}
        return port

    @property
    def primary(self):
        return self.clients[self.port]

    def until_whole(self):
        def whole():
            (replica,) = self.sentinel.sentinel_slaves(PRIMARY) or [{}]
            settled = self.sentinel.sentinel_master(PRIMARY)["flags"] == "master"
            linked = settled and replica.get("flags") == "slave"
            link = self.primary.info().get("slave0", {})
            return linked and link.get("state") == "online" and link["offset"]

        answer(whole)

    def restart_redis(self):
        self.nodes[self.port].restart(self.rng.uniform(0, 1))

    def fail_over(self):
        """The primary dies, and comes back as the replica."""
        self.nodes[old := self.port].kill()
        until(lambda: self.port != old)
        self.nodes[old].start()
        self._demote(old)

    def switch_over(self):
        """A planned failover, during which the old primary goes on taking writes."""
        old = self.port
        answer(lambda: self.sentinel.execute_command("SENTINEL", "FAILOVER", PRIMARY))
        until(lambda: self.port != old)
        time.sleep(self.rng.uniform(0, 2))
        self._demote(old)

    def fill_redis(self):
        self._for_a_while(["CONFIG", "SET", "maxmemory", 1], ["CONFIG", "SET", "maxmemory", 0])

    def make_read_only(self):
        self._for_a_while(["REPLICAOF", *self.silent.getsockname()], ["REPLICAOF", "NO", "ONE"])

    def _for_a_while(self, begin, end):
        (primary := self.primary).execute_command(*begin)
        time.sleep(self.rng.uniform(2, 5))
        primary.execute_command(*end)

    def _demote(self, port):
        """As the Sentinel would, some seconds later."""
        client = self.clients[port]
        answer(lambda: client.replicaof("127.0.0.1", self.port) and client.config_rewrite())
