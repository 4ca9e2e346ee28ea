"""A Redis of its own, on a dump from tests/formats/."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from redis import ConnectionError as RedisConnectionError
from redis import Redis

from holue.redis.embedded import _binary
from servers import until

FORMATS = Path(__file__).with_name("formats")


@contextmanager
def redis_in(folder):
    """It loads and saves dump.rdb there."""
    socket = folder / "s"
    command = [_binary(), "--port", "0", "--unixsocket", "s", "--save", "", "--logfile", "log"]
    with (
        subprocess.Popen(command, cwd=folder) as server,
        Redis(unix_socket_path=str(socket)) as client,
    ):
        try:
            until(lambda: _is_ready(client))
            yield client
        finally:
            server.kill()


@contextmanager
def restored(name, folder, monkeypatch):
    """Commands and the Python API use it too."""
    shutil.copy(FORMATS / name, folder / "dump.rdb")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOLUE_REDIS_URL", f"unix://{folder / 's'}")
    with redis_in(folder) as client:
        yield client


def _is_ready(client):
    try:
        return not client.info()["loading"]
    except RedisConnectionError:  # its socket appears before it listens
        return False
