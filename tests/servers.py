"""Apache Kafka for the tests and benchmarks, started by the project's own script."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
HOLUE = str(Path(sys.executable).with_name("holue"))
USER, PASSWORD = "holue", "123456"


class Broker(NamedTuple):
    address: str
    secure_address: str  # SASL over TLS
    certificate: Path


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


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
            yield Broker(f"127.0.0.1:{port}", f"127.0.0.1:{secure}", certificate)
        finally:
            java.kill()
