"""A batch's rows do not mix, and what is written from its columns is the documented message."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from galleries import DELIVERY, HARMLESS, INSULT, SCAM, examples, filler, item
from holue.messages import Decision
from holue.pipeline.matches import Matches
from holue.pipeline.reasons import Reason, names_of
from holue.pipeline.scorer import Scorer
from holue.pipeline.writing import as_json, as_objects, match_objects
from holue.settings import Settings
from holue_gallery.contents import Row

CORRECTED = "Somebody promised to double my bitcoin in a week, so I reported the wallet"
TEXTS = [
    HARMLESS,
    f"> {SCAM}\n\nIs this real, or should I report it?",
    "",
    SCAM,
    f"# {INSULT}\n\n{HARMLESS}\n\n-- \n{DELIVERY}",
    CORRECTED,
    "Mañana vamos a la playa con los niños, si no llueve por la tarde",
    f"{filler(900)} {SCAM}. {filler(900, 1)}",
    [INSULT, HARMLESS],
    DELIVERY,
    f"{HARMLESS} <!-- {SCAM} -->",
]
CONTEXT = {"room": "café \u2028", "n": [2**70, 0.1, None, True]}


@pytest.fixture
def scored(abuse, admin, store):
    abuse.add(examples("delivery_scam"), shadow=True)
    abuse.edit(lambda old: old.correct([Row(CORRECTED)]), force=True)
    admin.standard("other")
    items = [replace(item(text), context=CONTEXT, author="a") for text in TEXTS]
    items[3] = replace(items[3], galleries=("other",))
    scorer = Scorer(Settings(markup="markdown", precision="float"), store)
    (whole,) = scorer.score(items)
    return scorer, whole.decisions


def leaves(value):
    if isinstance(value, dict):
        return [leaf for name in value for leaf in (name, *leaves(value[name]))]
    return [leaf for each in value for leaf in leaves(each)] if isinstance(value, list) else [value]


def test_a_post_is_decided_in_a_batch_as_it_is_alone(scored):
    scorer, decisions = scored
    together = as_objects(decisions)
    for each, sent in zip(together, decisions.items, strict=True):
        (alone,) = scorer.decide([sent])
        expected, found = (leaves(x.model_dump(exclude={"decided_at"})) for x in (alone, each))
        assert found == [pytest.approx(x, 1e-3, 1e-4) if type(x) is float else x for x in expected]

    matches = [match for each in together for match in each.matches]
    assert any(match.span for match in matches) and any(match.shadow for match in matches)
    reasons = {reason for each in together for reason in each.reasons}
    assert {"empty", "corrected", "buried", "unsupported_language"} <= reasons
    assert [match.gallery for match in together[3].matches] == ["other"]


def test_the_columns_are_written_as_the_messages_own_model_writes_them(scored):
    _, decisions = scored
    for written, is_kept in zip(as_json(decisions), decisions.is_kept, strict=True):
        read = Decision.model_validate_json(written)
        assert leaves(json.loads(written)) == leaves(json.loads(read.model_dump_json()))
        assert (read.context, read.is_kept) == (CONTEXT, is_kept)
    for matches in decisions.matches:
        assert match_objects(Matches.of(match_objects(matches))) == match_objects(matches)


def test_a_worker_has_a_bit_for_each_documented_reason_but_the_review_services():
    page = (Path(__file__).parents[3] / "docs/messages.md").read_text()
    rows = re.findall(r"^\| (`.*?) \|", page.split("## Reasons")[1].split("###")[0], re.M)
    documented = {*re.findall(r"\w+", " ".join(rows))}
    assert {*names_of(~Reason(0))} == documented - {"reviewed", "superseded", "erased"}
