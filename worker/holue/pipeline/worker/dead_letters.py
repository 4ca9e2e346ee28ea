"""Stops a flood of dead letters, and sends them round again once their cause is mended."""

import time
from collections import Counter, deque
from collections.abc import Iterable

from holue.settings import Settings
from holue.text.json_values import Unreadable
from holue.transport.contract import Output, Record, Transport
from holue.transport.decoding import ITEM_AT, decode
from holue_gallery.errors import HolueError

RECENT, LEAST = 1000, 100  # records looked at, and dead ones that make a flood
QUIET_SECONDS = 3


class Flood:
    def __init__(self, share: float) -> None:
        self._share, self._recent = share, deque[bool](maxlen=RECENT)

    def check(self, dead: Iterable[bool], cause: object) -> None:
        """Before a batch is published."""
        self._recent.extend(dead)
        count = sum(self._recent)
        if count >= LEAST and count > self._share * len(self._recent):
            raise HolueError(
                f"{count} of the last {len(self._recent)} records cannot be read ({cause}), so the "
                "worker stops and leaves the rest in the topic. Mend the sender, or the settings "
                "value_format and text_field; --max-dead-share 1 goes on regardless"
            )


def replay(transport: Transport, settings: Settings) -> Counter[str]:
    """Those that can now be read go to the items topic. The rest go to the end of the dead one."""
    counts, started = Counter(replayed=0, kept=0), time.time() * 1000
    topics, finished, heard = settings.topics, set[int](), time.monotonic()
    while time.monotonic() - heard < QUIET_SECONDS or not transport.joined:
        polled = transport.poll(256, 0.25)
        finished |= {record.partition for record in polled if record.timestamp > started}
        due = [r for r in polled if r.partition not in finished or r.timestamp <= started]
        if due:
            outputs = [_again(record, settings) for record in due]
            if transport.publish([outputs], due):
                counts.update(
                    "kept" if each.topic == topics.dead else "replayed" for each in outputs
                )
        if due or not transport.joined:
            heard = time.monotonic()
    return counts


def _again(letter: Record, settings: Settings) -> Output:
    facts, value = dict(letter.headers), letter.value or b""
    if "holue.truncated_from" in facts or isinstance(decode(letter, settings), Unreadable):
        return Output(settings.topics.dead, letter.key, value, letter.headers)
    headers = [header for header in letter.headers if not header[0].startswith("holue.")]
    # With its first time, or it would outrank a later edit of the same post.
    sent = facts.get(ITEM_AT) or facts.get("holue.timestamp", b"")
    return Output(settings.topics.items, letter.key, value, [*headers, (ITEM_AT, sent)])
