import json
from dataclasses import replace

import pytest

from galleries import HARMLESS, INSULT, SCAM, item
from holue.messages import ReviewRecord
from holue.pipeline.scorer import Scorer
from holue.rules.store import VERSIONS
from holue.settings import Settings
from holue_gallery.errors import HolueError
from reviews import Office

RULES = """
[lists.sites]
kind = "domains"
file = "sites.csv"
column = "domain"

[[rules]]
name = "staff"
when = 'author == "ash"'
exempt = true

[[rules]]
name = "banned site"
when = "lists.sites"
at_least = "block"

[[rules]]
name = "trusted"
when = 'context.?level.orValue(0) >= 3'
at_most = "flag"

[[rules]]
name = "new account with a link"
when = 'size(links) > 0 && context.days < 1  // fails where there is no such field'
at_least = "flag"
review = true
"""


@pytest.fixture
def apply(holue, write):
    write("sites.csv", ["Blocked in May", "Domain;Why", "prize.example;scam", ";"])
    return lambda rules=RULES, status=0: holue(
        "rules", "apply", write("rules.toml", [rules]), status=status
    )


@pytest.fixture
def decide(abuse, store):
    scorer = Scorer(Settings(), store)

    def decide(text, **fields):
        return scorer.decide([replace(item(text), **fields)])[0]

    decide.scorer = scorer
    return decide


def gist(decision):
    return decision.action, decision.status, [rule.name for rule in decision.rules]


def test_each_effect_acts_on_a_running_scorer_and_is_named(apply, decide):
    assert "rules" not in decide(SCAM, author="ash").model_dump()
    assert "version 1" in apply().stdout
    link = f"{HARMLESS} https://pears.example"
    assert gist(decide(SCAM)) == ("block", "final", [])
    assert gist(decide(f"> {SCAM} prize.example", author="ash")) == ("allow", "final", ["staff"])
    assert gist(decide("see prize dot example")) == ("block", "final", ["banned site"])
    assert gist(decide(SCAM, context={"level": 3})) == ("flag", "final", ["trusted"])
    assert gist(decide("prize.example", context={"level": 3}))[0] == "block"  # the earlier wins
    assert gist(decide(link, context={"days": 0.5})) == (
        "flag",
        "pending",
        ["new account with a link"],
    )
    assert gist(decide(link, context={"days": 9})) == ("allow", "final", [])
    assert not decide.scorer.decide([item("prize.example")], decide.scorer.watcher.refresh())[
        0
    ].rules
    apply("")
    assert gist(decide(SCAM, author="ash")) == ("block", "final", [])


def test_odd_values_neither_pass_for_others_nor_fail_a_rule(apply, decide):
    long = "[[rules]]\nname = 'long {}'\nwhen = 'id == \"{}\"'\nexempt = true\n"
    apply(RULES + "".join(long.format(n, "a" * 3900) for n in range(30)))
    assert gist(decide(SCAM, author="ash\0x", context={"level": None, "n": 10**30})) == (
        "block",
        "final",
        [],
    )


def test_a_rule_that_fails_is_counted_and_allows_nothing(apply, decide):
    apply()
    failed = decide(f"{HARMLESS} https://pears.example")
    assert (failed.action, failed.status, failed.reasons) == ("flag", "pending", ["rule_failed"])
    uncapped = decide(SCAM, context={"level": "high"})
    assert (uncapped.action, uncapped.status, uncapped.rules[0].failed) == ("block", "final", True)
    count = decide.scorer.metrics.registry.get_sample_value
    assert count("holue_rule_failures_total", {"rule": "trusted"}) == 1
    assert count("holue_rule_failures_total", {"rule": "staff"}) == 0


