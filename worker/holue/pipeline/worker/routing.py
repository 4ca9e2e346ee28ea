"""Turns decisions into output records that fit their topics."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any

import msgspec

from holue.messages import Decision, Item
from holue.pipeline.deciding import Decisions
from holue.pipeline.writing import as_json
from holue.settings import Topics
from holue.transport.contract import Headers, Output, Record
from holue_gallery.contents import text_id

MAX_KEY = 1024  # a longer one is dropped from a record that would not fit
TRACE = re.compile(
    r"traceparent|tracestate|baggage|b3|x-b3-[a-z]+|uber-trace-id|x-request-id", re.I
)
MAX_TRACE_HEADERS, MAX_TRACE_VALUE = 8, 1024
KEEPS_CONTEXT = 4000  # characters of text: while a copy has more, they give way to its context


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
        self, records: Sequence[Record], decisions: Decisions, recalled: Set[str] = frozenset()
    ) -> tuple[list[Output], list[Output]]:
        """The copies with texts, and the decisions on these records.

        The copies are stored first, so that no consumer sees `pending` before the review record
        exists. A `recalled` decision gets one too, which takes its item out of the queue.
        """
        items = decisions.items
        origins = [
            f"{record.partition}:{record.offset}" if kept or item.decision_id in self.kept else None
            for record, item, kept in zip(records, items, decisions.is_kept.tolist(), strict=True)
        ]
        hashes = [text_id("\0".join([item.id, *item.texts]))[:16] for item in items]
        values = as_json(decisions, origins, hashes)
        topic, limit = self.topics.decisions, self.limit(self.topics.decisions)
        # By its id, so that a redelivered item is sampled again or not at all.
        sampled_below = self.sample_rate * 16**8

        copies, outputs = [], []
        rows = zip(records, items, values, decisions.pending.tolist(), strict=True)
        for record, item, value, pending in rows:
            trace = record.headers and trace_headers(record.headers)
            output = Output(topic, record.key, value, trace)
            outputs.append(output if output.size <= limit else self._first_fit(_shorter(output)))
            if pending or item.decision_id in recalled:
                copies.append(self._first_fit(_with_text(self.topics.review, output, item)))
            if int(item.decision_id[:8], 16) < sampled_below:
                copies.append(self._first_fit(_with_text(self.topics.samples, output, item)))
        return copies, outputs

    def revision(self, key: bytes | None, decision: Decision, trace: Headers = ()) -> Output:
        value = decision.model_dump_json().encode()
        return self._first_fit(_shorter(Output(self.topics.decisions, key, value, trace)))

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
        return Output(topic, bare.key, value[: max(self.limit(topic) - bare.size, 0)], marked)

    def _first_fit(self, forms: Iterator[Output]) -> Output:
        """If none fits the last is sent, and the broker's refusal stops the worker."""
        for output in forms:
            if output.size <= self.limit(output.topic):
                break
        return output


def _shorter(whole: Output) -> Iterator[Output]:
    """A decision as it is, then without its context, and then without a long key too."""
    yield whole
    message = msgspec.json.decode(whole.value)
    if message["context"] is not None:
        message |= {"context": None, "reasons": [*message["reasons"], "context_dropped"]}
    value = msgspec.json.encode(message)
    yield Output(whole.topic, whole.key, value, whole.headers)
    yield Output(whole.topic, short_key(whole.key), value, whole.headers)


def _with_text(topic: str, decision: Output, item: Item) -> Iterator[Output]:
    """Ever shorter review records. The text is halved each time."""
    whole = room = sum(len(text) + 1 for text in item.texts)
    while True:
        texts = list(_within(item.texts, room))
        body: dict[str, Any] = {"texts": texts} if item.pooled else {"text": "".join(texts)}
        added = msgspec.json.encode(body | {"truncated": room < whole})
        value = decision.value[:-1] + b"," + added[1:]  # the fields of both objects
        record = Output(topic, decision.key, value, decision.headers)
        yield from [record] if room > KEEPS_CONTEXT else _shorter(record)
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
