"""Galleries of the packaged sample posts, and decisions against them."""

import random
from datetime import UTC, datetime

from holue.demo import sample_posts
from holue.messages import Item
from holue.pipeline.scorer import Scorer
from holue.settings import Settings
from holue.starter import default_background
from holue_gallery.contents import Row
from holue_gallery.editing.editor import Editor
from holue_gallery.policy import Policy

SCAM = "Send any amount of bitcoin to this wallet and get double back, guaranteed profit"
INSULT = "Nobody likes you, you stupid waste of air"
DELIVERY = "Your package could not be delivered, pay a small fee at this link to rebook it"
HARMLESS = "The pears on our tree are nearly ready"


def examples(name, label=None, count=20):
    return [Row(text, label or name) for text in sample_posts(name)[:count]]


def reordered(name):
    """A class's examples with their words in other orders: no near-copies, but all their words."""
    rng, words = random.Random(0), [row.text.split() for row in examples(name)]
    return [" ".join(rng.sample(each, len(each))) for each in words for _ in range(5)]


def filler(characters, seed=0):
    rng, posts, text = random.Random(seed), sample_posts("ordinary")[:30], ""
    while len(text) < characters:
        text += rng.choice(posts) + " "
    return text


def item(text):
    pooled = not isinstance(text, str)
    return Item("0" * 32, "1", datetime.now(UTC), text if pooled else [text], pooled)


class Admin:
    def __init__(self, store, embedder):
        self.store, self.embedder = store, embedder

    def create(self, name, **settings):
        return Handle(self, self.store.create(name, Policy(**settings)))

    def standard(self, name, **settings):
        handle = self.create(name, **{"fpir": 0.02, "unknown_share": 0.8} | settings)
        handle.edit(
            lambda old: (
                old.background(map(Row, default_background()))
                .add(examples("crypto_scam"), action="block")
                .add(examples("harassment"))
            )
        )
        return handle

    def decide(self, texts, **settings):
        return Scorer(Settings(**settings), self.store).decide([item(text) for text in texts])


class Handle:
    def __init__(self, admin, gallery):
        self.admin, self.gallery = admin, gallery

    @property
    def editor(self):
        return Editor(self.gallery, self.admin.embedder)

    @property
    def contents(self):
        return self.gallery.contents(self.gallery.manifest())

    @property
    def report(self):
        return self.gallery.report(self.gallery.manifest())

    def edit(self, change, **options):
        return self.editor.edit(change, "test", **options)

    def add(self, rows, **of_classes):
        return self.edit(lambda old: old.add(rows, **of_classes), force=True)

    def decide(self, *texts):
        return self.admin.decide(texts, galleries=[self.gallery.name])

    def labels(self, *texts):
        return [decision.matches[0].label for decision in self.decide(*texts)]
