"""What the conditions can tell of an item, so that they are worked out once for items that agree.

If they only compare the author with a few names, all other authors are the same to them. If they
read two fields of the context, the others make no difference.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

from holue.rules.patterns import MATCHES, Pattern, compile_pattern
from holue.rules.syntax import Node
from holue.rules.values import SMALL

STRINGS = "id", "author", "text"
SHORT = int(SMALL.characters)  # a longer string is like no other, since its length decides its cost
SEARCH_TIME = 1e7  # nanoseconds, that a search of a short string for all patterns may take
_INDEXING = "_[_]", "_[?_]", "_?._"
_CHANGING_CASE = "lowerAscii", "upperAscii"


class Sought:
    """What the conditions look for in one of the strings."""

    def __init__(self) -> None:
        self.wholes, self.pieces, self.patterns = set[str](), set[str](), set[str]()

    def keys(self, values: Sequence[str]) -> Sequence[str | None]:
        """None for each value that has nothing that is sought, and otherwise the value."""
        if self.patterns and not self._any_pattern:
            return values
        odd = {value for value in values if len(value) > SHORT or not value.isprintable()}
        usual = {*values} - odd  # which CEL is given as they are
        telling = odd | (usual & self.wholes) | self._with_a_piece(usual)
        if self._any_pattern:
            search = self._any_pattern.compiled.search
            telling.update(value for value in usual if search(value.encode()))
        return [value if value in telling else None for value in values]

    def _with_a_piece(self, values: set[str]) -> set[str]:
        """In any letter case."""
        if not self.pieces:
            return set()
        folded = [value.casefold() for value in values]
        joined = "\n".join(folded)
        present = [piece for piece in self.pieces if piece in joined]
        return {
            value
            for piece in present
            for value, own in zip(values, folded, strict=True)
            if piece in own
        }

    @cached_property
    def _any_pattern(self) -> Pattern | None:
        """None if there are none, or if they cannot be made one that is quick."""
        if not self.patterns or any(r"\Q" in each or "\0" in each for each in self.patterns):
            return None
        try:
            joined = compile_pattern("|".join(f"(?:{each})" for each in sorted(self.patterns)))
            for each in self.patterns:  # a wrong one, such as `a)(b`, can be right in brackets
                compile_pattern(each)
        except ValueError:
            return None
        return joined if joined.worst_time(4 * SHORT) <= SEARCH_TIME else None


class Inputs:
    def __init__(self, trees: Iterable[Node]) -> None:
        self._whole = set[str]()  # the variables of which anything may matter
        self._fields = set[str]()  # of the context
        self._sought = defaultdict[str, Sought](Sought)
        for tree in trees:
            self._note(tree)

    def narrowed(self, contexts: Sequence[Any]) -> Sequence[Any]:
        """Without the fields that no condition reads."""
        if "context" in self._whole:
            return contexts
        fields = self._fields
        return [
            {name: value for name, value in each.items() if name in fields}
            if isinstance(each, dict)
            else each
            for each in contexts
        ]

    def keys(self, variable: str, values: Sequence[Any]) -> Sequence[Hashable]:
        """No condition tells apart two values of the variable that have the same key."""
        if variable == "context":
            return [*map(repr, values)]  # 1, 1.0 and True are equal, but not to CEL
        if variable in STRINGS and variable not in self._whole:
            return self._sought[variable].keys(values)
        return values

    def _note(self, node: Node) -> None:
        if node.kind == "variable":
            self._whole.add(node.name)
        elif not (self._note_field(node) or self._note_search(node)):
            for part in node.parts:
                self._note(part)

    def _note_field(self, node: Node) -> bool:
        """Whether it picks a named field of the context."""
        match node:
            case Node("field", field, [Node("variable", "context")]):
                self._fields.add(field)
                return True
            case Node("call", function, [Node("variable", "context"), key]) if (
                function in _INDEXING and _is_string(key)
            ):
                self._fields.add(key.name)
                return True
        return False

    def _note_search(self, node: Node) -> bool:
        """Whether it looks for something that is spelled out, in one of the strings."""
        if node.kind != "call" or len(node.parts) != 2:
            return False
        string, other = node.parts
        if node.name == "contains" and string.kind == "call" and string.name in _CHANGING_CASE:
            (string,) = string.parts
        constants = other.parts if node.name == "@in" and other.kind == "collection" else [other]
        is_input = string.kind == "variable" and string.name in STRINGS
        if not is_input or not all(map(_is_string, constants)):
            return False
        sought = self._sought[string.name]
        if node.name in ("_==_", "_!=_", "@in"):
            sought.wholes.update(each.name for each in constants)
        elif node.name == "contains":
            sought.pieces.add(other.name.casefold())
        elif node.name == MATCHES:
            sought.patterns.add(other.name)
        else:
            return False
        return True


def _is_string(node: Node) -> bool:
    """The tree does not tell an empty string from a number."""
    return node.kind == "constant" and bool(node.name)
