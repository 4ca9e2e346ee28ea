"""Tracked accounts: whom they find, what they and waves cost a worker, and their size in Redis."""

import argparse
import json
import random
import time
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from more_itertools import chunked

from holue.accounts.account import Account, KeptPost, Pool
from holue.accounts.store import AccountStore
from holue.erasure.contract import Erasure, read_hash
from holue.settings import Settings
from holue_gallery.words.vocabulary import words_of_each
from posts import by_label, interleaved
from rig import Installation, Platform, installation, local_kafka, print_means

Posts = dict[str, list[str]]
EXAMPLES, BY_POST = 30, 30
BOTH = "--track-authors", "--track-waves"


def enroll(holue: Installation, posts: Posts, rng: random.Random) -> tuple[list[str], list[str]]:
    """100 banned authors, and a background of 150 with 60 posts each. Gives them, and the rest."""
    names = rng.sample(sorted(posts), len(posts))
    banned = {name: posts[name][:EXAMPLES] for name in names[:100]}
    holue.author_gallery(banned, {name: posts[name][:60] for name in names[100:250]})
    return names[:100], names[250:]


def returning(posts: Posts, brokers: str, seed: int) -> dict[str, float]:
    """The banned come back under new names among 400 others, each with up to 50 posts."""
    rng = random.Random(seed)
    with installation() as holue, closing(Platform(brokers, f"returning{seed}")) as platform:
        banned, others = enroll(holue, posts, rng)
        accounts = {f"new {name}": posts[name][EXAMPLES:] for name in banned + others[:400]}
        items = interleaved(accounts, rng)
        with holue.worker(*platform.flags, *BOTH), holue.worker(*platform.flags, *BOTH):
            for some in chunked(items, 500):  # so that the partitions keep pace, as live ones do
                platform.send(some)
                platform.await_decisions(platform.sent - 250)
            platform.await_decisions()
        decisions = {
            int(d["id"]): d for r in platform.read("decisions") if (d := json.loads(r.value))
        }
    found, matched, cases, sent = defaultdict(list), set(), Counter(), Counter()
    for _, decision in sorted(decisions.items()):
        name, label = decision["author"].removeprefix("new "), decision["matches"][0]["label"]
        sent[name] += 1
        cases[name] += decision["status"] == "pending"
        matched |= {name} if label else set()
        found[name] += [sent[name]] * (label == name and decision["status"] == "pending")
    return {
        **{
            f"banned, with a case by post {n}": sum(min(x, default=99) <= n for x in found.values())
            / 100
            for n in (10, 20, BY_POST, 50)
        },
        "others ever matched": len(matched - {*banned}) / 400,
        "most cases of one account": max(cases.values()),
        "blocked": sum(each["action"] == "block" for each in decisions.values()),
    }


def cost(posts: Posts, spam: list[str], brokers: str) -> None:
    """Two workers take turns at the same tweets, once their windows and caches are full."""
    rng = random.Random(0)
    with (
        installation() as holue,
        holue.redis() as redis,
        closing(Platform(brokers, "off")) as off,
        closing(Platform(brokers, "on")) as on,
    ):
        _, others = enroll(holue, posts, rng)
        ordinary = [text for name in others[-20:] for text in posts[name][:50]]
        holue.spam_gallery(spam[:20], ordinary)
        items = interleaved({name: posts[name] for name in others[:-20]}, rng)
        with holue.worker(*off.flags) as without, holue.worker(*on.flags, *BOTH) as with_both:
            for platform in off, on:
                platform.send(items[:32_000])
            for platform in off, on:
                platform.await_decisions()
            elapsed, busy = Counter(), Counter()
            for some in chunked(items[32_000:44_000], 2000):
                for name, platform, worker in ("off", off, without), ("on", on, with_both):
                    process, began = psutil.Process(worker.pid), time.monotonic()
                    before = sum(process.cpu_times()[:2])
                    platform.send(some)
                    platform.await_decisions()
                    elapsed[name] += time.monotonic() - began
                    time.sleep(1.5)  # the search's last step
                    busy[name] += sum(process.cpu_times()[:2]) - before
            memory = [
                psutil.Process(each.pid).memory_info().rss >> 20 for each in (without, with_both)
            ]
        for name, seconds in ("elapsed", elapsed), ("the worker's CPU time", busy):
            share = 1 - seconds["off"] / seconds["on"]
            print(
                f"{name}: {seconds['off']:.1f} s off, {seconds['on']:.1f} s on; {share:.1%} of it"
            )
        size = sum(redis.memory_usage(key, 0) for key in redis.keys("holue:waves:*"))
        print(f"The workers' memory: {memory} MB. Waves in Redis: {size / 1e6:.0f} MB")


def memory(posts: Posts, accounts: int, each: int) -> None:
    """Real tweets. The vectors are random, which changes nothing of their size."""
    mean, made = np.random.default_rng(0).normal(size=1024).astype(np.float16).tobytes(), []
    for texts in list(posts.values())[:200]:
        account = Account()
        for number, text in enumerate(texts[:each]):
            account.add(KeptPost.of(f"{10**17 + number}", text, read_hash(text)), 0, {}, 1)
        for block in account.blocks:
            words = b"".join(words_of_each([post.text for post in block.posts]))
            block.pools["0" * 16 + "-style1"] = Pool(words, mean, 20 * block.size, 400 * block.size)
        made.append(account.pack())
    with installation() as holue, holue.redis() as redis:
        redis.config_set("appendonly", "no")
        store = AccountStore(redis, Settings(max_accounts=accounts))
        before = redis.info()["used_memory"]
        for some in chunked(range(accounts), 500):
            store.save({f"user {n}": (None, made[n % len(made)]) for n in some})
        size, began = redis.info()["used_memory"] - before, time.monotonic()
        store.erase(Erasure({"an id that none has"}, set()))
        print(f"{accounts:,} accounts of {each} posts: {size / 1e6:,.0f} MB,", end=" ")
        print(f"or {size / accounts / 1e3:.1f} GB a million.", end=" ")
        print(f"One search of them for an erasure takes {time.monotonic() - began:.1f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("what", choices=["returning", "cost", "memory"])
    args = parser.parse_args()
    tweets = by_label(args.data / "authors_pan18")
    if args.what == "memory":
        for sizes in (20_000, 1), (20_000, 20), (200_000, 20), (20_000, 64):
            memory(tweets, *sizes)
    else:
        with local_kafka() as address:
            if args.what == "cost":
                cost(tweets, by_label(args.data / "sms_spam")["spam"], address)
            else:
                print_means([returning(tweets, address, seed) for seed in range(3)])
