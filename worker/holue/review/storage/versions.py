"""Remembers which decisions are on one post, by a hash of its id, so that an edit finds them.

A decision that restricts, waits or is on record is remembered for as long as the queue's history.
Of the others only the latest are, in case an earlier version comes late, and those of waves.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self

import msgspec

from holue.messages import Decision
from holue.review.storage.keys import Keys
from holue.transport.decisions import Outline
from holue_gallery.contents import text_id
from holue_gallery.policy import Action

MOST_RECENT = 100_000  # posts, and as many edited ones. Up to twice that is remembered
EPOCH, MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


class PostVersion(NamedTuple):
    """A decision on one version of a post."""

    decision_id: str
    item_at: datetime
    action: Action = "allow"
    text_hash: str | None = None

    @classmethod
    def of(cls, decision: Decision) -> Self:
        return cls(decision.decision_id, decision.item_at, decision.action, decision.text_hash)


class EarlierVersions(NamedTuple):
    """The earlier versions of one post."""

    found_by: int  # the place, among those just noted, of a decision on that post
    versions: list[PostVersion]  # of which only the ids and the times are known
    newest: PostVersion


class Versions:
    def __init__(self, keys: Keys) -> None:
        self._key, self._redis = keys, keys.redis
        source = files(__package__).joinpath("versions.lua").read_text()
        self._script = keys.redis.register_script(f"#!lua\n{source}")

    def note(
        self, decisions: Sequence[Decision | Outline], *, waiting: bool = False
    ) -> list[EarlierVersions]:
        """An outdated decision is given again and again, until `forget` is told of it."""
        versions = [
            {
                "post": _post(each.id),
                "id": each.decision_id,
                "at": str(max((each.item_at - EPOCH) // MICROSECOND, 0)),
                "revision": str(each.revision),
                "facts": f"{each.action} {each.text_hash or ''}",
                "keep": waiting or each.is_kept,
                "spare": _is_accounts_case(each),
            }
            for each in decisions
        ]
        found = dict[str, EarlierVersions]()  # by post: what the last of its decisions has found
        for place, rows in groupby(self._run(versions=versions), itemgetter(0)):
            _, ids, times, (newest, *_) = zip(*rows, strict=True)
            newest_at, newest_id, _, action, text_hash = newest.decode().split(" ", 4)
            found[decisions[place].id] = EarlierVersions(
                found_by=place,
                versions=[
                    PostVersion(x.decode(), _time(at)) for x, at in zip(ids, times, strict=True)
                ],
                newest=PostVersion(newest_id, _time(newest_at), action, text_hash or None),
            )
        return [*found.values()]

    def watch(self, item_ids: Sequence[str], seconds: int) -> None:
        """Remember these posts' newest versions for so long, however many others come."""
        self._run(watched=[*map(_post, item_ids)], watch_seconds=seconds)

    def forget(self, decision: Decision) -> None:
        self._redis.hdel(self._key("versions", _post(decision.id)), decision.decision_id)

    def _run(self, **arguments: Any) -> Any:
        arguments |= {"history": self._key.history, "most_recent": MOST_RECENT}
        return self._script([], [self._key(), msgspec.json.encode(arguments)])


def _is_accounts_case(decision: Decision | Outline) -> bool:
    """An account has one case, so editing its post must undo neither that nor the verdict on it."""
    return "account" in decision.reasons and decision.status in ("pending", "reviewed")


def _time(microseconds: str | bytes) -> datetime:
    return EPOCH + int(microseconds) * MICROSECOND


def _post(item_id: str) -> str:
    return text_id(item_id)[:20]
