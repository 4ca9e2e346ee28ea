"""How a text is cut into windows and spans, and windows are grouped into batches."""

from collections.abc import Iterator, Sequence

WINDOW = 256  # tokens in a forward pass, the backbone's own markers included
MAX_WINDOWS = 16
MAX_CHARACTERS = 32_000
SPANS = (16, 32)  # tokens; each width slides by half of itself

LAYOUT = (WINDOW, MAX_WINDOWS, MAX_CHARACTERS, SPANS)


def slide(length: int, width: int, step: int) -> list[tuple[int, int]]:
    """The fewest evenly spaced ranges of `width`, at most `step` apart, that cover `length`."""
    if length <= width:
        return [(0, length)]
    steps = -(-(length - width) // step)
    starts = (i * (length - width) // steps for i in range(steps + 1))
    return [(start, start + width) for start in starts]


def readable(width: int) -> int:
    """How many tokens the windows of one item can cover."""
    return width + (MAX_WINDOWS - 1) * _step(width)


def windows(length: int, width: int) -> list[tuple[int, int]]:
    return slide(length, width, _step(width))


def spans(length: int) -> list[tuple[int, int]]:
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


def _step(width: int) -> int:
    return width * 3 // 4
