"""Waves in a stream of real tweets, through two workers on Kafka.

First nothing is added. Then 20 campaigns and 20 intents join in, each as 0.3% of traffic from 30
accounts. Last, each campaign's wave is enrolled with the examples that it had when first listed.
A language model wrote the campaigns, in templates.txt.
"""

import argparse
import json
import random
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from statistics import median

import httpx
from more_itertools import chunked

from campaigns import Campaign
from holue.settings import Settings
from holue.waves.listing import Wave
from holue.waves.store import WaveStore
from posts import by_label, interleaved
from rig import Platform, installation, local_kafka, until

SHARE, ACCOUNTS, BY_POST, PURITY = 0.003, 30, 30, 0.8
STEP, LATER = 400, 50  # posts between two looks at the list, and of a campaign once it is enrolled
TEMPLATES = Path(__file__).with_name("templates.txt").read_text().splitlines()
Item = dict[str, str]


def mixed(
    tweets: Iterator[Item], sources: dict[str, list[str]], rng: random.Random
) -> Iterator[Item]:
    """Until each source has sent its posts."""
    left = {name: texts[:BY_POST] for name, texts in sources.items()}
    names = list(left)
    while any(left.values()):
        if (turn := int(rng.random() / SHARE)) < len(names) and left[name := names[turn]]:
            author = f"{name} {rng.randrange(ACCOUNTS)}"
            yield {"author": author, "text": left[name].pop(), "source": name}
        else:
            yield next(tweets)


class Traffic:
    """What has been sent. An item's id is its place."""

    def __init__(self, platform: Platform, store: WaveStore) -> None:
        self.platform, self.store, self.sent = platform, store, list[Item]()

    def send(self, items: list[Item]) -> None:
        self.sent += items
        expected = self.platform.count("decisions") + len(items)
        self.platform.send({key: each[key] for key in ("author", "text")} for each in items)
        self.platform.await_decisions(expected)
        until(lambda: not self.store.unsearched())

    def by_source(self, ids: Iterable[int | str]) -> Counter[str | None]:
        return Counter(self.sent[int(id_)].get("source") for id_ in ids)


def with_nothing_added(traffic: Traffic, tweets: Iterable[Item]) -> None:
    for some in chunked(tweets, 2000):
        traffic.send(some)
    print(f"Listed in {len(traffic.sent):,} posts with nothing added:")
    for wave in traffic.store.listing():
        print(f"  a {wave.kind} of {wave.size}, from post {wave.ids[0]}:", wave.examples[:3])


def with_sources(traffic: Traffic, stream: Iterable[Item], names: list[str]) -> dict[str, Wave]:
    """Gives each source's wave as it was first listed, if it is pure at the source's last post."""
    first, pure, so_far = {}, {}, Counter()
    for items in chunked(stream, STEP):
        before = so_far.copy()
        so_far.update(each.get("source") for each in items)
        traffic.send(items)
        for wave in traffic.store.listing():
            ((name, count),) = traffic.by_source(wave.ids).most_common(1)
            if name and before[name] < BY_POST:
                first.setdefault(wave.id, (name, so_far[name], wave))
                pure[wave.id] = first[wave.id][0] == name and count >= PURITY * wave.size
    best = {first[id_][0]: first[id_][1:] for id_ in reversed(first) if pure[id_]}
    for kind in "campaign", "intent":
        posts = [count for name, (count, _) in best.items() if name.startswith(kind)]
        print(f"{kind}s listed and pure: {len(posts)} of 20, half of them by post {median(posts)}")
    print("Missed:", [name for name in names if name not in best])
    print("Listed in all:", Counter(wave.kind for wave in traffic.store.listing()))
    return {name: wave for name, (_, wave) in best.items()}


def enrolled(
    traffic: Traffic, api: httpx.Client, waves: dict[str, Wave], later: list[Item]
) -> None:
    for name, wave in waves.items():
        how = {"gallery": "abuse", "label": name, "example_ids": wave.example_ids}
        api.post(f"/v1/waves/{wave.id}/examples", json=how).raise_for_status()
    until(lambda: not traffic.store.enrolled_before(time.time()), 300)
    done = [each for each in traffic.store.listing() if each.state == "enrolled"]
    again, earlier = sum(each.decided_again for each in done), sum(each.size for each in done)
    print(f"Enrolled {len(done)} of {len(waves)}; earlier posts caught: {again} of {earlier}")
    start = len(traffic.sent)
    traffic.send(later)
    decisions = (json.loads(each.value) for each in traffic.platform.read("decisions"))
    labels = {int(each["id"]): each["matches"][0]["label"] for each in decisions}
    right = (at for at, each in enumerate(later, start) if labels[at] == each["source"])
    caught = traffic.by_source(right)
    least = min(caught[name] for name in waves)
    print(f"Later posts caught: {caught.total()} of {len(later)}; at least {least} of each {LATER}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--intents", default="clinc150")
    parser.add_argument("--ordinary", type=int, default=50_000, help="posts before any are added")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-enrolling", action="store_true")
    args = parser.parse_args()
    rng = random.Random(args.seed)
    tweets = iter(interleaved(by_label(args.data / "authors_pan18"), rng))
    intents = by_label(args.data / args.intents)
    campaigns = {f"campaign {n}": Campaign(each, []) for n, each in enumerate(TEMPLATES)}
    sources = {name: each.variants(BY_POST, rng) for name, each in campaigns.items()}
    for name in rng.sample(sorted(intents.keys() - {"oos"}), 20):
        sources[f"intent {name}"] = rng.sample(intents[name], BY_POST)

    with (
        local_kafka() as brokers,
        installation() as holue,
        holue.redis() as redis,
        closing(Platform(brokers, "waves")) as platform,
    ):
        holue("gallery", "create", "abuse")
        holue("gallery", "background", "abuse", "-", texts=islice(tweets, 1000))
        abuse = rng.sample(max(by_label(args.data / "davidson").values(), key=len), 20)
        holue("gallery", "add", "abuse", "-", "--class", "offensive", texts=abuse)
        token = holue("token", "add", "benchmark", "--role", "admin").strip()
        traffic = Traffic(platform, WaveStore(redis, Settings(topic_prefix="waves")))
        flags = *platform.flags, "--track-waves"
        with holue.worker(*flags), holue.worker(*flags):
            with_nothing_added(traffic, islice(tweets, args.ordinary))
            waves = with_sources(traffic, mixed(tweets, sources, rng), [*sources])
            if args.no_enrolling:
                return
            later = [
                {"author": f"{name} {n}", "text": text, "source": name}
                for name in campaigns
                for n, text in enumerate(campaigns[name].variants(LATER, rng))
            ]
            with (
                holue.service(*platform.flags) as (_, address),
                httpx.Client(base_url=address, trust_env=False, timeout=120) as api,
            ):
                api.headers["Authorization"] = f"Bearer {token}"
                enrolled(traffic, api, {n: waves[n] for n in campaigns if n in waves}, later)


if __name__ == "__main__":
    main()
