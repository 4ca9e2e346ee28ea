"""What spares most posts of a batch some work must leave the outcome of each as it is."""

import random
import re
from dataclasses import replace

import pytest

from galleries import item
from holue.demo import sample_posts
from holue.rules import conditions, inputs
from holue.rules.definitions import Definitions
from holue.rules.domains import Domains, addresses_in, addresses_in_each
from holue.rules.phones import Phones, numbers_in, numbers_in_each
from holue.rules.phrases import Phrases, canonical_phrase
from holue.rules.ruleset import RuleSet
from holue.rules.sieve import Sieve
from holue.text.dictionary import LEET
from holue.text.normalise import normalise
from holue.text.posts import read_post, read_posts

DOTS = ".", "[.]", " dot ", " (d0t) ", "_dot_", " . ", "\\.", "。", ". ", ",", "%2E", "*.*"
AFTER = "now", "today", "otherwise", "😀"
DIGITS = {"0": ["o", "oh", "zero", "٠"], "1": ["l", "i", "one"], "7": ["seven"]}
NAMES = "bad-site.com", "lol.biz", "10.1.2.3", "bit.do", "win.bid", "пример.рф", "a.b.c.bü.co.uk"


def disguised(word, rng):
    def written(letter):
        marks = [mark for mark, letters in LEET.items() if letter in letters]
        form = rng.choice([letter] * 4 + marks) * rng.choice([1] * 8 + [2])
        return form + rng.choice([""] * 20 + [*".-_'!@"])

    return "".join(map(written, word))


def with_domains(rng):
    for name in NAMES * 300:
        name = rng.choice([name, disguised(name, rng), rng.choice(" .-*").join(name)])
        yield f"Go to {name.replace('.', rng.choice(DOTS))} {rng.choice(AFTER)}"


def with_numbers(rng, numbers):
    for number in numbers * 500:
        number = number.replace("00", rng.choice(["00", "00", "double 0"]))
        between = rng.choice(["", " ", "-", "dot", "_", "😀"])
        digits = (rng.choice([c, c, *DIGITS.get(c, [])]) + between * c.isdigit() for c in number)
        yield f"{rng.choice(['', 'Call ', 'plus'])}{''.join(digits)}{rng.choice(['', ' now'])}"


def test_no_domain_is_sifted_out():
    listed = Domains(name.encode("idna").decode() for name in NAMES)
    posts = [*with_domains(random.Random(0))]
    found = {*filter(listed.found_in, posts)}
    assert listed.among(posts) == found and len(found) > len({*posts}) / 4


@pytest.mark.parametrize("entries", [["44 7700900121", "1007"], ["7700900"]])
def test_no_number_is_passed_over(entries):
    listed = Phones(entries)
    posts = [*with_numbers(random.Random(0), [each.replace("44 ", "0") for each in entries])]
    found = {*filter(listed.found_in, posts)}
    assert listed.among(posts) == found and len(found) > 100


def test_no_phrase_is_sifted_out(monkeypatch):
    rng, words = random.Random(0), re.findall("[a-z']+", " ".join(sample_posts("harassment")))
    entries = [" ".join(rng.sample(words, rng.randint(1, 3))) for _ in range(40)]
    entries += [
        "zorbex",
        "bullshit",
        "c++",
        "$5 off",
        "4 less",
        "代开发票",
        "Straße",
        "🍑",
        "да ну",
    ]
    forms = [
        str, str.upper, " ".join, ".".join,
        lambda entry: disguised(entry, rng),
        lambda entry: "#Big" + entry.title().replace(" ", ""),
        lambda entry: entry.replace("u", "*"),
        lambda entry: f"{entry[:3]} {entry[3:]}",
    ]  # fmt: skip
    around = "{}", "Well, {}!", "y0u 4r3 {} 2", "看{}吧", "({})"
    posts = [normalise(rng.choice(around).format(form(x))) for x in entries * 4 for form in forms]
    listed = Phrases(map(canonical_phrase, entries))
    found = listed.among(posts)
    monkeypatch.setattr(Sieve, "passed", lambda _, texts: {*texts})
    assert found == listed.among(posts) and len(found) > len({*posts}) / 2


def test_a_sieve_holds_back_other_texts_and_takes_odd_ones():
    sieve = Sieve(["freemoney", "ass"])
    others = ["", "as", "a classic", "free", "money", "free of money", "\ud800\U0010ffff", "!" * 99]
    assert sieve.passed([*others, "FR33 m-o-n-e-y"]) == {"FR33 m-o-n-e-y"}
    assert sieve.passed([]) == Sieve([]).passed(others) == set()
    endless = "a " * 100_000  # it has ever more readings
    assert Sieve(["a" * 200 + "b"]).passed([endless, "a"]) == {endless}


