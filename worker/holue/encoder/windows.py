"""How a text is cut into passes, windows and spans, and passes are grouped into batches.

A short text is one pass, which is its window. A long one is read in short overlapping passages,
since in a longer pass attention drowns a buried message, and each window averages several.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from holue.text.limits import MAX_CHARACTERS
from holue_gallery.native import native

WHOLE = 128  # tokens: a text up to this long is one pass
PASSAGE, PASSAGE_STEP = 64, 48  # tokens
WINDOW, WINDOW_STEP = 5, 4  # passages
MAX_TOKENS = 3136  # of an item: 16 windows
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


class Cutting(NamedTuple):
    """What a backbone's reading may change."""

    whole: int = WHOLE
    spans: tuple[int, ...] = SPANS
    first_token: bool = False  # it stands for its pass, in place of the mean


class Passes(NamedTuple):
    """Columns, with a row for each forward pass. Places count a text's tokens."""

    text: np.ndarray
    start: np.ndarray
    end: np.ndarray


class PlannedProbes(NamedTuple):
    """Columns, with a row for each probe: a text's windows, then each passage and its spans."""

    text: np.ndarray
    start: np.ndarray
    end: np.ndarray
    is_span: np.ndarray  # a passage counts as one
    of_passes: np.ndarray  # it is made of whole passes
    first_source: np.ndarray


class Plan(NamedTuple):
    passes: Passes
    # A row for each mean that the backbone is to give: its pass, its first token and its end, with
    # the markers counted. They are each pass's own, that of its first token, then its spans'.
    ranges: np.ndarray
    probes: PlannedProbes
    sources: np.ndarray  # each probe's means in turn: its vector is their weighted sum
    weights: np.ndarray


def plan(lengths: np.ndarray, cutting: Cutting, before: int, after: int) -> Plan:
    """For texts of so many tokens. Each pass has so many markers before and after its text."""
    total = int(lengths.sum())
    most_passes = len(lengths) + total // PASSAGE_STEP
    # Passages overlap, and together they are less than twice as long as their text.
    most_means = 2 * most_passes + sum(2 * total // (width // 2) for width in cutting.spans)

    passes = np.empty((most_passes, len(Passes._fields)), np.int64)
    pass_starts = np.zeros(len(lengths) + 1, np.int64)
    _cut_passes(lengths, cutting.whole, passes, pass_starts)
    passes = passes[: pass_starts[-1]]

    ranges = np.empty((most_means, 3), np.int64)
    range_starts = np.zeros(len(passes) + 1, np.int64)
    widths = np.array(cutting.spans, np.int64)
    _cut_ranges(passes, widths, before, after, cutting.first_token, ranges, range_starts)
    ranges = ranges[: range_starts[-1]]

    probes = np.empty((len(ranges), len(PlannedProbes._fields)), np.int64)
    sources = np.empty(2 * len(ranges), np.int64)
    weights = np.empty(len(sources), np.float32)
    cuts = passes, pass_starts, ranges, range_starts, before
    count, terms = _list_probes(*cuts, probes, sources, weights)
    planned = PlannedProbes(*probes[:count].T)
    return Plan(Passes(*passes.T), ranges, planned, sources[:terms], weights[:terms])


@native
def _how_many(length: int, width: int, step: int) -> int:
    """The fewest evenly spaced ranges of `width`, at most `step` apart, that cover `length`."""
    return 1 + (max(length - width, 0) + step - 1) // step


@native
def _slid(length: int, width: int, count: int, number: int) -> Range:
    """One of those ranges."""
    if count == 1:
        return 0, length
    start = number * (length - width) // (count - 1)
    return start, start + width


@native
def _cut_passes(lengths: np.ndarray, whole: int, passes: np.ndarray, starts: np.ndarray) -> None:
    for text in range(len(lengths)):
        length = lengths[text]
        count = 1 if length <= whole else _how_many(length, PASSAGE, PASSAGE_STEP)
        for number in range(count):
            start, end = _slid(length, PASSAGE, count, number)
            _put(passes, starts[text] + number, (text, start, end))
        starts[text + 1] = starts[text] + count


@native
def _cut_ranges(
    passes: np.ndarray,
    widths: np.ndarray,
    before: int,
    after: int,
    first_token: bool,
    ranges: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Spans have fixed widths, since whoever hides a message also chooses its punctuation."""
    for row in range(len(passes)):
        length = passes[row, 2] - passes[row, 1]
        _put(ranges, starts[row], (row, 0, 1 if first_token else before + length + after))
        _put(ranges, starts[row] + 1, (row, 0, 1))
        mean = starts[row] + 2
        for width in widths:
            count = _how_many(length, width, width // 2) if length >= width * 3 // 2 else 0
            for number in range(count):
                start, end = _slid(length, width, count, number)
                _put(ranges, mean + number, (row, before + start, before + end))
            mean += count
        starts[row + 1] = mean


@native
def _list_probes(
    passes: np.ndarray,
    pass_starts: np.ndarray,
    ranges: np.ndarray,
    range_starts: np.ndarray,
    before: int,
    probes: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
) -> tuple[int, int]:
    """Gives the numbers of probes and of sources."""
    probe = term = 0
    for text in range(len(pass_starts) - 1):
        first = pass_starts[text]
        count = pass_starts[text + 1] - first
        windows = _how_many(count, WINDOW, WINDOW_STEP)
        for number in range(windows):
            low, high = _slid(count, WINDOW, windows, number)
            start, end = passes[first + low, 1], passes[first + high - 1, 2]
            _put(probes, probe, (text, start, end, 0, 1, term))
            probe += 1
            for row in range(first + low, first + high):
                sources[term], weights[term] = range_starts[row], 1.0
                term += 1
        for row in range(first, first + count):
            own, offset = range_starts[row], passes[row, 1] - before
            if count > 1:
                _put(probes, probe, (text, passes[row, 1], passes[row, 2], 1, 1, term))
                sources[term], weights[term] = own, 1.0
                probe, term = probe + 1, term + 1
            for span in range(own + 2, range_starts[row + 1]):
                start, end = offset + ranges[span, 1], offset + ranges[span, 2]
                _put(probes, probe, (text, start, end, 1, 0, term))
                sources[term], weights[term] = span, 1 / (1 - CONTEXT)
                sources[term + 1], weights[term + 1] = own, -CONTEXT / (1 - CONTEXT)
                probe, term = probe + 1, term + 2
    return probe, term


@native
def _put(table: np.ndarray, row: int, values: tuple[int, ...]) -> None:
    """numba takes far longer to compile `table[row] = values`."""
    for column in range(len(values)):
        table[row, column] = values[column]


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
