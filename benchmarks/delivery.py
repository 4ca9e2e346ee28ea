"""Real messages through Apache Kafka, with a class added and a `kill -9` on the way.

Exits with 1 if a decision or a review record is missing.
"""

import argparse
import json
import random
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

from holue.demo import sample_posts
from posts import by_label
from rig import Platform, installation, local_kafka, until
from timing import machine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with sms_spam")
    groups, rng = by_label(parser.parse_args().data / "sms_spam"), random.Random(0)
    spam, ham = (rng.sample(groups[name], len(groups[name])) for name in ("spam", "ham"))
    stream, scams = spam[20:] + ham[1000:], sample_posts("delivery_scam")
    rng.shuffle(stream)
    for place in range(0, len(stream), 50):
        stream.insert(place, rng.choice(scams[20:]))

    with (
        installation() as holue,
        local_kafka() as brokers,
        closing(Platform(brokers, "bench")) as platform,
    ):
        holue.spam_gallery(spam[:20], ham[:1000])
        platform.send(stream)
        with holue.worker(*platform.flags) as worker:
            holue("gallery", "add", "spam", "-", "--class", "parcel", "--force", texts=scams[:20])
            middle = max(platform.count("decisions") + 512, len(stream) // 2)
            until(lambda: platform.count("decisions") >= middle)
            worker.kill()
            killed_at = platform.count("decisions")
        with holue.worker(*platform.flags):
            until(lambda: platform.committed() == len(stream))
        gallery = json.loads(holue("gallery", "show", "spam", "--json"))
        records = [(r.timestamp / 1000, json.loads(r.value)) for r in platform.read("decisions")]
        reviewed = {json.loads(record.value)["id"] for record in platform.read("review")}

    decided = {each["id"] for _, each in records}
    pending = {each["id"] for _, each in records if each["status"] == "pending"}
    published = datetime.fromisoformat(gallery["at"]).timestamp()
    caught = min(at for at, each in records if each["matches"][0]["label"] == "parcel")
    stale = max(at for at, each in records if each["matches"][0]["version"] < gallery["version"])
    print(
        f"{machine()}\n"
        f"{len(stream)} items; killed after {killed_at} decisions\n"
        f"missing {len(stream) - len(decided)}, repeated {len(records) - len(decided)}\n"
        f"pending {len(pending)}, of them not on the review topic {len(pending - reviewed)}\n"
        f"after the snapshot was published: first decision naming the new class "
        f"{caught - published:+.2f} s, last under the old snapshot {stale - published:+.2f} s"
    )
    sys.exit(len(decided) < len(stream) or not pending <= reviewed)


if __name__ == "__main__":
    main()
