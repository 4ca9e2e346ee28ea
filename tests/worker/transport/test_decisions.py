import json
import re
from pathlib import Path

import pytest

from holue.messages import Decision
from holue.transport.contract import Record
from holue.transport.decisions import Outline, decision_of, decisions_in, outline_of
from reviews import record

ALLOW = record(1, label=None, reasons=[]).decision().model_dump(mode="json")
SHADOW = {"label": "spam", "action": "flag", "score": 1, "threshold": 0.5, "p_error": 0.1}
KEPT = [
    {"action": "flag"},
    {"status": "pending"},
    {"revision": 3, "superseded_by": "another"},
    {"origin": "0:7"},
    {"matches": [ALLOW["matches"][0] | {"shadow": SHADOW}]},
    {"revision": "3"},  # which only pydantic reads
]
PLAIN = [
    {},
    {"context": {"action": "block", "origin": "0:7", "shadow": {}}},
    {"context": float("nan"), "text_hash": "abc"},
    {"item_at": "2027-01-01T03:00:00+03:00", "a_later_field": [1], "origin": None},
]
JUNK = [
    None, b"", b"{bad", b"[1]", b"\xff\xfe", b'{"id": "\xff"}', b'{"action": "block"}',
    b'{"context": ' + b"[" * 100_000,
    ALLOW | {"action": "ban"},
    ALLOW | {"action": "flag", "revision": -1},
    ALLOW | {"action": "flag", "item_at": "2027-01-01T00:00:00"},
    ALLOW | {"action": "flag", "item_at": "0001-01-01T00:00:00+01:00"},
    ALLOW | {"action": "flag", "matches": [{}]},
]  # fmt: skip


def on_topic(value, **spelling):
    value = json.dumps(value, **spelling).encode() if isinstance(value, dict) else value
    return Record("", 0, 0, 0, b"key", value)


def assert_agree(sent):
    outline, decision = outline_of(sent), decision_of(sent)
    for name in {*Outline.__struct_fields__, "is_kept"} - {"matches"}:
        assert getattr(outline, name) == getattr(decision, name)


@pytest.mark.parametrize("spelling", [{"separators": (",", ":")}, {"indent": 1, "sort_keys": True}])
def test_an_outline_agrees_with_its_decision_however_that_is_spelled(spelling):
    for changes in KEPT + PLAIN:
        sent = on_topic(ALLOW | changes, **spelling)
        assert_agree(sent)
        assert outline_of(sent).is_kept == (changes in KEPT)


def test_an_outline_agrees_with_the_decisions_of_earlier_releases():
    dump = (Path(__file__).parents[2] / "formats/records-1.sql").read_text()
    found = re.findall(r"""'(\{"schema_version".*?\})'""", dump)
    assert found
    for value in found:
        assert_agree(on_topic(value.encode()))


def test_junk_is_passed_over():
    records = [*map(on_topic, [*JUNK, ALLOW | KEPT[0]])]
    assert [x.action for x, _ in decisions_in(records, lambda each: each.is_kept)] == ["flag"]


def test_only_the_wanted_are_parsed_whole(monkeypatch):
    parsed, parse = [], Decision.model_validate_json
    monkeypatch.setattr(Decision, "model_validate_json", lambda x: parsed.append(x) or parse(x))
    records = [on_topic(ALLOW), on_topic(ALLOW | KEPT[0]), on_topic(ALLOW)]
    assert len([*decisions_in(records, lambda each: each.is_kept)]) == len(parsed) == 1
