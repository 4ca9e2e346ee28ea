from dataclasses import replace

import pytest

import costly
from galleries import item
from holue.rules import conditions
from holue.rules.definitions import Definitions
from holue.rules.ruleset import RuleSet
from holue.text.posts import read_post
from holue_gallery.errors import HolueError


def definitions(*whens):
    rules = [{"name": f"r{n}", "when": x, "at_least": "block"} for n, x in enumerate(whens)]
    return Definitions(rules=rules)


def acting(rules, text, context=None):
    """By name, the rules that hold, with None, and those that fail, with the cause."""
    sent = replace(item(text), context=context)
    return {rule.name: cause for rule, cause in rules.explain(sent, read_post(sent, "none"))}


@pytest.mark.parametrize("when", costly.REFUSED, ids=lambda when: when[:40])
def test_a_costly_condition_is_refused(when):
    with pytest.raises(HolueError, match=costly.REFUSED[when]):
        RuleSet.proposed(definitions(when), [])


def test_many_conditions_are_refused_for_what_they_cost_together():
    when = "links.exists(link, text.upperAscii().contains(link))"
    RuleSet.proposed(definitions(when), [])
    with pytest.raises(HolueError, match="the rules together"):
        RuleSet.proposed(definitions(*[when] * 50), [])


@pytest.mark.parametrize("when", costly.ACCEPTED, ids=lambda when: when[:40])
def test_an_accepted_condition_is_worked_out_on_a_long_post(when):
    text = "a b " * 7000 + " ".join(f"https://site.example/{n}" for n in range(50))
    rules = RuleSet.proposed(definitions(when), [])
    assert acting(rules, text, {"hosts": ["shop.example"], "pattern": "z+"}) == {}


def test_a_stored_costly_rule_works_where_it_can_and_fails_where_it_cannot():
    rules = RuleSet(definitions('text.replace("", text).size() > 0', 'text.contains("ok")'), 1)
    assert acting(rules, "ok") == {"r0": None, "r1": None}
    assert acting(rules, "ok " * 10_000) == {"r0": conditions.TOO_COSTLY, "r1": None}


def test_a_pattern_from_the_context_is_bounded_too():
    rules = RuleSet.proposed(definitions("text.matches(context)"), [])
    assert acting(rules, "ab" * 300_000, "b$") == {"r0": None}
    assert conditions.TOO_COSTLY in acting(rules, "ab" * 300_000, "a[ab]{900}c")["r0"]
    assert "invalid regular expression" in acting(rules, "ab", "(")["r0"]


def test_no_condition_begins_once_an_item_has_had_its_time(monkeypatch):
    rules = RuleSet(definitions(*['text.upperAscii().contains("AB")'] * 100), 1)
    assert set(acting(rules, "ab" * 300_000).values()) == {None}
    monkeypatch.setattr(conditions, "ITEM_TIME", -1)
    assert set(acting(rules, "ab" * 300_000).values()) == {conditions.TOO_COSTLY}


@pytest.mark.parametrize(
    "when",
    [
        'text == "it matches (all)" && matches(text, "^it") // matches("',
        "text == 'it matches (all)' && text . matches ('''all''')",
        r'r"\d" != "\"" && text.endsWith("matches (all)") && text.matches("(?i)ALL")',
        'context.matches == 1 && ["x", "al+"].exists(matches, text.matches(matches))',
    ],
)
def test_only_calls_of_matches_are_replaced(when):
    rules = RuleSet.proposed(definitions(when), [])
    assert acting(rules, "it matches (all)", {"matches": 1}) == {"r0": None}


def test_a_large_pattern_that_an_earlier_release_took_goes_on_working():
    rules = RuleSet(definitions(r'text.matches(r"\pL{120,}")'), 1)
    assert (acting(rules, "hello there"), acting(rules, "é" * 130)) == ({}, {"r0": None})
