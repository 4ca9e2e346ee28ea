"""The console on a stream of sample posts."""

import json
import random
import secrets
import sys
import webbrowser
from itertools import count
from threading import Event

from redis import Redis

from holue.demo import sample_posts
from holue.demo.script import CLASSES, ENROLLED, NEW_CLASS, ORDINARY, make_gallery, running_worker
from holue.settings import Settings
from holue.web.serving import serving
from holue.web.site import Components

PAUSE = 0.7  # seconds between posts
HEAD_START = 60  # posts, so that there is something to see at once
ROOMS = ["general", "help", "marketplace", "off-topic"]
QUICKER = {"sample_rate": 0.5, "audits_per_hour": 60, "learn_minutes": 1}


def run_live_demo(settings: Settings, redis: Redis, stop: Event) -> None:
    print(f"Loading {settings.backbone} (the first run downloads it).", flush=True)
    components = Components(settings.model_copy(update=QUICKER), redis)
    edits = make_gallery(components.store, components.embedder)
    edits.set({"review_above": 0.05}, ["harassment"], always_review=True)
    components.accounts.add_user("admin", "admin", password := secrets.token_hex(6))
    rng, ordinary = random.Random(0), sample_posts(ORDINARY)
    others = [text for name in [*CLASSES, NEW_CLASS] for text in sample_posts(name)[ENROLLED:]]
    with (
        serving(components) as address,
        running_worker(components.settings, components.scorer, redis, stop) as worker,
    ):
        print(f"\nThe gallery misses parcel scams. Paste these in as the class {NEW_CLASS}:\n")
        print(*sample_posts(NEW_CLASS)[:10], sep="\n")
        print(f"\nThe console is at {address}\nName: admin\nPassword: {password}")
        print("All posts are model-written. Ctrl-C ends the demo, and leaves nothing.", flush=True)
        if sys.stdout.isatty():
            webbrowser.open(address)
        for number in count():
            if worker.done() or stop.wait(PAUSE * (number > HEAD_START)):
                break
            text = rng.choice(ordinary if rng.random() < 0.7 else others)
            item = {"id": f"post-{number}", "text": text, "context": {"room": rng.choice(ROOMS)}}
            redis.xadd(settings.topics.items, {"value": json.dumps(item)})
