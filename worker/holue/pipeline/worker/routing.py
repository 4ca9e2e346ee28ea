"""Turns decisions into output records that fit their topics."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass

from holue.messages import Decision, Item, ReviewRecord
from holue.settings import Topics
from holue.transport.contract import Headers, Output, Record
from holue.transport.decoding import Decoded
from holue_gallery.contents import text_id

MAX_KEY = 1024  # a longer one is dropped from a record that would not fit
TRACE = re.compile(
    r"traceparent|tracestate|baggage|b3|x-b3-[a-z]+|uber-trace-id|x-request-id", re.I
)
MAX_TRACE_HEADERS, MAX_TRACE_VALUE = 8, 1024


def trace_headers(headers: Headers) -> Headers:
    found = [
        each for each in headers if TRACE.fullmatch(each[0]) and len(each[1]) <= MAX_TRACE_VALUE
    ]
    return found[:MAX_TRACE_HEADERS]


@dataclass(frozen=True)
class Router:
    topics: Topics
    limit: Callable[[str], int]
    sample_rate: float
    kept: Set[str] = frozenset()  # the ids of those that the records hold from before a replay

    def route(
        self,
        batch: Sequence[Decoded],
        decisions: Sequence[Decision],
        recalled: Set[str] = frozenset(),
    ) -> list[list[Output]]:
        """Two stages, so that no consumer sees `pending` before the review record exists.

        A `recalled` decision gets a review record too, which takes its item out of the queue.
        """
        first, last, decided = [], [], iter(decisions)
        for record, item in batch:
            if isinstance(item, Item):
                decision, trace = next(decided), record.headers and trace_headers(record.headers)
                decision.text_hash = text_id("\0".join([item.id, *item.texts]))[:16]
                if decision.is_kept or decision.decision_id in self.kept:
                    decision.origin = f"{record.partition}:{record.offset}"
                for topic in self._copies(decision, recalled):
                    forms = _with_text(topic, record.key, item, decision)
                    first.append(self._first_fit(forms, trace))
                last.append(self.decision(record.key, decision, trace))
            elif item is not None:
                first.append(self.dead_letter(record, str(item)))
        return [first, last]

    def decision(self, key: bytes | None, decision: Decision, trace: Headers = ()) -> Output:
        return self._first_fit(_shorter(self.topics.decisions, key, decision), trace)

    def _copies(self, decision: Decision, recalled: Set[str]) -> Iterator[str]:
        if decision.status == "pending" or decision.decision_id in recalled:
            yield self.topics.review
        # By its id, so that a redelivered item is sampled again or not at all.
        if int(decision.decision_id[:8], 16) < self.sample_rate * 16**8:
            yield self.topics.samples

    def dead_letter(self, record: Record, cause: str) -> Output:
        value, topic = record.value or b"", self.topics.dead
        facts = {
            "cause": cause[:300],
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "timestamp": record.timestamp,
        }
        ours = [(f"holue.{name}", str(fact).encode()) for name, fact in facts.items()]
        whole = Output(topic, record.key, value, [*record.headers, *ours])
        if whole.size <= self.limit(topic):
            return whole
        marked = [*ours, ("holue.truncated_from", str(len(value)).encode())]
        bare = Output(topic, short_key(record.key), b"", marked)
        return bare._replace(value=value[: max(self.limit(topic) - bare.size, 0)])

    def _first_fit(self, forms: Iterator[Output], trace: Headers) -> Output:
        """If none fits the last is sent, and the broker's refusal stops the worker."""
        for form in forms:
            output = form._replace(headers=trace) if trace else form
            if output.size <= self.limit(output.topic):
                break
        return output


def _shorter(topic: str, key: bytes | None, message: Decision) -> Iterator[Output]:
    yield Output(topic, key, message.model_dump_json().encode())
    if message.context is not None:
        reasons = [*message.reasons, "context_dropped"]
        message = message.model_copy(update={"context": None, "reasons": reasons})
    value = message.model_dump_json().encode()
    yield Output(topic, key, value)
    yield Output(topic, short_key(key), value)


def _with_text(topic: str, key: bytes | None, item: Item, decision: Decision) -> Iterator[Output]:
    """The text is halved until it fits. Only below 4,000 characters does the context go first."""
    whole = room = sum(len(text) + 1 for text in item.texts)
    while True:
        texts = list(_within(item.texts, room))
        body = {"texts": texts} if item.pooled else {"text": "".join(texts)}
        record = ReviewRecord.model_validate({**dict(decision), **body, "truncated": room < whole})
        forms = _shorter(topic, key, record)
        yield from [next(forms)] if room > 4000 else forms
        if not room:
            return
        room //= 2


def _within(texts: list[str], room: int) -> Iterator[str]:
    for text in texts:
        if room <= 0:
            return
        yield text[:room]
        room -= len(text) + 1


def short_key(key: bytes | None) -> bytes | None:
    return key if key and len(key) <= MAX_KEY else None