def test_a_rule_chooses_galleries_unless_an_earlier_choice_failed(apply, decide, admin):
    admin.standard("other")
    rule = '[[rules]]\nname = "{0}"\nwhen = "{1}"\ngalleries = ["{0}"]\n'
    apply(rule.format("abuse", "context.strict") + rule.format("other", "true"))
    for context, galleries in [
        ({"strict": True}, ["abuse"]),
        ({"strict": False}, ["other"]),
        (None, ["abuse", "other"]),
    ]:
        assert [each.gallery for each in decide(SCAM, context=context).matches] == galleries


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ('when = "author =="\nexempt = true', "Syntax error"),
        ('when = "lists.sties"\nexempt = true', "undeclared reference to 'lists.sties'"),
        ('when = "author > 3"\nexempt = true', "no matching overload"),
        ('when = "author"\nexempt = true', "neither true nor false"),
        ("when = 'false && text.matches(\"(\")'\nexempt = true", "regular expression"),
        ('when = "true"', "needs exempt"),
        ('when = "true"\nat_least = "ban"', "at_least"),
        ('when = "true"\nexmept = true', "exmept"),
        ('when = "true"\nat_least = "block"\nat_most = "flag"', "above at_most"),
        ('when = "true"\ngalleries = ["nope"]', "nope, which is no gallery"),
        (
            'when = "true"\nreview = true\n[lists.a]\nkind = "phones"\nfile = "no.txt"',
            "no.txt: No such file",
        ),
        ("when = true = 1", "not TOML"),
    ],
)
def test_a_bad_rule_is_refused_and_the_old_ones_stay(apply, holue, rule, cause):
    apply()
    assert cause in apply(f'[[rules]]\nname = "bad"\n{rule}', status=1).stderr
    assert holue.json("rules", "show")["version"] == 1


def test_what_is_shown_can_be_applied_again_and_tried(apply, holue, write):
    apply(), apply("")
    apply(holue("rules", "show", "--version", 1).stdout)
    first, third = (holue.json("rules", "show", "--version", n) for n in (1, 3))
    assert first["rules"] == third["rules"] and third["lists"]["sites"]["entries"] == [
        "prize.example"
    ]
    posts = write("posts.csv", ["text,author", "hello,elm", "hello,ash", "www.pears.example,elm"])
    tried = [
        json.loads(line)["rules"]
        for line in holue("rules", "test", posts, "--json").stdout.splitlines()
    ]
    assert [[rule["name"] for rule in each] for each in tried] == [
        [],
        ["staff"],
        ["new account with a link"],
    ]
    assert "days" in tried[2][0]["cause"]
    assert (
        '"2": staff; the rules ask for allow'
        in holue("rules", "test", posts, "--rules", "rules.toml").stdout
    )


def test_a_worker_keeps_its_rules_when_they_are_damaged_and_a_new_one_waits(
    apply, decide, redis, store
):
    apply(), decide(SCAM), apply("")
    redis.hset(VERSIONS, 2, b"damaged")
    assert gist(decide(SCAM, author="ash"))[0] == "allow"
    with pytest.raises(HolueError, match="version 2 of the rules is damaged"):
        Scorer(Settings(), store).watcher.refresh()


@pytest.mark.parametrize(
    ("effect", "text", "label", "after_verdict", "after_expiry"),
    [
        ('at_least = "flag"', INSULT, None, "allow", "flag"),
        ('at_least = "flag"\nreview = true', HARMLESS, None, "allow", "flag"),
        ('at_most = "allow"', SCAM, "crypto_scam", "block", "allow"),
    ],
)
def test_what_a_verdict_and_an_expiry_make_of_a_rule(
    apply, decide, abuse, redis, effect, text, label, after_verdict, after_expiry
):
    abuse.edit(lambda old: old.set_classes(["crypto_scam", "harassment"], always_review=True))
    apply(f'[[rules]]\nname = "policy"\nwhen = "true"\n{effect}')
    office = Office(redis, expired_action="block" if label else "allow")
    office.receive(ReviewRecord(**dict(decide(text)), text=text))
    assert ("policy" in " ".join(office.next("ana").why)) == ("at_least" in effect)
    assert office.settle("ana", label)[0].action == after_verdict
    office.receive(ReviewRecord(**dict(decide(text, decision_id="1" * 32)), text=text))
    office.now += 2 * 24 * 3600
    office.expire()
    assert (office.outbox[-1]["status"], office.outbox[-1]["action"]) == ("expired", after_expiry)
