"""What was decided, and how long the queue was, for the console's charts."""

from collections.abc import Sequence

from holue.messages import Decision
from holue.stream.buckets import Buckets
from holue_gallery.report import margin_bin


class Traffic(Buckets):
    def count(self, decisions: Sequence[Decision]) -> None:
        matches = [match for each in decisions for match in each.matches]
        names = [f"action:{each.action}" for each in decisions]
        names += ["pending" for each in decisions if each.status == "pending"]
        names += [f"class:{match.gallery}/{match.label}" for match in matches if match.label]
        names += [f"margin:{m.gallery}/{margin_bin(m.score - m.threshold)}" for m in matches]
        with self._lock:
            self._unshared.update(names)

    def share(self) -> None:
        self._share("minute", "hour")

    def note_queue(self, depth: int, age: int) -> None:
        self._share("minute", "hour", depth=depth, age=age)
