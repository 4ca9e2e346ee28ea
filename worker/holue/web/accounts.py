"""Users, API tokens and sessions. Redis holds only hashes of their secrets."""

import hashlib
import hmac
import re
import secrets
from typing import Any, Literal

from pydantic import BaseModel
from redis import Redis

from holue_gallery.errors import Conflict, HolueError, Missing

Role = Literal["moderator", "admin", "scorer"]

ACCOUNTS, TOKENS = "holue:accounts", "holue:tokens"
SESSION_SECONDS = 12 * 3600
MIN_PASSWORD, MAX_PASSWORD = 10, 256
ATTEMPT_SECONDS = 900
# Failed sign-ins in that time. The first keeps a stranger elsewhere from locking a user out.
ATTEMPTS = {"{name}@{address}": 5, "@{address}": 30, "{name}@": 100}
_NAME = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")


class TooManyAttempts(HolueError):
    pass


class Login(BaseModel):
    format: int = 1
    name: str
    role: Role
    kind: Literal["user", "token"]
    salt: str  # new with every password, which ends the old one's sessions
    digest: str


class Session(BaseModel):
    name: str
    salt: str
    csrf: str


class Accounts:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis

    def all(self) -> list[Login]:
        found = map(Login.model_validate_json, self._redis.hvals(ACCOUNTS))
        return sorted(found, key=lambda account: account.name)

    def find(self, name: str) -> Login | None:
        stored = self._redis.hget(ACCOUNTS, name.strip().lower())
        return Login.model_validate_json(stored) if stored else None

    def add_user(self, name: str, role: Role, password: str, *, replace: bool = False) -> None:
        if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
            raise HolueError(f"a password has {MIN_PASSWORD} to {MAX_PASSWORD} characters")
        salt = secrets.token_hex(16)
        digest = _scrypt(password, salt)
        account = Login(name=name.lower(), role=role, kind="user", salt=salt, digest=digest)
        self._add(account, replace)

    def set_password(self, name: str, password: str) -> None:
        """It ends the user's sessions, and lifts a lockout of their name."""
        self.add_user(name, self.require(name, "user").role, password, replace=True)

    def set_role(self, name: str, kind: str, role: Role) -> None:
        self._add(self.require(name, kind).model_copy(update={"role": role}), replace=True)

    def require(self, name: str, kind: str) -> Login:
        if not (account := self.find(name)) or account.kind != kind:
            raise Missing(f"there is no {kind} {name}")
        return account

    def add_token(self, name: str, role: Role) -> str:
        token = f"holue_{secrets.token_urlsafe(32)}"
        account = Login(name=name.lower(), role=role, kind="token", salt="", digest=_sha(token))
        self._add(account, replace=False)
        self._redis.hset(TOKENS, _sha(token), name.lower())
        return token

    def remove(self, name: str, kind: str) -> None:
        account = self.require(name, kind)
        self._redis.hdel(ACCOUNTS, account.name)
        self._redis.hdel(TOKENS, account.digest)

    def sign_in(self, name: str, password: str, address: str) -> str | None:
        """A session's secret. Attempts are counted before they are checked, so none slips by."""
        account = self.find(name)
        salted = name.strip().lower() + (account.salt if account else "")  # so a new one lifts them
        names = {"name": _sha(salted)[:16], "address": address}
        keys = [f"holue:sign-ins:{pattern.format(**names)}" for pattern in ATTEMPTS]
        for key, most in zip(keys, ATTEMPTS.values(), strict=True):
            count, _ = (
                self._redis.pipeline().incr(key).expire(key, ATTEMPT_SECONDS, nx=True).execute()
            )
            if count > most:
                raise TooManyAttempts("Too many attempts. Try again in a quarter of an hour.")
        digest = _scrypt(password[: MAX_PASSWORD + 1], account.salt if account else "")
        if not account or account.kind != "user" or not hmac.compare_digest(digest, account.digest):
            return None
        secret = secrets.token_urlsafe(32)
        session = Session(name=account.name, salt=account.salt, csrf=secrets.token_urlsafe(32))
        pipeline = self._redis.pipeline().delete(keys[0]).decr(keys[1]).decr(keys[2])
        pipeline.set(_session_key(secret), session.model_dump_json(), ex=SESSION_SECONDS).execute()
        return secret

    def sign_out(self, secret: str) -> None:
        self._redis.delete(_session_key(secret))

    def by_session(self, secret: str) -> tuple[Login, str] | None:
        """With the session's CSRF token."""
        if not (stored := self._redis.get(_session_key(secret))):
            return None
        session = Session.model_validate_json(stored)
        account = self.find(session.name)
        return (account, session.csrf) if account and account.salt == session.salt else None

    def by_token(self, token: str) -> Login | None:
        name = self._redis.hget(TOKENS, _sha(token))
        account = self.find(name.decode()) if name else None
        return account if account and account.digest == _sha(token) else None

    def _add(self, account: Login, replace: bool) -> None:
        if not _NAME.fullmatch(account.name):
            raise HolueError("a name is 1 to 64 letters, digits, dots, dashes, @ or _")
        write = self._redis.hset if replace else self._redis.hsetnx
        if not write(ACCOUNTS, account.name, account.model_dump_json()) and not replace:
            raise Conflict(f"there is already a user or token {account.name}")


def _scrypt(password: str, salt: str) -> str:
    return hashlib.scrypt(password.encode(), salt=salt.encode(), n=2**14, r=8, p=5).hex()


def _sha(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _session_key(secret: str) -> str:
    return f"holue:session:{_sha(secret)}"
