"""Turns review records, samples and appeals into entries of the queue."""

from collections.abc import Sequence
from typing import NamedTuple

from holue.messages import UNTRUSTED, Decision, ReviewRecord
from holue.review.erased import text_ids, were_erased
from holue.review.families import find_families
from holue.review.queue import Arrival, Content, Kind, Queue
from holue.stream.transport import Headers
from holue_gallery.policy import SEVERITY

TOP = 3  # ageing periods: the head start of a sure block


class Delivery(NamedTuple):
    record: ReviewRecord
    key: bytes | None = None
    trace: Headers = ()


def head_start(decision: Decision) -> float:
    """In ageing periods. An item that has waited three goes before any new one."""
    actions = [decision.action, *(match.action for match in decision.matches)]
    doubt = 0.5 if UNTRUSTED.intersection(decision.reasons) else decision.p_error
    return max(SEVERITY[action] for action in actions) + doubt


def arrivals(queue: Queue, kind: Kind, deliveries: Sequence[Delivery]) -> list[Arrival]:
    """An erased item arrives without its text, and expires at once."""
    records, now = [each.record for each in deliveries], queue.clock()
    erased = were_erased(queue.redis, records)
    alone = [
        record.text if kind == "review" and not (gone or record.truncated) else None
        for record, gone in zip(records, erased, strict=True)
    ]
    found = []
    for (record, key, trace), gone, family in zip(
        deliveries, erased, find_families(queue, alone), strict=True
    ):
        since = now if kind == "appeal" else min(record.decided_at.timestamp(), now)
        # Samples go first, or the doubtful ones would be the likelier to get a verdict.
        lead = head_start(record) if kind == "review" else TOP
        content = Content(id=record.id, texts=record.all_texts, truncated=record.truncated)
        found.append(
            Arrival(
                kind,
                record.decision(),
                None if gone else content,
                [] if gone else [text_ids(text)[0] for text in content.texts],
                since - lead * queue.settings.ageing_minutes * 60,
                since,
                key,
                trace,
                family,
            )
        )
    return found
