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
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from statistics import median

import httpx

from campaigns import Campaign
from holue.settings import Settings
from holue.waves.store import WaveStore
from posts import by_label, interleaved
from rig import Platform, installation, local_kafka, until

SHARE, ACCOUNTS, BY_POST, PURITY = 0.003, 30, 30, 0.8
STEP, LATER = 200, 50  # posts between two looks at the list, and of a campaign once it is enrolled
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--intents", default="clinc150")
    parser.add_argument("--ordinary", type=int, default=50_000, help="posts before any are added")
    parser.add_argument("--seed", type=int, default=0)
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
        holue(
            "gallery", "background", "abuse", "-", texts=[x["text"] for x in islice(tweets, 1000)]
        )
        abuse = rng.sample(max(by_label(args.data / "davidson").values(), key=len), 20)
        holue("gallery", "add", "abuse", "-", "--class", "offensive", texts=abuse)
        store, sent = WaveStore(redis, Settings(topic_prefix="waves")), list[Item]()
        token = holue("token", "add", "benchmark", "--role", "admin").strip()

        def send(items: list[Item]) -> None:
            sent.extend(items)
            platform.send({key: each[key] for key in ("author", "text")} for each in items)
            platform.await_decisions()
            until(lambda: not store.unsearched())

        with (
            holue.worker(*platform.flags, "--track-waves"),
            holue.worker(*platform.flags, "--track-waves"),
        ):
            while len(sent) < args.ordinary:
                send([*islice(tweets, min(5000, args.ordinary - len(sent)))])
            print(f"Listed in {len(sent):,} posts with nothing added: {len(store.listing())}")
            for wave in store.listing():
                print(
                    f"  a {wave.kind} of {wave.size}, from post {wave.ids[0]}:", wave.examples[:3]
                )

            first, pure, stream = {}, {}, mixed(tweets, sources, rng)
            while items := [*islice(stream, STEP)]:
                before = Counter(each.get("source") for each in sent)
                send(items)
                for wave in store.listing():
                    found = Counter(sent[int(id_)].get("source") for id_ in wave.ids)
                    (name, count), *_ = found.most_common(1)
                    if name and before[name] < BY_POST:  # so the last is its purity at post 30
                        so_far = sum(each.get("source") == name for each in sent)
                        first.setdefault(wave.id, (name, so_far, wave))
                        pure[wave.id] = first[wave.id][0] == name and count >= PURITY * wave.size
            best = {first[id_][0]: first[id_][1:] for id_ in reversed(first) if pure[id_]}
            for kind in "campaign", "intent":
                posts = [count for name, (count, _) in best.items() if name.startswith(kind)]
                missed = [name for name in sources if name.startswith(kind) and name not in best]
                print(
                    f"{kind}s listed and pure: {len(posts)} of 20, at post {median(posts)} (median)"
                )
                print("  missed:", missed)
            print("Waves in all:", Counter(wave.kind for wave in store.listing()))

            with (
                holue.service(*platform.flags) as (_, address),
                httpx.Client(base_url=address, trust_env=False, timeout=120) as api,
            ):
                api.headers["Authorization"] = f"Bearer {token}"
                refused = 0
                for name in sorted(campaigns.keys() & best.keys()):
                    wave = best[name][1]
                    how = {"gallery": "abuse", "label": name, "example_ids": wave.example_ids}
                    made = api.post(f"/v1/waves/{wave.id}/examples", json=how).raise_for_status()
                    refused += not made.json()["version"]
                until(lambda: not store.enrolled_before(time.time()))
                done = [each for each in store.listing() if each.state == "enrolled"]
                again, earlier = (
                    sum(getattr(x, k) for x in done) for k in ("decided_again", "size")
                )
                print(
                    f"Enrolled {len(done)}, refused {refused}; {again} of {earlier} earlier posts caught"
                )
                start, expected = len(sent), platform.count("decisions") + LATER * len(campaigns)
                later = [(n, text) for n in campaigns for text in campaigns[n].variants(LATER, rng)]
                platform.send(text for _, text in later)
                platform.await_decisions(expected)
                decisions = (json.loads(each.value) for each in platform.read("decisions"))
                labels = {int(each["id"]): each["matches"][0]["label"] for each in decisions}
                caught = Counter(n for at, (n, _) in enumerate(later, start) if labels[at] == n)
                shares = sorted(caught[name] / LATER for name in campaigns)
                print(
                    f"Later posts caught: {caught.total() / len(later):.1%}; the least: {shares[:5]}"
                )


if __name__ == "__main__":
    main()
