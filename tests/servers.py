"""Real servers for the tests and benchmarks: Apache Kafka and PostgreSQL."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psycopg
from kafka import KafkaConsumer, TopicPartition

ROOT = Path(__file__).parent.parent
HOLUE = str(Path(sys.executable).with_name("holue"))
USER, PASSWORD = "holue", "123456"
_PORTS = itertools.count(10_000 + os.getpid() % 43 * 500)


class Broker(NamedTuple):
    address: str
    secure_address: str  # SASL over TLS
    certificate: Path

    @property
    def login(self):
        return {
            "security.protocol": "SASL_SSL",
            "ssl_cafile": str(self.certificate),
            "sasl_mechanism": "PLAIN",
            "sasl_plain_username": USER,
            "sasl_plain_password": PASSWORD,
        }


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def free_ports(count):
    """Below those that the system hands out, which any client could take before a server does."""
    found = []
    while len(found) < count:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            found.append(port)
    return found


@contextmanager
def apache_kafka(folder):
    port, controller, secure = free_ports(3)
    keys, certificate, log = folder / "keys.p12", folder / "broker.pem", folder / "log"
    for arguments in [
        ["-genkeypair", "-keyalg", "EC", "-dname", "CN=test", "-ext", "san=ip:127.0.0.1"],
        ["-exportcert", "-rfc", "-file", certificate],
    ]:
        keytool = ["keytool", *arguments, "-keystore", keys, "-storepass", PASSWORD]
        subprocess.run(keytool, check=True, capture_output=True)
    listeners = {"PLAINTEXT": port, "CONTROLLER": controller, "SASL_SSL": secure}
    settings = {
        "listeners": ",".join(f"{name}://127.0.0.1:{n}" for name, n in listeners.items()),
        "listener.security.protocol.map": (
            "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "super.users": "User:ANONYMOUS",
        "ssl.keystore.location": keys,
        "ssl.keystore.password": PASSWORD,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            "org.apache.kafka.common.security.plain.PlainLoginModule required "
            f'user_{USER}="{PASSWORD}";'
        ),
    }
    command = [ROOT / "deploy/kafka/start.sh", folder, str(port)]
    command += [f"{key}={value}" for key, value in settings.items()]
    env = {**os.environ, "KAFKA_CONTROLLER_PORT": str(controller)}
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out, env=env) as java:
        try:
            until(lambda: java.poll() is not None or "Server started" in log.read_text(), 600)
            assert java.poll() is None, log.read_text()[-3000:]
            _start_coordinator(f"127.0.0.1:{port}")
            yield Broker(f"127.0.0.1:{port}", f"127.0.0.1:{secure}", certificate)
        finally:
            java.kill()


def _start_coordinator(address):
    """A new broker has none until it is asked, and an admin client does not wait for one."""
    options = {"bootstrap_servers": address, "group_id": "first", "enable_auto_commit": False}
    with closing(KafkaConsumer(**options)) as consumer:
        consumer.committed(TopicPartition("none", 0), timeout_ms=120_000)


def everything_in(redis, pattern="*"):
    readers = {
        b"none": lambda _: None,  # it has expired since the scan
        b"string": redis.get,
        b"hash": lambda key: sorted(redis.hgetall(key).items()),
        b"stream": redis.xrange,
        b"set": redis.smembers,
        b"list": lambda key: redis.lrange(key, 0, -1),
        b"zset": lambda key: redis.zrange(key, 0, -1),
    }
    return repr([readers[redis.type(key)](key) for key in sorted(redis.scan_iter(pattern))])


class Postgres:
    """On loopback, in a folder of its own. It refuses to run as root."""

    def __init__(self, programs, folder):
        self._programs, self._folder, (self._port,) = programs, folder, free_ports(1)
        self._as = {"user": "nobody", "cwd": "/"} if os.getuid() == 0 else {}
        if self._as:
            shutil.chown(folder, "nobody")
        make = [programs / "initdb", "-NU", USER, "-A", "trust", "-E", "UTF8", folder]
        subprocess.run(make, check=True, capture_output=True, **self._as)

    def url(self, database):
        return f"postgresql://{USER}@127.0.0.1:{self._port}/{database}"

    def start(self, *options):
        command = [self._programs / "postgres", "-D", self._folder, "-p", str(self._port)]
        command += ["-h", "127.0.0.1", "-k", "", *options]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._as)
        ready = [self._programs / "pg_isready", "-qd", self.url("postgres")]
        until(lambda: self._process.poll() is not None or not subprocess.call(ready))
        assert self._process.poll() is None

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def create(self, database):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {database}")
        return self.url(database)


def postgres_programs():
    """Their folder: Debian keeps them off the path."""
    found = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))[::-1],
        shutil.which("initdb"),
    ]
    return found[0] and Path(found[0]).resolve().parent


@contextmanager
def postgresql(*options):
    with tempfile.TemporaryDirectory(prefix="holue-postgres-") as folder:
        (server := Postgres(postgres_programs(), folder)).start(*options)
        try:
            yield server
        finally:
            server.stop()
