"""An item on its way into the queue, in it, and as it is changed."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from holue.messages import UNTRUSTED, Decision, ReviewRecord
from holue.transport.contract import Headers
from holue_gallery.policy import SEVERITY

ReviewKind = Literal["review", "audit", "appeal"]  # `audit` is a spot check
AT_ONCE = 32  # items that a job holds in memory: each may have a megabyte of context
TOP = 3  # ageing periods: the head start of a sure block


class Delivery(NamedTuple):
    record: ReviewRecord
    key: bytes | None = None
    trace: Headers = ()
    note: str | None = None  # of an appeal
    decided_by: str | None = None  # whose verdict it is, which the queue may have forgotten

    @property
    def content(self) -> "QueuedContent":
        record = self.record
        return QueuedContent(
            id=record.id,
            author=record.author,
            texts=record.all_texts,
            truncated=record.truncated,
            note=self.note,
        )


class QueuedContent(BaseModel):
    """What users wrote. It is stored apart, and expires."""

    id: str
    author: str | None = None
    texts: list[str]
    truncated: bool = False
    note: str | None = None


class QueuedItem(NamedTuple):
    id: str
    status: Literal["pending", "reviewed", "expired", "dropped", "superseded"]
    kind: ReviewKind
    revision: int  # the last published
    spot_check: bool  # a random sample, so it says something of error rates
    by: str | None
    barred: list[str]  # the moderators whose verdicts on it were appealed
    unseen_by: str | None  # who held it when it was appealed, and has not looked since
    deadline: float
    renewed_at: datetime | None  # when its post was last sent again unchanged
    decision: Decision | None  # as it was when it was queued, but with that time as its `item_at`
    content: QueuedContent | None

    @property
    def record(self) -> ReviewRecord | None:
        """The decision with its texts, while the queue has both."""
        if not (self.decision and self.content):
            return None
        texts, truncated = self.content.texts, self.content.truncated
        return ReviewRecord(**dict(self.decision), texts=texts, truncated=truncated)

    @property
    def whole(self) -> bool:
        """Whether a person is asked about every gallery."""
        return self.kind != "review" or self.spot_check


class QueueChange(NamedTuple):
    """A change to one item, which holds only if the item is still as it was read."""

    item: QueuedItem
    event: str | None = None  # for the log
    decision: Decision | None = None  # to be published
    lessons: Mapping[str, Mapping[str, Any]] = {}  # by gallery; one with no `label` is an undo
    measured: Mapping[str, Any] | None = None  # by gallery, of a spot check


class Ending(NamedTuple):
    """The revision that supersedes a decision. It holds only if no other has come meanwhile."""

    decision: Decision
    last_revision: int
    key: bytes | None  # on the topics


def head_start(decision: Decision, kind: ReviewKind) -> float:
    """In ageing periods. An item that has waited three goes before any new one but an appeal."""
    if kind == "appeal":
        return TOP + 1  # someone is waiting for the answer, which is not so for a spot check
    if kind == "audit":
        return TOP  # or the doubtful samples would be the likelier to get a verdict
    actions = [decision.action, *(match.action for match in decision.matches)]
    doubt = 0.5 if UNTRUSTED.intersection(decision.reasons) else decision.p_error
    return max(SEVERITY[action] for action in actions) + doubt
