"""Compiles the rules' conditions, which are in CEL, and works them out for an item."""

import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

from cel_expr_python import cel
from cel_expr_python.ext import ext_optional, ext_strings
from more_itertools import constrained_batches

from holue.messages import MAX_ID
from holue.rules.costs import MAX_NESTING, MAX_STEPS, Cost, Size, estimate
from holue.rules.definitions import Rule
from holue.rules.patterns import MATCHES, MAX_TOTAL_SIZE, compile_pattern, with_compiled_patterns
from holue.rules.syntax import Node, tree_of
from holue.text.limits import MAX_CHARACTERS
from holue_gallery.errors import HolueError

# A call costs as much as twenty conditions, so one call first asks whether all of these are false.
AT_ONCE = 40
MAX_JOINED = 25_000  # characters, well under what CEL takes
VARIABLES = {
    "id": cel.Type.STRING,
    "author": cel.Type.STRING,
    "text": cel.Type.STRING,
    "links": cel.Type.List(cel.Type.STRING),
    "context": cel.Type.DYN,
}
# Nanoseconds of CPU time. On any item, no condition begins after the first, or may take the second.
ITEM_TIME, CONDITION_TIME = 1e9, 4e8
# A condition is refused if it may take the first on a long post, and so are all if they may
# together take the second.
REFUSED_TIME, REFUSED_TOTAL = 1e8, 5e8
TOO_COSTLY = "it would take too long on an item of this size"

_deadline = ContextVar[float]("deadline")  # of the item that this thread is working on


class ItemSize(NamedTuple):
    text: Size
    links: Size
    context: Size

    def rounded_up(self) -> "ItemSize":
        """So that costs are worked out for few sizes."""
        return ItemSize(*map(_rounded_up, self))


SMALL = Size(1024, 16)  # as most texts, links and contexts are
LONG_POST = ItemSize(text=Size(MAX_CHARACTERS), links=Size(4000, 50), context=Size(2000, 50))


class _Condition(NamedTuple):
    rule: Rule
    compiled: cel.Expression
    tree: Node

    @property
    def patterns(self) -> list[str]:
        """Those that it spells out."""
        calls = (node for node in self.tree.walk() if node.kind == "call" and node.name == MATCHES)
        return [call.parts[1].name for call in calls if call.parts[1].kind == "constant"]

    def cost(self, size: ItemSize) -> Cost:
        sizes = {"id": Size(MAX_ID), "author": Size(MAX_ID), **size._asdict()}
        return estimate(self.tree, sizes)[1]


