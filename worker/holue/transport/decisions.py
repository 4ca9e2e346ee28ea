"""Reads the decisions topic, most of which is plain allows that no consumer needs whole.

A record that is not a decision is passed over.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from pydantic import ValidationError

from holue.messages import Decision
from holue.transport.contract import Record
from holue_gallery.policy import Action

Keyed = tuple[Decision, bytes | None]  # with its key on the topics
_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class _Present(msgspec.Struct, gc=False):
    """An object of which only its presence is read."""


class _MatchOutline(msgspec.Struct, gc=False):
    shadow: _Present | None = None


class Outline(msgspec.Struct, kw_only=True, gc=False):
    """The fields of a `Decision` that consumers filter by. The others are skipped unread."""

    decision_id: str
    revision: Annotated[int, msgspec.Meta(ge=0, lt=2**52)] = 0
    decided_at: _Time
    id: str
    item_at: _Time
    status: Literal["final", "pending", "reviewed", "expired"]
    action: Action
    reasons: list[str]
    matches: list[_MatchOutline]
    origin: str | None = None
    text_hash: str | None = None
    superseded_by: str | None = None

    is_kept: ClassVar[Any] = Decision.is_kept  # the same property: it reads only these fields


_decode_outline = msgspec.json.Decoder(Outline).decode


def decision_of(record: Record) -> Decision | None:
    try:
        return Decision.model_validate_json(record.value or b"")
    except (ValidationError, OverflowError):  # the second is of a time that UTC cannot express
        return None


def outline_of(record: Record) -> Outline | None:
    """Whatever has a `decision_of` has an outline, though msgspec is stricter than pydantic."""
    try:
        return _decode_outline(record.value or b"")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        decision = decision_of(record)
        return msgspec.convert(decision, Outline, from_attributes=True) if decision else None


def outlines_in(records: Iterable[Record]) -> list[tuple[Outline, Record]]:
    outlined = ((outline_of(record), record) for record in records)
    return [(outline, record) for outline, record in outlined if outline]


def whole_decisions(records: Iterable[Record]) -> Iterator[Keyed]:
    for record in records:
        if decision := decision_of(record):
            yield decision, record.key


def decisions_in(records: Iterable[Record], wanted: Callable[[Outline], bool]) -> Iterator[Keyed]:
    """Only those that are wanted are parsed whole."""
    return whole_decisions(record for outline, record in outlines_in(records) if wanted(outline))
