"""Many accounts: a campaign's, ordinary ones, and banned authors with habits of their own."""

import random

from holue.admin.edits import GalleryEdits
from holue.demo import sample_posts
from holue.starter import default_background
from holue_gallery.contents import Row

PARCEL = "{} your parcel is held at our depot, pay the fee of {} at parcel-desk.example/pay today"
REFUND = "{} the tax office owes you a refund of {}, so ring 020 7946 0123 with your bank details"
HABITS = {
    "shouter": lambda text: f"{text.upper()}!!! WAKE UP SHEEPLE",
    "dotter": lambda text: f"welp... {text.lower().replace(' ', '... ', 2)}... innit guv",
}


def campaign(template, count, first=0):
    greetings = "Hello,", "Dear customer,", "Hi there,", "Notice:", "Final reminder:"
    name = template.split()[2]
    return [
        {
            "id": f"{name}-{n}",
            "author": f"sender-{n % 30}",
            "text": template.format(greetings[n % 5], f"£{n + 1}.99"),
        }
        for n in range(first, first + count)
    ]


def among_ordinary(items):
    ordinary = [
        {"id": f"chat-{n}", "author": f"member-{n}", "text": text}
        for n, text in enumerate(sample_posts("ordinary"))
    ]
    return random.Random(0).sample(items + ordinary, len(items + ordinary))


def posts_by(author, habit=str, count=12, first=0):
    texts = sample_posts("ordinary")[first : first + count]
    return [
        {"id": f"{author}-{n}", "author": author, "text": habit(text)}
        for n, text in enumerate(texts, first)
    ]


def make_evaders(store, embedder, **settings):
    edits = GalleryEdits(store, lambda: embedder, "evaders")
    edits.create({"kind": "author"} | settings)
    others = sample_posts("background")[:300]
    edits.background([Row(text, f"other-{n % 25}") for n, text in enumerate(others)])
    own = iter(default_background())
    rows = [Row(habit(next(own)), name) for name, habit in HABITS.items() for _ in range(12)]
    edits.add(rows, action="block")
    return edits.gallery
