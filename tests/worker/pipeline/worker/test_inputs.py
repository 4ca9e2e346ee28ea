"""Odd records, through a real worker on each transport."""

import json
import math

import pytest

from galleries import HARMLESS, INSULT, SCAM, filler
from servers import until

pytestmark = pytest.mark.usefixtures("abuse")


def numbers(value):
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [number for each in inner for number in numbers(each)]
    return [value] if isinstance(value, float) else []


def test_unreadable_records_become_dead_letters_and_harm_no_other(stream):
    bad = {
        b"{bad": "not JSON",
        b"[1]": "not a JSON object",
        b'{"text": 7}': "`text` is not a string",
        b'{"body": "hi"}': "no field `text`",
        b'{"texts": ["a", 1]}': "`texts` is not a list of strings",
        b'{"text": "caf\xe9"}': "not UTF-8",
        b"[" * 100_000: "nested too deeply",
    }
    stream.send({"id": "before", "text": SCAM}, *bad, {"id": "after", "text": HARMLESS}, key=b"k")
    with stream.worker():
        decisions = stream.decisions(2)
    assert (decisions["before"]["action"], decisions["after"]["action"]) == ("block", "allow")
    letters = stream.read("dead")
    assert [letter.value for letter in letters] == list(bad)
    for letter in letters:
        assert bad[letter.value] in letter.headers["holue.cause"].decode()
        assert (letter.key, letter.headers["holue.topic"]) == (
            b"k",
            f"{stream.prefix}.items".encode(),
        )
    assert stream.acknowledged() == stream.sent


def test_blank_texts_are_final_and_finite(stream):
    stream.send_texts(["", "  \n ", "\u200b"])
    stream.send({"id": "none", "texts": []})
    with stream.worker(track_waves=True):
        decisions = stream.decisions(4).values()
    for decision in decisions:
        assert (decision["status"], decision["action"]) == ("final", "allow")
        assert (decision["reasons"], decision["matches"][0]["label"]) == (["empty"], None)
        assert len(numbers(decision)) > 6 and all(map(math.isfinite, numbers(decision)))
    assert stream.acknowledged() == 4


def test_a_batch_with_nothing_usable_advances(stream):
    stream.send(b"{bad", b"nor this")
    with stream.worker():
        stream.expect("dead", 2)
    assert (stream.acknowledged(), stream.read("decisions")) == (2, [])


def test_odd_but_readable_records_are_decided(stream):
    stream.send(
        rb'{"id": "surrogate", "text": "ok\ud800bad", "context": {"a\udc00": NaN}}',
        b"\0\0\0\0\x07" + json.dumps({"id": "registry", "text": SCAM}).encode(),
        b'{"id": "deep", "text": "hi", "context": ' + b"[" * 400 + b"]" * 400 + b"}",
        {"id": 17, "text": INSULT, "context": {"room": "help"}},
        key=b"\xff\x00\xfe",
    )
    with stream.worker(sample_rate=1):
        decisions = stream.decisions(4)
    assert {message.key for message in stream.read("decisions")} == {b"\xff\x00\xfe"}
    assert decisions["surrogate"]["context"] == {"a\ufffd": None}
    assert decisions["registry"]["action"] == "block"
    assert "context_dropped" in decisions["deep"]["reasons"]
    assert (decisions["17"]["action"], decisions["17"]["context"]) == ("flag", {"room": "help"})
    assert stream.read("samples")[0].json["text"] == "ok\ufffdbad"
    assert all("text" not in decision for decision in decisions.values())


def test_a_huge_text_is_scored_up_to_the_cap_and_reviewed(stream):
    huge = f"{SCAM} {filler(900_000)}"
    stream.send_texts([HARMLESS, huge, SCAM])
    with stream.worker():
        short, long, scam = (stream.decisions(3)[id_] for id_ in "012")
    assert (short["action"], scam["action"], scam["status"]) == ("allow", "block", "final")
    assert (long["status"], long["action"]) == ("pending", "flag")
    assert "too_long" in long["reasons"]
    assert long["matches"][0]["candidates"][0]["label"] == "crypto_scam"
    assert [record.json["text"] for record in stream.read("review")] == [huge]


def test_many_long_texts_in_one_poll_are_cut_into_bounded_batches(stream):
    def measured(scorer):
        def score(items, *how, score=scorer.score):
            sizes.append(sum(len(item.texts[0]) for item in items))
            return score(items, *how)

        scorer.score = score
        return scorer

    sizes = []
    # Long in characters, which is what a batch is cut by, and quick to encode.
    stream.send_texts([f"post {n}{' ' * 8000}end" for n in range(500)])
    with stream.worker(measured, batch_size=500, batch_wait_ms=1000, batch_characters=64_000):
        assert len(stream.decisions(500)) == 500
    assert 64_000 <= max(sizes) < 64_000 + 8100


def test_outputs_over_the_size_limit_are_shortened_and_marked(stream):
    size = stream.limit - 200
    text = {"id": "text", "text": "a " * (size // 2 - 20)}
    context = {"id": "context", "text": HARMLESS, "context": "c" * (size - 100)}
    stream.send(text, context, b"{" * size, {"id": "next", "text": HARMLESS})
    with stream.worker():
        decisions = stream.decisions(3)
        until(lambda: stream.acknowledged() == 4)
    (review,), (letter,) = stream.read("review"), stream.read("dead")
    assert review.json["truncated"] and text["text"].startswith(review.json["text"])
    assert len(review.json["text"]) > size // 3
    assert int(letter.headers["holue.truncated_from"]) == size > len(letter.value) > size - 1000
    assert decisions["context"]["reasons"] == ["context_dropped"]
    assert decisions["next"]["status"] == "final"


def test_text_and_id_can_come_from_other_fields(stream):
    stream.send({"post": {"body": SCAM, "key": "p1"}})
    with stream.worker(text_field="post.body", id_field="post.key"):
        assert stream.decisions(1)["p1"]["action"] == "block"


def test_the_whole_value_can_be_the_text(stream):
    stream.send(SCAM.encode())
    with stream.worker(value_format="text"):
        ((id_, decision),) = stream.decisions(1).items()
    assert id_.startswith(f"{stream.prefix}.items:") and decision["action"] == "block"
