"""A client for a Redis URL, which follows failovers and says why Redis refuses a write.

It never sends a command twice, since one whose reply was lost may have been carried out.
"""

import logging
import math
import re
import time
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlsplit

from redis import Connection, ConnectionPool, Redis, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import (
    MasterNotFoundError,
    Sentinel,
    SentinelConnectionPool,
    SentinelManagedConnection,
    SentinelManagedSSLConnection,
)

from holue.redis.replicas import count_replicas
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

SENTINEL_PORT = 26379
REPLICA_MS = 2000  # for the replicas to confirm a write
COUNT_SECONDS = 1  # for which a connection goes by its last count of them
WRITES = {
    "EVAL", "EVALSHA", "EXEC", "DEL", "UNLINK", "RENAME", "EXPIRE", "EXPIREAT", "PERSIST",
    "SET", "SETNX", "INCRBY", "HSET", "HSETNX", "HINCRBY", "HDEL", "SADD", "SREM", "LPUSH", "RPUSH",
    "LREM", "ZADD", "ZREM", "XADD", "XDEL",
}  # fmt: skip
FORBIDDEN = re.compile("unknown command|no permissions")
# By how its reply begins, with or without the error's code.
REFUSALS = {
    "OOM |command not allowed when used memory": "Redis is full; raise its maxmemory, or free some",
    "READONLY |You can't write against|MASTERDOWN |Link with MASTER is down": (
        "Redis is read-only, as a replica is after a failover"
    ),
    "UNBLOCKED force unblock|WAIT cannot be used with replica": "Redis has just failed over",
    "MISCONF ": "Redis cannot save to its disk, and takes no writes until it can",
    "NOREPLICAS ": "Redis takes no writes until enough of its replicas are connected",
    "BUSY ": "Redis is busy with a long script",
}


class Refused(RedisError):
    """Redis answers, but will not do it for now. Unlike redis-py's errors, it quotes no command."""


class _Sentinels(Sentinel):
    def discover_master(self, service_name: str) -> Any:
        try:
            return super().discover_master(service_name)
        except MasterNotFoundError as error:  # its message runs to thousands of characters
            refused = " (one refused the login)" * ("AuthenticationError" in str(error))
            said = f"no Sentinel names a primary for {service_name}{refused}"
            raise MasterNotFoundError(said) from None


def cause(error: RedisError) -> str:
    """For those who should not learn the server's address."""
    return str(error) if isinstance(error, Refused) else "Redis cannot be reached"


def open_client(url: str, timeout: float = 10) -> Redis:
    scheme, with_sentinel, rest = url.partition("+sentinel://")
    try:
        pool = _through_sentinel(scheme, rest, timeout) if with_sentinel else _direct(url, timeout)
        pool.connection_class(**pool.connection_kwargs)  # fails on an option that it does not know
    except (ValueError, TypeError) as error:
        raise HolueError(f"HOLUE_REDIS_URL: {error}") from error
    return Redis.from_pool(pool)


def _direct(url: str, timeout: float) -> ConnectionPool:
    pool = ConnectionPool(**_options(url, timeout))
    pool.connection_class = _guarded(pool)
    return pool


def _through_sentinel(scheme: str, rest: str, timeout: float) -> ConnectionPool:
    found = re.fullmatch(r"([^/?]*@)?([^/?@]+)/([^/?]+)(/\d*)?(\?.*)?", rest)
    if not found:
        raise ValueError("write it as redis+sentinel://HOST:PORT,HOST:PORT/NAME")
    login, hosts, name, database, query = found.groups("")
    options = _options(f"{scheme}://{login}{database}{query}", timeout)
    tls = bool(options.pop("connection_class", None))
    own = {key: value for key, value in options.items() if key.startswith("ssl_")} | {
        "ssl": tls,
        "username": options.pop("sentinel_username", None),
        "password": options.pop("sentinel_password", None),
        "socket_timeout": 1,
        "socket_connect_timeout": 1,
        "retry": options["retry"],
    }
    places = [urlsplit(f"//{each}") for each in hosts.split(",")]
    addresses = [(each.hostname or "", each.port or SENTINEL_PORT) for each in places]
    kind = SentinelManagedSSLConnection if tls else SentinelManagedConnection
    pool = SentinelConnectionPool(
        name, _Sentinels(addresses, 0, own), connection_class=kind, **options
    )
    pool.connection_class = _guarded(pool)
    return pool


def _options(url: str, timeout: float) -> dict[str, Any]:
    options = {"socket_timeout": timeout} | parse_url(url) | {"retry": Retry(NoBackoff(), 0)}
    options.pop("protocol", None)  # holue reads replies in the shapes of the second
    if not str(options.get("replicas", 0)).isdecimal():
        raise ValueError("`replicas` must be a whole number")
    return options if "path" in options else {"socket_keepalive": True} | options


def _guarded(pool: Any) -> type[Connection]:
    """The pool's kind of connection, which also waits for replicas and recognises refusals."""
    given = pool.connection_kwargs.pop("replicas", None)

    class Guarded(pool.connection_class):  # type: ignore[misc]
        _replies = 0  # still to be read, of commands among which is a write
        _counted, _counted_at = 0, -math.inf  # replicas
        counts = given is None  # for the whole pool

        def send_command(self, *command: Any, **options: Any) -> None:
            super().send_command(*command, **options)
            self._note([command])

        def pack_commands(self, commands: Iterable[Sequence[Any]]) -> Any:
            self._note(commands := list(commands))
            return super().pack_commands(commands)

        def read_response(self, *arguments: Any, **options: Any) -> Any:
            self._replies -= 1
            try:
                reply = super().read_response(*arguments, **options)
                if not self._replies:
                    self._confirm()
            except ResponseError as error:
                if said := next((v for k, v in REFUSALS.items() if re.match(k, str(error))), None):
                    raise self._refusal(said) from None
                raise
            return reply

        def _confirm(self) -> None:
            """Wait until the replicas have this connection's writes."""
            try:
                wanted = self._replicas()
                confirmed = wanted and self._ask("WAIT", wanted, REPLICA_MS)
            except ResponseError as error:
                if given is not None or not FORBIDDEN.search(str(error)):
                    raise
                Guarded.counts = False
                log.warning("Redis forbids INFO or WAIT, so holue cannot wait for its replicas")
                return
            if confirmed < wanted:
                raise self._refusal(f"{confirmed} of {wanted} Redis replicas confirmed a write")

        def _replicas(self) -> int:
            if not self.counts:
                return int(given or 0)
            if time.monotonic() - self._counted_at > COUNT_SECONDS:
                self._counted, self._counted_at = count_replicas(self._ask), time.monotonic()
            return self._counted

        def _ask(self, *command: Any) -> Any:
            super().send_command(*command)
            return super().read_response()

        def _note(self, commands: list[Sequence[Any]]) -> None:
            self._replies = len(commands) * any(each[0] in WRITES for each in commands)

        def _refusal(self, said: str) -> Refused:
            """The address is looked up anew, since it may lead to another server by now."""
            self._counted_at = -math.inf
            self.disconnect()
            pool.disconnect(inuse_connections=False)
            return Refused(said)

    return Guarded
