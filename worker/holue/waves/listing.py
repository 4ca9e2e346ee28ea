"""A wave as an admin sees it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from holue.messages import Time
from holue.waves.observations import Observation
from holue.waves.shapes import Kind, Shape
from holue_gallery.words import nearcopy

EXAMPLES = 40  # texts that are kept of a wave
ACCOUNTS, STEPS = 100, 24
State = Literal["open", "enrolled", "harmless", "dismissed"]


class WaveText(BaseModel):
    """The stored form of a wave's text."""

    text: str
    shared: list[str] = []  # its links and numbers


class Handling(BaseModel):
    """What an admin has done about a wave."""

    state: State = "open"
    by: str | None = None
    enrolled_as: str | None = Field(None, description="GALLERY/CLASS.")
    decided_again: int | None = Field(
        None, description="Earlier posts that then got a later decision."
    )


class Dismissal(Handling):
    """All that is known of a dismissed wave once its posts have expired."""

    id: str
    expired_at: Time


class Wave(Handling):
    id: str
    kind: Kind = Field(description="A `surge` and a `drift` are of posts that match a class.")
    label: str | None = Field(description="That class, as GALLERY/CLASS.")
    size: int = Field(description="How many posts.")
    authors: int = Field(description="How many accounts wrote them.")
    ids: list[str] = Field(description="Of its items, oldest first.")
    examples: list[str] = Field(description="Some of its texts, the most varied first.")
    example_ids: list[str] = Field(description="The `decision_id` of each.")
    accounts: dict[str, int] = Field(description="The most active, with their numbers of posts.")
    shared: list[str] = Field(description="Links and numbers that most of the examples have.")
    first_at: Time
    last_at: Time
    growth: list[int] = Field(description="Its posts in equal steps from the first to the last.")


def describe(
    shape: Shape,
    handling: Handling,
    posts: Sequence[Observation],
    examples: Mapping[str, WaveText],
    more: int = 0,
) -> Wave:
    """`examples` are by decision id. It has had `more` posts than were kept."""
    times, chosen = [post.at for post in posts], _varied(posts, examples)
    shared = Counter(each for example in examples.values() for each in example.shared)
    first, last = (datetime.fromtimestamp(at, UTC) for at in (min(times), max(times)))
    return Wave(
        **dict(handling),
        id=shape.id,
        kind=shape.kind,
        label=shape.label,
        size=len(posts) + more,
        authors=len({post.account for post in posts}),
        ids=[post.id for post in posts],
        examples=[examples[each].text for each in chosen],
        example_ids=chosen,
        accounts=dict(Counter(p.author for p in posts if p.author).most_common(ACCOUNTS)),
        shared=[each for each, count in shared.most_common() if 2 * count > len(examples)],
        first_at=first,
        last_at=last,
        growth=growth(times),
    )


def growth(times: Sequence[float]) -> list[int]:
    return np.histogram(times, STEPS, (min(times), max(*times, min(times) + 1)))[0].tolist()


def _varied(posts: Sequence[Observation], examples: Mapping[str, WaveText]) -> list[str]:
    """The most typical, and then each time the one that is least like any before it."""
    kept = (post.decision_id for post in posts if post.decision_id in examples)
    ids = [*{examples[id_].text: id_ for id_ in kept}.values()]  # one for each distinct text
    sets = [{*nearcopy.shingles(examples[each].text).tolist()} for each in ids]
    alike = np.array([[len(a & b) / len(a | b) for b in sets] for a in sets])
    order = [int(alike.sum(1).argmax())] if ids else []
    while len(order) < len(ids):
        nearest = alike[order].max(0)
        nearest[order] = 2
        order.append(int(nearest.argmin()))
    return [ids[each] for each in order]