class Conditions:
    """Raises HolueError for a condition that is wrong. Only `check` refuses costly ones."""

    def __init__(self, rules: Sequence[Rule], lists: Collection[str]) -> None:
        self._env = cel.NewEnv(
            variables=VARIABLES | {f"lists.{name}": cel.Type.BOOL for name in lists},
            extensions=[ext_strings.ExtStrings(), ext_optional.ExtOptional()],
            functions=[_matches_function()],
        )
        self._all = [self._condition(rule) for rule in rules]
        groups = constrained_batches(self._all, MAX_JOINED, AT_ONCE, lambda x: len(x.rule.when))
        self._groups = [(self._either(group), group) for group in groups]
        self._times = lru_cache(maxsize=256)(self._worst_times)

    @property
    def variables(self) -> set[str]:
        """Those that some condition reads."""
        nodes = (node for each in self._all for node in each.tree.walk())
        return {node.name for node in nodes if node.kind == "variable"}

    def check(self) -> None:
        """Raises HolueError for a wrong pattern, and unless a long post leaves time for all."""
        self._check_patterns()
        for condition in self._all:
            if problem := _too_costly(condition.cost(LONG_POST)):
                raise HolueError(f"the condition of the rule {condition.rule.name} {problem}")
        total, times = self._times(LONG_POST)
        if total > REFUSED_TOTAL:
            costliest = max(times, key=times.__getitem__)
            raise HolueError(
                f"the rules together could take {total / 1e9:.1f} s for one long post; "
                f"the costliest is {costliest}"
            )

    def unless_false(
        self, variables: Mapping[str, Any], size: ItemSize
    ) -> list[tuple[Rule, str | None]]:
        """Each rule that holds, and each that cannot be worked out, with the cause."""
        _deadline.set(time.thread_time_ns() + ITEM_TIME)
        total, times = self._times(size.rounded_up())
        if total <= CONDITION_TIME:
            values = self._together(variables)
        else:
            values = [(x.rule, self._alone(x, times[x.rule.name], variables)) for x in self._all]
        found = [(rule, value) for rule, value in values if value is not False]
        return [(rule, value if isinstance(value, str) else None) for rule, value in found]

    def _check_patterns(self) -> None:
        patterns, size = {source: x.rule.name for x in self._all for source in x.patterns}, 0
        for source, name in patterns.items():
            try:
                pattern = compile_pattern(source)
            except ValueError as error:
                raise HolueError(f"the condition of the rule {name} is wrong: {error}") from error
            if pattern.worst_time(MAX_CHARACTERS) > REFUSED_TIME:
                raise HolueError(
                    f"a regular expression of the rule {name} is too costly; "
                    "give its repeats smaller counts"
                )
            if (size := size + pattern.size) > MAX_TOTAL_SIZE:
                raise HolueError(
                    f"the rules' regular expressions are too many or too large, from the rule "
                    f"{name} on; put words in a list of phrases"
                )

    def _together(self, variables: Mapping[str, Any]) -> list[tuple[Rule, bool | str]]:
        """It leaves out the groups in which all are false."""
        activation, values = self._env.Activation(variables), []
        for either, group in self._groups:
            if _value(either, activation) is not False:
                values += [(each.rule, _value(each.compiled, activation)) for each in group]
        return values

    def _alone(
        self, condition: _Condition, worst_time: float, variables: Mapping[str, Any]
    ) -> bool | str:
        """With an activation of its own, since one frees no memory while it lasts."""
        if worst_time > CONDITION_TIME or _time_left() < 0:
            return TOO_COSTLY
        return _value(condition.compiled, self._env.Activation(variables))

    def _worst_times(self, size: ItemSize) -> tuple[float, dict[str, float]]:
        """Of all together, and by rule."""
        times = {each.rule.name: each.cost(size).time for each in self._all}
        return sum(times.values()), times

    def _condition(self, rule: Rule) -> _Condition:
        self._compile(rule.when, rule)  # as it was typed, which an error should quote
        compiled = self._compile(with_compiled_patterns(rule.when), rule)
        if compiled.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise HolueError(f"the condition of the rule {rule.name} is neither true nor false")
        return _Condition(rule, compiled, tree_of(compiled))

    def _either(self, group: Sequence[_Condition]) -> cel.Expression:
        joined = " || ".join(f"({each.rule.when}\n)" for each in group)
        return self._compile(with_compiled_patterns(joined), group[0].rule)

    def _compile(self, condition: str, rule: Rule) -> cel.Expression:
        try:
            return self._env.compile(condition)
        except RuntimeError as error:
            cause = re.sub(
                r"\[?INVALID_ARGUMENT[:\]] ?|ERROR: <input>:| \(in container ''\)", "", str(error)
            )
            raise HolueError(f"the condition of the rule {rule.name} is wrong: {cause}") from error


def _too_costly(cost: Cost) -> str | None:
    """Why a condition with that cost on a long post is refused, as the rest of a sentence."""
    if cost.steps > MAX_STEPS:
        return (
            f"could loop over {MAX_STEPS:,} times for one long post; to look for words, use "
            "text.matches or a list of phrases, and not a loop over the pieces of the text"
        )
    if cost.time > REFUSED_TIME:
        return (
            "is too costly for a long post; it must not build or search the text over and over, "
            f"or nest over {MAX_NESTING} loops"
        )
    return None


def _matches_function() -> cel.FunctionDecl:
    """As a method and as a function, like CEL's own."""
    strings = [cel.Type.STRING, cel.Type.STRING]
    overloads = [
        cel.Overload(f"{MATCHES}_{is_method}", cel.Type.BOOL, strings, is_method, _matches)
        for is_method in (True, False)
    ]
    return cel.FunctionDecl(MATCHES, overloads)


def _matches(text: str, source: str) -> bool:
    if (time_left := _time_left()) < 0:
        raise ValueError(TOO_COSTLY)
    pattern, encoded = compile_pattern(source), text.encode()
    if pattern.worst_time(len(encoded)) > time_left:
        raise ValueError(TOO_COSTLY)
    return pattern.compiled.search(encoded) is not None


def _time_left() -> float:
    return _deadline.get() - time.thread_time_ns()


def _rounded_up(size: Size) -> Size:
    """To powers of two."""
    if size.characters <= SMALL.characters and size.entries <= SMALL.entries:
        return SMALL
    return Size(1 << int(size.characters).bit_length(), 1 << int(size.entries).bit_length())


def _value(expression: cel.Expression, activation: cel.Activation) -> bool | str:
    """Or else why there is none."""
    try:
        if isinstance(value := (found := expression.eval(activation)).value(), bool):
            return value
    except (RuntimeError, ValueError, TypeError) as error:
        return str(error)
    return str(value) if found.type() == cel.Type.ERROR else "it is neither true nor false"
