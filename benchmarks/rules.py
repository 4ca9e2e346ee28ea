"""What 200 rules and three full lists cost a worker, and whether the lists find what they hold."""

import argparse
import gc
import random
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from string import ascii_lowercase

import psutil

from bench import open_bench
from holue.messages import Item
from holue.pipeline.scorer import Scorer
from holue.rules.definitions import MAX_ENTRIES, Definitions
from holue.rules.ruleset import RuleSet
from holue.rules.store import RuleStore
from holue.text.lexicon import english
from holue.text.posts import read_posts
from posts import distinct_posts
from splits import FEW_SHOTS

POSTS, TURNS = 3000, 3
CONDITIONS = [
    'author == "user{n}"',
    'context.room == "room{n}" && context.days < 3',
    'text.contains("offer {n}")',
    "context.?level.orValue(0) > {n} && size(links) > 2",
    'author in ["a{n}", "b{n}", "c{n}"]',
    'links.exists(link, link.endsWith("/{n}.exe"))',
    'has(context.plan) && context.plan == "plan{n}"',
]
PATTERN = 'text.matches(r"(?i)\\bcode +{n}\\b")'  # one rule in fifty
DOMAIN_FORMS = [
    lambda d: d, lambda d: f"https://www.{d}/a?b=1", str.upper, lambda d: d.replace(".", "[.]"),
    lambda d: d.replace(".", " dot "), lambda d: d.replace(".", " . "), " ".join,
    lambda d: d.replace("e", "3").replace("o", "0"),
    lambda d: d.replace("a", "а").replace(".", "。"),
]  # fmt: skip
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
PHONE_FORMS = [
    lambda n: f"0{n}", lambda n: f"+44 {n[:4]} {n[4:]}", lambda n: f"(0{n[:4]}) {n[4:7]}-{n[7:]}",
    lambda n: f"0044{n}", lambda n: " ".join(f"0{n}"), lambda n: f"0{n}".replace("0", "O"),
    lambda n: " ".join(WORDS[int(digit)] for digit in f"0{n}"),
]  # fmt: skip


def invented(rng: random.Random) -> dict[str, list[str]]:
    """Twice as many as a list holds: the second half is never listed."""
    words = [word for word in english().costs if word.isascii() and word.isalpha()][300:]
    count = 2 * MAX_ENTRIES
    names = {"".join(rng.choices(ascii_lowercase, k=rng.randint(7, 14))) for _ in range(count + 99)}
    return {
        "domains": [f"{name}.example" for name in rng.sample(sorted(names), count)],
        "phones": [str(number) for number in rng.sample(range(7 * 10**9, 8 * 10**9), count)],
        "phrases": [" ".join(rng.choices(words, k=rng.randint(2, 4))) for _ in range(count)],
    }


def definitions(entries: dict[str, list[str]], count: int = 200) -> Definitions:
    lists = {kind: {"kind": kind, "entries": some[:MAX_ENTRIES]} for kind, some in entries.items()}
    lists["phones"]["entries"] = [f"+44{number}" for number in lists["phones"]["entries"]]
    conditions = [f"lists.{kind}" for kind in lists]
    for n in range(len(conditions), count):
        conditions.append(
            (CONDITIONS[n % len(CONDITIONS)] if n % 50 != 49 else PATTERN).format(n=n)
        )
    rules = [{"name": f"rule {n}", "when": c, "at_least": "flag"} for n, c in enumerate(conditions)]
    return Definitions(rules=rules, lists=lists)


def item(text: str) -> Item:
    context = {"room": "help", "days": 400, "level": 1}
    return Item("0" * 32, "1", datetime.now(UTC), [text], context=context, author="someone")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with sms_spam, davidson, edos and agnews")
    args, rng = parser.parse_args(), random.Random(0)
    entries, posts = invented(rng), distinct_posts(args.data)
    written, memory = definitions(entries), psutil.Process().memory_info
    few = {kind: some[:1] for kind, some in entries.items()}
    RuleSet(definitions(few), 1)  # so that loading the libraries does not count
    began, before = time.perf_counter(), memory().rss
    rules = RuleSet(written, 1)
    print(f"Loading: {time.perf_counter() - began:.1f} s, {(memory().rss - before) / 1e6:.0f} MB")

    hosts = [
        row.text
        for task in ("sms", "davidson")
        for row in FEW_SHOTS[task].split(args.data, 0).test[:700]
    ]
    for number, (kind, forms) in enumerate([("domains", DOMAIN_FORMS), ("phones", PHONE_FORMS)]):
        for which, some in (
            ("listed", entries[kind][:MAX_ENTRIES]),
            ("others", entries[kind][MAX_ENTRIES:]),
        ):
            sent = [
                item(f"{text} try {rng.choice(forms)(rng.choice(some))} today") for text in hosts
            ]
            applied = rules.apply_to_batch(sent, read_posts(sent, "none"))
            found = sum(f"rule {number}" in (rule.name for rule in each) for each in applied)
            print(f"{kind}, {which}: {found} of {len(sent)} found")

    with open_bench() as bench:
        split = FEW_SHOTS["sms"].split(args.data, 0)
        bench.start(split.background, split.examples)
        RuleStore(bench.store.redis).publish(written)
        scorer = Scorer(bench.settings, bench.store)
        gc.freeze()  # as a worker does, before it loads any rules
        gc.set_threshold(100_000)
        scorer.decide(map(item, posts[-500:]))

        def spent(stage: str) -> float:
            return scorer.metrics.registry.get_sample_value(
                "holue_stage_seconds_sum", {"stage": stage}
            )

        turns = []
        for turn in range(TURNS):
            some = [*map(item, posts[turn * POSTS :][:POSTS])]
            start = spent("rules"), spent("read"), time.perf_counter(), time.process_time()
            scorer.decide(some)
            end = spent("rules"), spent("read"), time.perf_counter(), time.process_time()
            turns.append([(b - a) / POSTS * 1e6 for a, b in zip(start, end, strict=True)])
        ruling, reading, wall, cpu = map(median, zip(*turns, strict=True))
        print(f"An item takes {wall:.0f} µs, and {cpu:.0f} µs of CPU time")
        for name, taken in ("Rules", ruling), ("Reading", reading):
            print(f"{name}: {taken:.0f} µs, or {taken / wall:.1%} and {taken / cpu:.1%} of those")


if __name__ == "__main__":
    main()
