"""Compiles the rules' conditions, which are in CEL, and works them out for a batch."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from cel_expr_python import cel
from cel_expr_python.ext import ext_optional, ext_strings
from more_itertools import constrained_batches

from holue.messages import MAX_ID
from holue.rules.costs import MAX_NESTING, MAX_STEPS, Cost, Size, estimate
from holue.rules.definitions import Rule
from holue.rules.inputs import Inputs
from holue.rules.patterns import MATCHES, MAX_TOTAL_SIZE, compile_pattern, with_compiled_patterns
from holue.rules.syntax import Node, tree_of
from holue.rules.values import ItemSize, for_cel, size_of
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
LONG_POST = ItemSize(text=Size(MAX_CHARACTERS), links=Size(4000, 50), context=Size(2000, 50))

# The number of each rule that holds, and of each that cannot be worked out, with the cause.
Outcome = tuple[tuple[int, str | None], ...]
_Keys = tuple[Hashable, ...]  # of one item, in the order of the variables that are read
_Known = dict[Hashable, Outcome]  # by keys


class _Condition(NamedTuple):
    number: int
    rule: Rule
    compiled: cel.Expression
    tree: Node

    @property
    def variables(self) -> frozenset[str]:
        return frozenset(node.name for node in self.tree.walk() if node.kind == "variable")

    @property
    def patterns(self) -> list[str]:
        """Those that it spells out."""
        calls = (node for node in self.tree.walk() if node.kind == "call" and node.name == MATCHES)
        return [call.parts[1].name for call in calls if call.parts[1].kind == "constant"]

    def cost(self, size: ItemSize) -> Cost:
        sizes = {"id": Size(MAX_ID), "author": Size(MAX_ID), **size._asdict()}
        return estimate(self.tree, sizes)[1]


class _Group(NamedTuple):
    """Conditions that read the same variables."""

    conditions: Sequence[_Condition]
    either: cel.Expression
    own_keys: Callable[[_Keys], Hashable]  # it picks those of the variables from an item's


class Conditions:
    """Raises HolueError for a condition that is wrong. Only `check` refuses costly ones."""

    def __init__(self, rules: Sequence[Rule], lists: Collection[str]) -> None:
        self._env = cel.NewEnv(
            variables=VARIABLES | {f"lists.{name}": cel.Type.BOOL for name in lists},
            extensions=[ext_strings.ExtStrings(), ext_optional.ExtOptional()],
            functions=[_matches_function()],
        )
        self._all = [self._condition(number, rule) for number, rule in enumerate(rules)]
        read = {name for each in self._all for name in each.variables}
        self.lists = [name for name in lists if f"lists.{name}" in read]  # that are read
        self._read = [*(name for name in VARIABLES if name in read), "lists"]
        self._inputs = Inputs(each.tree for each in self._all)
        self._groups = self._grouped()
        self._times = lru_cache(maxsize=256)(self._worst_times)

    def check(self) -> None:
        """Raises HolueError for a wrong pattern, and unless a long post leaves time for all."""
        self._check_patterns()
        for condition in self._all:
            problem = _too_costly(condition.cost(LONG_POST))
            if problem:
                raise HolueError(f"the condition of the rule {condition.rule.name} {problem}")
        total, times = self._times(LONG_POST)
        if total > REFUSED_TOTAL:
            costliest = max(times, key=times.__getitem__)
            raise HolueError(
                f"the rules together could take {total / 1e9:.1f} s for one long post; "
                f"the costliest is {costliest}"
            )

    def outcomes(self, columns: Mapping[str, Sequence[Any]]) -> list[Outcome]:
        """For each item. There is a column for each variable, and `lists` has the names found.

        A condition is worked out once for all the items that it cannot tell apart.
        """
        columns = {name: columns[name] for name in self._read}
        if "context" in columns:
            columns["context"] = self._inputs.narrowed(columns["context"])
        keys_by_row = zip(*(self._inputs.keys(*each) for each in columns.items()), strict=True)
        known = _Known()
        known_by_group = [_Known() for _ in self._groups]
        outcomes = []
        for row, keys in enumerate(keys_by_row):
            outcome = known.get(keys)
            if outcome is None:
                outcome = self._outcome(self._variables(columns, row), keys, known_by_group)
                _remember(known, keys, outcome)
            outcomes.append(outcome)
        return outcomes

    def _variables(self, columns: Mapping[str, Sequence[Any]], row: int) -> dict[str, Any]:
        variables = {name: for_cel(column[row]) for name, column in columns.items()}
        found = variables.pop("lists")
        for name in self.lists:
            variables[f"lists.{name}"] = name in found
        return variables

    def _outcome(
        self, variables: dict[str, Any], keys: _Keys, known_by_group: list[_Known]
    ) -> Outcome:
        _deadline.set(time.thread_time_ns() + ITEM_TIME)
        total, times = self._times(size_of(variables))
        if total > CONDITION_TIME:
            values = [self._alone(each, times[each.rule.name], variables) for each in self._all]
            return _unless_false(self._all, values)
        activation = self._env.Activation(variables)
        outcome: Outcome = ()
        for group, known in zip(self._groups, known_by_group, strict=True):
            own_keys = group.own_keys(keys)
            own = known.get(own_keys)
            if own is None:
                own = _together(group, activation)
                _remember(known, own_keys, own)
            outcome += own
        return tuple(sorted(outcome))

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
            size += pattern.size
            if size > MAX_TOTAL_SIZE:
                raise HolueError(
                    f"the rules' regular expressions are too many or too large, from the rule "
                    f"{name} on; put words in a list of phrases"
                )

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

    def _condition(self, number: int, rule: Rule) -> _Condition:
        self._compile(rule.when, rule)  # as it was typed, which an error should quote
        compiled = self._compile(with_compiled_patterns(rule.when), rule)
        if compiled.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise HolueError(f"the condition of the rule {rule.name} is neither true nor false")
        return _Condition(number, rule, compiled, tree_of(compiled))

    def _grouped(self) -> list[_Group]:
        alike = defaultdict[tuple[int, ...], list[_Condition]](list)
        for condition in self._all:
            read = {name.partition(".")[0] for name in condition.variables}
            places = tuple(place for place, name in enumerate(self._read) if name in read)
            alike[places or (0,)].append(condition)  # any key will do for one that reads nothing
        return [
            _Group(some, self._either(some), itemgetter(*places))
            for places, every in alike.items()
            for some in constrained_batches(every, MAX_JOINED, AT_ONCE, lambda x: len(x.rule.when))
        ]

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


def _together(group: _Group, activation: cel.Activation) -> Outcome:
    if len(group.conditions) > 1 and _value(group.either, activation) is False:
        return ()
    values = [_value(each.compiled, activation) for each in group.conditions]
    return _unless_false(group.conditions, values)


def _unless_false(conditions: Sequence[_Condition], values: Sequence[bool | str]) -> Outcome:
    return tuple(
        (condition.number, value if isinstance(value, str) else None)
        for condition, value in zip(conditions, values, strict=True)
        if value is not False
    )


def _remember(known: _Known, keys: Hashable, outcome: Outcome) -> None:
    """That one item ran out of time says nothing of the next."""
    if not outcome or not any(TOO_COSTLY in cause for _, cause in outcome if cause):
        known[keys] = outcome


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
    time_left = _time_left()
    if time_left < 0:
        raise ValueError(TOO_COSTLY)
    pattern, encoded = compile_pattern(source), text.encode()
    if pattern.worst_time(len(encoded)) > time_left:
        raise ValueError(TOO_COSTLY)
    return pattern.compiled.search(encoded) is not None


def _time_left() -> float:
    return _deadline.get() - time.thread_time_ns()


def _value(expression: cel.Expression, activation: cel.Activation) -> bool | str:
    """Or else why there is none."""
    try:
        found = expression.eval(activation)
        value = found.value()
    except (RuntimeError, ValueError, TypeError) as error:
        return str(error)
    if isinstance(value, bool):
        return value
    return str(value) if found.type() == cel.Type.ERROR else "it is neither true nor false"
