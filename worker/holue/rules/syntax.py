"""The syntax tree of a compiled condition.

The CEL library gives it only as a serialised `cel.expr.CheckedExpr`, and ships no classes for that.
The numbers here are those of the fields in CEL's `syntax.proto` and `checked.proto`.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from cel_expr_python import cel
from google.protobuf.any_pb2 import Any as Packed
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet


class Node(NamedTuple):
    """A loop is what the macros `exists`, `all`, `exists_one`, `map` and `filter` become.

    Its parts are the list, the first value of its accumulator, a step, and the result.
    """

    kind: Literal["constant", "variable", "field", "call", "collection", "loop"]
    name: str = ""  # of the variable, the function or a loop's entry; or a constant's text
    parts: tuple["Node", ...] = ()  # a method's object is its first argument
    accumulator: str = ""

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()


def tree_of(compiled: cel.Expression) -> Node:
    checked = _fields(Packed.FromString(compiled.serialize()).value)
    return _node(checked[4][0])


def _node(expression: bytes) -> Node:
    kinds = _fields(expression)
    (kind,) = kinds.keys() - {2}  # which is its id
    own = _fields(kinds[kind][0])
    match kind:
        case 3:
            return Node("constant", _text(own[6] + own[7]))
        case 4:
            return Node("variable", _text(own[1]))
        case 5:
            return Node("field", _text(own[2]), _nodes(own[1]))
        case 6:
            return Node("call", _text(own[2]), _nodes(own[1] + own[3]))
        case 7:
            return Node("collection", parts=_nodes(own[1]))
        case 8:
            entries = map(_fields, own[2])
            keys_and_values = [each for entry in entries for each in entry[3] + entry[4]]
            return Node("collection", parts=_nodes(keys_and_values))
        case _:
            parts = _nodes(own[2] + own[4] + own[6] + own[7])
            return Node("loop", _text(own[1]), parts, accumulator=_text(own[3]))


def _nodes(expressions: list[bytes]) -> tuple[Node, ...]:
    return tuple(map(_node, expressions))


def _text(values: list[bytes]) -> str:
    return b"".join(values).decode(errors="replace")


def _fields(message: bytes) -> dict[int, list[Any]]:
    found = defaultdict(list)
    for field in UnknownFieldSet(Empty.FromString(message)):
        found[field.field_number].append(field.data)
    return found
