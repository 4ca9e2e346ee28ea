"""How a text is cut into passes, windows and spans, and passes are grouped into batches.

A short text is one pass, which is its window. A long one is read in short overlapping passages,
since in a longer pass attention drowns a buried message, and each window averages several.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

WHOLE = 128  # tokens: a text up to this long is one pass
PASSAGE, PASSAGE_STEP = 64, 48  # tokens
WINDOW, WINDOW_STEP = 5, 4  # passages
MAX_TOKENS = 3136  # of an item: 16 windows
MAX_CHARACTERS = 32_000
SPANS = (16, 32)  # tokens; each width slides by half of itself
CONTEXT = 0.5  # the share of its pass's vector that is taken out of a span's

LAYOUT = (
    WHOLE,
    PASSAGE,
    PASSAGE_STEP,
    WINDOW,
    WINDOW_STEP,
    MAX_TOKENS,
    MAX_CHARACTERS,
    SPANS,
    CONTEXT,
)
Range = tuple[int, int]


class Probe(NamedTuple):
    start: int  # tokens of the text
    end: int
    is_span: bool
    terms: list[tuple[int, float]]  # its vector is a weighted sum of the plan's means


class Plan(NamedTuple):
    """The means are numbered in order: each pass's own, its first token, then its spans."""

    passes: list[tuple[Range, list[Range]]]  # with their spans, counted from the pass's start
    probes: list[Probe]
    whole_passes: list[int]  # the probes that are not part of a pass
    means: int


@lru_cache(maxsize=512)
def plan(length: int) -> Plan:
    cuts = [(0, length)] if length <= WHOLE else slide(length, PASSAGE, PASSAGE_STEP)
    passes = [(cut, spans(cut[1] - cut[0])) for cut in cuts]
    *own, means = accumulate((2 + len(inner) for _, inner in passes), initial=0)
    probes = [
        Probe(cuts[first][0], cuts[end - 1][1], False, [(mean, 1.0) for mean in own[first:end]])
        for first, end in slide(len(cuts), WINDOW, WINDOW_STEP)
    ]
    whole_passes = list(range(len(probes)))
    for mean, ((start, end), inner) in zip(own, passes, strict=True):
        if len(cuts) > 1:
            whole_passes.append(len(probes))
            probes.append(Probe(start, end, True, [(mean, 1.0)]))
        for number, (a, b) in enumerate(inner, mean + 2):
            terms = [(number, 1 / (1 - CONTEXT)), (mean, -CONTEXT / (1 - CONTEXT))]
            probes.append(Probe(start + a, start + b, True, terms))
    return Plan(passes, probes, whole_passes, means)


def slide(length: int, width: int, step: int) -> list[Range]:
    """The fewest evenly spaced ranges of `width`, at most `step` apart, that cover `length`."""
    if length <= width:
        return [(0, length)]
    steps = -(-(length - width) // step)
    starts = (i * (length - width) // steps for i in range(steps + 1))
    return [(start, start + width) for start in starts]


def spans(length: int) -> list[Range]:
    """Fixed widths, not sentences: whoever hides a message also chooses its punctuation."""
    widths = [width for width in SPANS if length >= width * 3 // 2]
    return [span for width in widths for span in slide(length, width, width // 2)]


def batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Indices grouped by length, longest first, with at most `budget` padded tokens a group."""
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        if group:
            longest = lengths[group[0]]
            padding = longest - lengths[index]
            # A group worth a pass of its own also ends once padding would waste an eighth.
            wasteful = longest * len(group) >= budget // 4 and padding * 8 > longest
            if wasteful or longest * (len(group) + 1) > budget:
                yield group
                group = []
        group.append(index)
    if group:
        yield group
