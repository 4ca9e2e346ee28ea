"""The two ways in which the speed benchmarks set a worker up, and the items that they send."""

import random
from collections.abc import Iterable
from pathlib import Path

import tomli_w

from accounts import enroll
from campaigns import CAMPAIGNS
from posts import by_label
from rig import Installation
from rules import definitions, invented

ACCOUNTS, RULES, LISTED, CORRECTIONS = 5000, 20, 1000, 1000


def plain(holue: Installation, data: Path) -> list[str]:
    """One class of spam, a campaign and corrections. Gives the worker's flags."""
    sms = by_label(data / "sms_spam")
    holue.spam_gallery(sms["spam"][:20], sms["ham"][:1000])
    teach(holue, "spam", sms["ham"][1000:])
    return []


def teach(holue: Installation, gallery: str, harmless: list[str]) -> None:
    """What a gallery gathers in use: a campaign, and moderators' corrections."""
    variants = CAMPAIGNS[0].variants(20, random.Random(0))
    campaign = "--class", "parcel", "--action", "block"
    holue("gallery", "add", gallery, "-", *campaign, "--force", texts=variants)
    holue("gallery", "correct", gallery, "-", "--force", texts=harmless[:CORRECTIONS])


def everything(holue: Installation, data: Path) -> list[str]:
    """The starter with all that, 100 banned authors, Markdown, rules, waves and accounts."""
    sms, rng = by_label(data / "sms_spam"), random.Random(0)
    holue.env["HOLUE_MARKUP"] = "markdown"
    holue("gallery", "create", "abuse", "--starter")
    holue("gallery", "background", "abuse", "-", "--force", texts=sms["ham"][:1000])
    holue("gallery", "add", "abuse", "-", "--class", "spam", "--force", texts=sms["spam"][:20])
    teach(holue, "abuse", sms["ham"][1000:])
    enroll(holue, by_label(data / "authors_pan18"), rng)
    written = definitions({kind: some[:LISTED] for kind, some in invented(rng).items()}, RULES)
    path = holue.folder / "rules.toml"
    path.write_text(tomli_w.dumps(written.model_dump(exclude_defaults=True)))
    holue("rules", "apply", path)
    return ["--track-waves", "--track-authors"]


def as_items(posts: Iterable[str]) -> list[dict[str, object]]:
    context = {"room": "help", "days": 400}
    return [
        {"text": text, "author": f"user-{random.randrange(ACCOUNTS)}", "context": context}
        for text in posts
    ]
