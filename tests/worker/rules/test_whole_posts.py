"""Rules see all of every post, whatever scoring makes of it."""

from dataclasses import replace

import pytest

from galleries import HARMLESS, item
from holue.pipeline import scorer as scoring
from holue.rules.definitions import Definitions
from holue.rules.ruleset import RuleSet
from holue.rules.store import RuleStore
from holue.settings import Settings
from holue.text import markup, skimming
from holue.text.posts import read_post

CONDITIONS = {
    "site": "lists.sites",
    "phrase": "lists.phrases",
    "text": 'text.contains("free voucher")',
    "link": 'links.exists(link, link.endsWith("/win"))',
}
RULES = Definitions(
    lists={
        "sites": {"kind": "domains", "entries": ["prize.example"]},
        "phrases": {"kind": "phrases", "entries": ["free voucher"]},
    },
    rules=[{"name": name, "when": when, "at_least": "block"} for name, when in CONDITIONS.items()],
)
SPAM = {
    "none": "a ｆｒｅｅ vouuuucher at https://prize.example/win",
    "html": 'a fr<b>ee</b> voucher <a href="https://pri&#122;e.example/win">here</a>',
    "markdown": "a **free** voucher [here](https://prize.example/win)",
    "bbcode": "a fr[b]ee[/b] voucher [url=https://prize.example/win]here[/url]",
}


def acting(sent, kind):
    return [rule.name for rule in RuleSet(RULES, 1).apply(sent, read_post(sent, kind))]


@pytest.mark.parametrize("kind", SPAM)
@pytest.mark.parametrize(
    "before",
    [" " * 32_000 + "\n\n", "word " * 20_000, "<b></b>" * 330, "[b][/b]" * 5000],
    ids=["spaces", "words", "tags", "codes"],
)
def test_nothing_in_front_hides_a_post_from_the_rules(kind, before):
    assert acting(item(before + SPAM[kind]), kind) == [*CONDITIONS]


@pytest.mark.parametrize("kind", SPAM)
def test_a_post_is_seen_whole_wherever_its_pieces_end(kind):
    rules, found = RuleSet(RULES, 1), set()
    for shift in range(len(SPAM[kind]) + 2):
        sent = item("x" * (skimming.PIECE - shift) + f" {SPAM[kind]} " + " " * 32_000)
        found.add(tuple(rule.name for rule in rules.apply(sent, read_post(sent, kind))))
    assert found == {tuple(CONDITIONS)}


def test_tags_within_a_name_a_late_field_and_a_late_text_hide_nothing():
    assert acting(item("pri" + "<b></b>" * 10_000 + "ze.example"), "html") == ["site"]
    assert acting(item([*["hello"] * 100, "prize.example"]), "none") == ["site"]
    fields = ("title", 0, 40_000), ("body", 40_002, 40_015)
    sent = replace(item("<!--".ljust(40_000) + "\n\nprize.example"), fields=fields)
    assert acting(sent, "html") == ["site"]


def test_the_text_has_a_footers_number_and_stock_words():
    when = 'text.contains("07700 900123") && text.contains("unsubscribe")'
    rules = RuleSet(Definitions(rules=[{"name": "footer", "when": when, "review": True}]), 1)
    sent = item("Hello\n-- \n07700 900123\nTo unsubscribe, reply to this email.")
    assert rules.apply(sent, read_post(sent, "none"))


@pytest.mark.parametrize("broken", ["the backbone", "the parser"])
def test_rules_act_on_a_post_that_breaks_scoring(abuse, store, monkeypatch, broken):
    RuleStore(store.redis).publish(RULES)
    scorer = scoring.Scorer(Settings(markup="html"), store)

    def breaking(function):
        def broken(given):
            if "boom" in str(given):
                raise IndexError
            return function(given)

        return broken

    if broken == "the backbone":
        monkeypatch.setattr(scorer.encoder, "prepare", breaking(scorer.encoder.prepare))
    else:
        monkeypatch.setitem(markup._AS_HTML, "html", breaking(str))
        monkeypatch.setattr(skimming, "render_unformatted", breaking(skimming.render_unformatted))
    texts = "<p>boom prize.example", "<p>boom", HARMLESS
    assert [(x.action, x.status, x.reasons) for x in scorer.decide(map(item, texts))] == [
        ("block", "final", ["scoring_failed"]),
        ("flag", "pending", ["scoring_failed"]),
        ("allow", "final", []),
    ]
