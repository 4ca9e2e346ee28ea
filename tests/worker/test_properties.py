"""What must hold for any input. The examples are drawn from a fixed seed."""

import json
from dataclasses import replace
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from holue.messages import Item
from holue.pipeline.worker.routing import Router
from holue.settings import Settings
from holue.text.json_values import Unreadable
from holue.text.normalise import locate, normalise
from holue.transport.contract import Record
from holue.transport.decoding import decode
from reviews import as_columns, record

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
SETTINGS = Settings()
strings = st.text(st.characters(exclude_categories=[]), max_size=40)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | strings,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
    max_leaves=6,
)
objects = st.fixed_dictionaries(
    {}, optional=dict.fromkeys(["text", "texts", "id", "context"], strings | values)
)
headers = st.lists(
    st.tuples(st.sampled_from(["traceparent", "holue.item_at", "x"]), st.binary(max_size=30))
)


@seeded
@given(
    st.binary(max_size=60) | objects.map(lambda each: json.dumps(each).encode()),
    st.integers(-1, 2**63),
    headers,
)
def test_any_record_is_an_item_that_can_be_written_or_has_a_cause(value, timestamp, sent):
    found = decode(Record("items", 0, 0, timestamp, None, value, sent), SETTINGS)
    if isinstance(found, Unreadable):
        assert str(found).encode()
    else:
        written = record(1, "x").model_copy(
            update={"context": found.context, "texts": found.texts, "item_at": found.at}
        )
        assert json.loads(written.model_dump_json())["texts"] == found.texts


@seeded
@given(strings)
def test_normalising_gives_clean_words(text):
    plain = normalise(text)
    assert plain.encode().decode() == " ".join(plain.split())


@seeded
@given(st.lists(st.from_regex(r"[a-z]{2,6}", fullmatch=True), min_size=1, max_size=6), st.data())
def test_normalised_words_are_traced_back_to_their_disguises(words, data):
    disguises = st.sampled_from([str, "\u200b".join, "{}\u00ad".format])
    gaps = st.sampled_from([" ", "  ", "\n", " \u200b "])
    text, places = "", []
    for word in words:
        start = len(text := text + data.draw(gaps))
        places.append((start, len(text := text + data.draw(disguises)(word))))
    first = data.draw(st.integers(0, len(words) - 1))
    last = data.draw(st.integers(first, len(words) - 1))
    start, end = len(" ".join([*words[:first], ""])), len(" ".join(words[: last + 1]))
    assert normalise(text) == " ".join(words)
    assert locate(text, start, end) == (places[first][0], places[last][1])


@seeded
@given(st.from_regex(r"[a-z]{2,8}( [a-z]{2,8}){1,4}", fullmatch=True), st.data())
def test_invisible_characters_and_wide_letters_hide_nothing(text, data):
    def disguised(char):
        forms = [char, f"{char}\u200b", f"\u00ad{char}", f"{char}\u2060", chr(ord(char) + 0xFEE0)]
        return char if char == " " else data.draw(st.sampled_from(forms))

    assert normalise("".join(map(disguised, text))) == text


@seeded
@given(
    st.integers(4000, 20_000),
    st.integers(0, 30_000),
    st.integers(0, 30_000),
    st.integers(0, 9000),
    headers,
    st.booleans(),
)
def test_every_output_fits_and_a_pending_item_is_on_the_review_topic_first(
    limit, text, context, key, sent, pending
):
    decision = record(1, context="c" * context, reasons=["uncertain"] * pending).decision()
    item = Item(
        decision.decision_id, "1", datetime.now(UTC), ["é" * text], context=decision.context
    )
    source = Record("items", 0, 0, 0, b"k" * key, b"v" * text, sent)
    router = Router(SETTINGS.topics, lambda _: limit, 0)
    first, (last,) = router.route([source], replace(as_columns([decision]), items=[item]))
    first.append(router.dead_letter(source, "why"))
    assert [each.topic for each in first] == ["holue.review"] * pending + ["holue.dead"]
    assert max(each.size for each in [*first, last]) <= limit
    assert json.loads(last.value)["action"] == decision.action and b"\xc3\xa9" not in last.value
    if pending:
        copy = json.loads(first[0].value)
        assert item.texts[0].startswith(copy["text"]) and copy["truncated"] >= (
            len(copy["text"]) < text
        )
