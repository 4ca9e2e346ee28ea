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
SHARES = 0.6, 0.2, 0.2  # of ordinary posts, of known abuse, and of the new scam
HEAD_START = 100  # posts, so that there is something to see at once
ROOMS = ["general", "help", "marketplace", "off-topic"]
QUICKER = {"sample_rate": 0.5, "audits_per_hour": 60, "learn_minutes": 1}


def run_live_demo(settings: Settings, redis: Redis, stop: Event) -> None:
    print(f"Loading {settings.backbone} (the first run downloads it).", flush=True)
    components = Components(settings.model_copy(update=QUICKER), redis)
    edits = make_gallery(components.store, components.embedder)
    edits.set({"review_above": 0.05}, ["harassment"], always_review=True)
    edits.set({}, ["crypto_scam"], policy_text="Do not promise profits from cryptocurrency.")
    components.accounts.add_user("admin", "admin", password := secrets.token_hex(6))
    rng, ordinary = random.Random(0), sample_posts(ORDINARY)
    others = [text for name in CLASSES for text in sample_posts(name)[ENROLLED:]]
    authors = {text: f"user-{number}" for number, text in enumerate(ordinary + others)}
    with (
        serving(components) as address,
        running_worker(components.settings, components.scorer, redis, stop) as worker,
    ):
        print("\nThe gallery misses parcel scams. Find them on the page Waves, and enroll them.")
        print(f"\nThe console is at {address}\nName: admin\nPassword: {password}")
        print("All posts are model-written. Ctrl-C ends the demo, and leaves nothing.", flush=True)
        if sys.stdout.isatty():
            webbrowser.open(address)
        for number in count():
            if worker.done() or stop.wait(PAUSE * (number > HEAD_START)):
                break
            (source,) = rng.choices([ordinary, others, sample_posts(NEW_CLASS)], SHARES)
            author = authors.get(text := rng.choice(source), f"courier-{number}")
            context = {"room": rng.choice(ROOMS)}
            item = {"id": f"post-{number}", "author": author, "text": text, "context": context}
            redis.xadd(settings.topics.items, {"value": json.dumps(item)})
