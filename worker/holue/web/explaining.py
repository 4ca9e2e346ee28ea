"""Why a text matched: what its class is for, the words that weighed, and the nearest examples."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import compress

import numpy as np
from more_itertools import chunked
from pydantic import BaseModel, Field

from holue.messages import Item, Match
from holue.web.citing import cite
from holue.web.nearest import Example, Overruling, deciding_part
from holue.web.site import Components
from holue_gallery.errors import HolueError

READ = 120  # words, about what the backbone reads at once
PIECES, TRIES = 30, 128  # pieces are single words, unless there are more
SHOWN, SLIGHT = 6, 0.005


class Weight(BaseModel):
    words: str
    weight: float = Field(description="What they add to the class's score, on average.")


class Explanation(BaseModel):
    """The words and the examples are found with the gallery as it is now."""

    gallery: str
    label: str | None = Field(description="The class, or else the shadow class, that matched.")
    policy_text: str | None
    span: str | None = Field(description="The part that matched, if the whole did not.")
    words: list[Weight]
    correction: Overruling | None
    examples: list[Example]


def explain(site: Components, texts: Sequence[str], match: Match) -> Explanation:
    label = next(iter(match.labels), None)
    cited = cite(site, match.model_copy(update={"label": label}))
    part = "\n".join(deciding_part(texts, match))
    by_its_words = label and part and not {"account", "corrected"}.intersection(match.reasons)
    return Explanation(
        gallery=match.gallery,
        label=label,
        policy_text=cited.policy_text or None,
        span=part if match.span and part else None,
        words=_weights(site, part, match.gallery, label) if label and by_its_words else [],
        correction=site.examples.correction_of(texts, match),
        examples=site.examples.nearest_to(texts, match),
    )


def _weights(site: Components, text: str, gallery: str, label: str) -> list[Weight]:
    """A linear fit to the scores of random halves of the text, so it suits any kind of evidence.

    Leaving out one word at a time says little, since the others then make up for it.
    """
    try:
        (snapshot,) = (each for each in site.scorer.watcher.refresh() if each.gallery == gallery)
        model = snapshot.shadow if snapshot.policy.classes[label].shadow else snapshot.live
    except (HolueError, ValueError, KeyError):
        return []
    words = site.embedder.plain(text).split()[:READ]
    pieces = [" ".join(some)[:200] for some in chunked(words, math.ceil(len(words) / PIECES) or 1)]
    kept = np.random.default_rng(0).random((TRIES // 2, len(pieces))) < 0.5
    kept = np.concatenate([kept, ~kept])  # so that each piece is in exactly half of them
    now, tries = datetime.now(UTC), (" ".join(compress(pieces, each)) for each in kept)
    items = (Item("", "", now, [each], is_plain=True) for each in tries)
    decisions = site.scorer.decide(items, [replace(snapshot, live=model, shadow=None)])
    scores = np.array([_score(each.matches[0], label) for each in decisions])
    weights = np.linalg.lstsq(kept - 0.5, scores - scores.mean())[0].tolist()
    found = [Weight(words=x, weight=weight) for x, weight in zip(pieces, weights, strict=True)]
    found.sort(key=lambda each: -each.weight)
    return [each for each in found[:SHOWN] if each.weight >= SLIGHT]


def _score(match: Match, label: str) -> float:
    """A class that is no candidate has at most the last one's."""
    scores = {each.label: each.score for each in match.candidates}
    return scores.get(label, min(scores.values(), default=0))