def test_the_addresses_and_numbers_of_a_batch_are_those_of_each_text():
    rng = random.Random(0)
    posts = ["", *with_domains(rng), *with_numbers(rng, ["07700900121", "80082"]), "12", "345"]
    for in_each, in_one in (addresses_in_each, addresses_in), (numbers_in_each, numbers_in):
        found = in_each(posts)
        assert [found.get(row, []) for row in range(len(posts))] == [*map(in_one, posts)]
        assert len(found) < len(posts) and sum(map(bool, found.values())) > 20
        assert in_each([]) == {}


CONDITIONS = [
    'author == "ash"',
    'author != "ash" && id in ["1", "2"]',
    'author == "" || "bo" == author',
    'author.startsWith("a")',
    '.author == "bo"',
    'author.contains("\ufffd")',
    'text.contains("Offer")',
    'text.lowerAscii().contains("offer") && !text.upperAscii().contains("FREE")',
    'text.matches("(?i)^free") || matches(author, "o$")',
    r'text.matches(r"\Qa.") || text.matches(r"\Qb\E")',
    'text.matches("a)(b")',
    "text.matches(context.room)",
    "size(text) > 6",
    "text in [author, 'hello']",
    "context.days < 2",
    "type(context.days) == int",
    'has(context.room) && context["room"] == "a"',
    "context.?more.?level.orValue(0) > 1",
    "size(context) == 2",
    'context[author] == "yes"',
    'links.exists(text, text.contains("win"))',
    "lists.sites && !lists.phrases",
    "true",
]
LISTS = {
    "sites": {"kind": "domains", "entries": ["prize.example"]},
    "phrases": {"kind": "phrases", "entries": ["free offer"]},
}
TEXTS = [
    "", "hello", "an Offer", "OFFER", "Free offer", "a.", "https://prize.example/win",
    "[fr33 0ffer](https://prize.example)", "ｗｗｗ.win.example", "> hello\n\nash", "ab " * 400,
]  # fmt: skip
AUTHORS = None, "ash", "bo", "al", "zoe", "a\0", "\ud800"
CONTEXTS = [
    None, "a", [1], {"days": 1}, {"days": 1.0}, {"days": True}, {"days": None}, {"ash": "yes"},
    {"days": 5, "room": "a"}, {"room": "l+", "other": 1}, {"more": {"level": 2}}, {"more": {}},
]  # fmt: skip


def rule_set(*whens):
    rules = [{"name": f"r{n}", "when": x, "at_least": "block"} for n, x in enumerate(whens)]
    return RuleSet(Definitions(rules=rules, lists=LISTS), 1)


@pytest.mark.parametrize("whens", [*([each] for each in CONDITIONS), CONDITIONS], ids=str)
def test_a_batch_has_the_outcomes_of_its_items_alone_and_whole(whens, monkeypatch):
    rng, rules = random.Random(0), rule_set(*whens)
    items = [
        replace(
            item(rng.choice(TEXTS)),
            id=rng.choice("123"),
            author=rng.choice(AUTHORS),
            context=rng.choice(CONTEXTS),
        )
        for _ in range(120)
    ]
    posts = read_posts(items, "markdown")
    together = rules.apply_to_batch(items, posts)
    monkeypatch.setattr(inputs.Inputs, "narrowed", lambda _, contexts: contexts)
    assert together == [*map(rules.apply, items, posts)] and any(together)


def test_a_condition_is_worked_out_once_for_items_that_it_cannot_tell_apart(monkeypatch):
    rules = rule_set('author == "ash"', 'text.contains("offer")', "context.days < 2")
    items = [
        replace(item(f"post {n}"), author=f"user {n}", context={"days": 5, "post": n})
        for n in range(50)
    ]
    evaluated, value = [], conditions._value
    monkeypatch.setattr(conditions, "_value", lambda *given: evaluated.append(1) or value(*given))
    assert not any(rules.apply_to_batch(items, read_posts(items, "none")))
    assert len(evaluated) == 3
    assert rules.apply_to_batch([], read_posts([], "none")) == []


def test_an_item_that_runs_out_of_time_fails_no_rule_for_another(monkeypatch):
    rules = rule_set("text.matches(context.slow)", 'author.matches("^a")')
    first, second = (replace(item("hi"), author="ash", context={"slow": x}) for x in "xy")
    time_left = iter([-1.0, -1.0])
    monkeypatch.setattr(conditions, "_time_left", lambda: next(time_left, 1e9))
    late, timely = rules.apply_to_batch([first, second], read_posts([first, second], "none"))
    assert [rule.failed for rule in late] == [True, True]
    assert timely == rules.apply(second, read_post(second, "none")) and not timely[0].failed
