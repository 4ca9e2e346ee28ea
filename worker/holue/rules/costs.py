"""The most that a condition can cost on an item of some size, worked out from its syntax.

The CEL library cannot be interrupted, so this must be known beforehand. Costs are nanoseconds, and
are rounded up so far that a condition also takes less than a byte of memory for every two of them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from holue.rules.patterns import MATCHES
from holue.rules.syntax import Node

MAX_STEPS = 10_000  # of all of a condition's loops, after which the library gives up
MAX_NESTING = 3  # of loops
OPERATION, CALLBACK = 100, 20_000
READ, WRITE = 2, 8  # a character
NEW_ENTRY, COPIED_ENTRY = 200, 40  # of a list

# These functions give one of their arguments, or a piece of it, without reading or copying it.
PICKING = {
    "_?_:_", "_[_]", "_[?_]", "_?._", "dyn", "or", "orValue", "value", "hasValue", "first", "last",
    "optional.of", "optional.ofNonZeroValue", "_&&_", "_||_", "!_",
}  # fmt: skip
COMPARING = {"_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "startsWith", "endsWith"}
SEARCHING = {"contains", "indexOf", "lastIndexOf"}
READING = {"size", "@in", "int", "uint", "double", "bool", "type", "charAt"}


class Size(NamedTuple):
    """The most that a value holds, at all of its depths together."""

    characters: float
    entries: float = 0


class Cost(NamedTuple):
    time: float = 0
    steps: float = 0


NOTHING, SCALAR = Size(0), Size(24)
Sizes = Mapping[str, Size]  # by variable


def estimate(node: Node, sizes: Sizes, nesting: int = 0) -> tuple[Size, Cost]:
    """The size of its value, and its cost."""
    if node.kind == "constant":
        return Size(len(node.name)) if node.name else SCALAR, Cost()
    if node.kind == "variable":
        return sizes.get(node.name, SCALAR), Cost()
    if node.kind == "loop":
        return _loop(node, sizes, nesting)
    parts = [estimate(part, sizes, nesting) for part in node.parts]
    size, time = _operation(node, [size for size, _ in parts])
    return size, _total([Cost(OPERATION + time), *(cost for _, cost in parts)])


def _loop(loop: Node, sizes: Sizes, nesting: int) -> tuple[Size, Cost]:
    """At the worst, one entry holds all that the list does, and the others hold nothing."""
    if nesting == MAX_NESTING:
        return NOTHING, Cost(math.inf)
    listed, start, step, result = loop.parts
    whole, listing = estimate(listed, sizes, nesting)
    first, starting = estimate(start, sizes, nesting)

    def one_step(entry: Size) -> tuple[Size, Cost]:
        return estimate(step, {**sizes, loop.name: entry, loop.accumulator: NOTHING}, nesting + 1)

    (large, large_cost), (small, small_cost) = one_step(whole), one_step(NOTHING)
    steps = max(min(whole.entries, MAX_STEPS), 1)
    others = Size(steps * small.characters, steps * small.entries)
    gathered, copying = _joined([first, large, others]), 0.0
    if start.kind == "collection":  # `map` and `filter` copy their list at every step
        gathered = gathered._replace(entries=max(gathered.entries, steps))
        copying = steps * steps * COPIED_ENTRY
    stepping = Cost(steps * small_cost.time + copying, whole.entries + steps * small_cost.steps)
    size, ending = estimate(result, {**sizes, loop.accumulator: gathered}, nesting)
    return size, _total([listing, starting, large_cost, stepping, ending])


def _operation(node: Node, arguments: Sequence[Size]) -> tuple[Size, float]:
    """The size of its value, and its own time."""
    joined = _joined(arguments)
    if node.kind == "collection":
        return joined._replace(entries=joined.entries + len(arguments)), len(arguments) * NEW_ENTRY
    if node.kind == "field" or node.name in PICKING:
        return _largest(arguments), 0
    if node.name in COMPARING:
        return SCALAR, min(map(_reading, arguments))
    if node.name in SEARCHING:
        return SCALAR, _searching(*arguments[:2])
    if node.name in READING:
        return SCALAR, _reading(joined)
    if node.name == MATCHES:  # the pattern's own work is bounded where it is done
        return SCALAR, CALLBACK + joined.characters * WRITE
    built = _built(node.name, arguments)
    time = built.characters * WRITE + built.entries * NEW_ENTRY
    if node.name in ("split", "replace"):
        time += _searching(*arguments[:2]) + arguments[0].characters * 3 * WRITE
    return built, time


def _built(function: str, arguments: Sequence[Size]) -> Size:
    """Most functions give no more than they are given."""
    match function, arguments:
        case "split", [text, *_]:
            return Size(text.characters, text.characters + 1)
        case "replace", [text, _, new, *_]:
            return Size(text.characters + (text.characters + 1) * new.characters)
        case "join", [listed, separator]:
            return Size(listed.characters + listed.entries * separator.characters)
        case "format", [form, values]:  # %.999f is over a thousand digits
            return Size(form.characters * 200 + values.characters + values.entries * 2)
        case "strings.quote", [text]:
            return Size(2 * text.characters + 2)
    return _joined(arguments)


def _reading(size: Size) -> float:
    return size.characters * READ + size.entries * COPIED_ENTRY


def _searching(text: Size, sought: Size) -> float:
    return text.characters * (READ + sought.characters / 8)


def _joined(sizes: Sequence[Size]) -> Size:
    return Size(sum(each.characters for each in sizes), sum(each.entries for each in sizes))


def _largest(sizes: Sequence[Size]) -> Size:
    return Size(max(each.characters for each in sizes), max(each.entries for each in sizes))


def _total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))
