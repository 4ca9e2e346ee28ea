"""What was decided, and how long the queue was, for the console's charts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING

from holue.encoder.languages import LANGUAGES
from holue.pipeline.reasons import Reason, has
from holue.pipeline.worker.buckets import Bucket, Buckets
from holue_gallery.policy import SEVERITY
from holue_gallery.report import margin_bins

if TYPE_CHECKING:  # it needs torch, and every command imports this module
    from holue.pipeline.deciding import Decisions

FOREIGN_SHARE, FOREIGN_POSTS = 0.05, 20  # from which another backbone is advised


class Traffic(Buckets):
    def count(self, decisions: Decisions) -> None:
        counts = Counter(pending=int(decisions.pending.sum()))

        def add(prefix: str, names: Iterable[object]) -> None:
            counts.update({f"{prefix}{name}": count for name, count in Counter(names).items()})

        add("action:", map(list(SEVERITY).__getitem__, decisions.severity.tolist()))
        unread = has(decisions.reasons, Reason.UNSUPPORTED_LANGUAGE)
        add("unread:", filter(None, compress(decisions.languages, unread.tolist())))
        unkept = ~decisions.is_kept
        for matches, asked in zip(decisions.matches, decisions.asked, strict=True):
            in_a_class = matches.labelled & asked
            add(f"class:{matches.gallery}/", matches.label[in_a_class])
            add(f"unkept:{matches.gallery}/", matches.label[in_a_class & unkept])
            margins = (matches.score - matches.threshold)[asked]
            add(f"margin:{matches.gallery}/", margin_bins(margins).tolist())
        with self._lock:
            self._unshared += counts

    def share(self) -> None:
        self._share("minute", "hour")

    def note_queue(self, depth: int, age: int) -> None:
        self._share("minute", "hour", depth=depth, age=age)


def language_advice(buckets: Sequence[Bucket], period: str) -> str | None:
    """Says to switch, if enough of that traffic went unread that the multilingual model reads."""
    counts = sum(map(Counter, buckets), Counter[str]())
    volume = sum(count for name, count in counts.items() if name.startswith("action:"))
    gained = Counter({code: counts[f"unread:{code}"] for code in LANGUAGES["multilingual"]})
    del gained["en"]  # which went unread for its odd letters
    if gained.total() < max(FOREIGN_POSTS, FOREIGN_SHARE * volume):
        return None
    commonest = ", ".join(code for code, count in gained.most_common(3) if count)
    return (
        f"In the last {period}, {gained.total() / volume:.0%} of posts were in languages that the "
        f'backbone could not read, above all {commonest}. The setting `backbone = "multilingual"` '
        "reads them."
    )


def with_revisions(
    counted: Sequence[Bucket], recorded: Sequence[Mapping[str, int]]
) -> list[Bucket]:
    """Workers count first decisions. The records know what became of all but the allowed ones."""
    buckets, allowed = [], []
    for first, latest in zip(counted, recorded, strict=True):
        volume = sum(count for name, count in first.items() if name.startswith("action:"))
        allowed.append(volume - latest.get("action:flag", 0) - latest.get("action:block", 0))
        kept = {
            k: v for k, v in first.items() if not k.startswith(("action:", "class:", "pending"))
        }
        unkept = {
            k.replace("unkept", "class", 1): v for k, v in first.items() if k.startswith("unkept:")
        }
        buckets.append(kept | dict(Counter(latest) + Counter(unkept)))
    # A record may fall in another step than the one that counted it, as after a replay.
    for step in (step for step, count in enumerate(allowed) if count < 0):
        for other in sorted(range(len(allowed)), key=lambda each: abs(each - step)):
            taken = min(-allowed[step], max(allowed[other], 0))
            allowed[step], allowed[other] = allowed[step] + taken, allowed[other] - taken
    return [x | {"action:allow": max(n, 0)} for x, n in zip(buckets, allowed, strict=True)]
