"""The starter's classes as scores, for the calls that other services' clients make."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from fastapi import Request
from more_itertools import flatten, split_into

from holue.messages import Decision, Item, text_item
from holue.text.posts import read_post
from holue.text.rendering import Role
from holue.web.api.scoring import decide
from holue.web.dialects import Refusal
from holue.web.site import Components
from holue_gallery.errors import HolueError
from holue_gallery.policy import PROFANITY, SEVERITY
from holue_gallery.storage.snapshot import Snapshot

LONGEST_TEXT = 100_000  # characters
# A longer text is scored in pieces. So much prose fits the encoder, and denser text is cut again.
PIECE, OVERLAP = 12_000, 200  # characters


class Piece(NamedTuple):
    """A stretch of a text, decided whole and part by part."""

    whole: Decision
    parts: Sequence[Decision]

    @property
    def counted(self) -> list[Decision]:
        """A person's correction of the whole holds for its parts too."""
        return [self.whole] if "corrected" in self.whole.reasons else [self.whole, *self.parts]


class TextScores(NamedTuple):
    pieces: list[Piece]

    @property
    def decision(self) -> Decision:
        """The most severe of its pieces'."""
        wholes = (piece.whole for piece in self.pieces)
        return max(wholes, key=lambda each: SEVERITY[each.action])

    @property
    def classes(self) -> set[str]:
        """Those that it is in, where holue would act on it."""
        acted_on = (piece for piece in self.pieces if piece.whole.action != "allow")
        decisions = flatten(piece.counted for piece in acted_on)
        return {name for each in decisions for name in each.matches[0].classes}

    @property
    def is_unread(self) -> bool:
        """Whether the backbone could read none of it, so that its scores are noise."""
        foreign = all("unsupported_language" in piece.whole.reasons for piece in self.pieces)
        return foreign and not self.classes

    def probability(self, classes: Collection[str]) -> float:
        """That it is in one of these classes: the highest among its pieces and their parts."""
        decisions = flatten(piece.counted for piece in self.pieces)
        return max(_probability(each, classes) for each in decisions)


def starter_gallery(site: Components, wanted: object = None) -> Snapshot:
    """The one of that name, or else the first that the service has."""
    try:
        starters = [each for each in site.scorer.watcher.refresh() if each.policy.starter]
    except HolueError:
        starters = []
    if not starters:
        detail = (
            "this call needs a starter gallery; `holue gallery create NAME --starter` makes one"
        )
        raise Refusal(detail, 503)
    return next((each for each in starters if each.gallery == wanted), starters[0])


def scored_classes(starter: Snapshot) -> set[str]:
    return {name for name, each in starter.policy.classes.items() if not each.shadow}


async def score_texts(
    request: Request, site: Components, size: int, texts: Sequence[str], starter: Snapshot
) -> list[TextScores]:
    """Each is read to its end: callers publish what is refused, and can hide abuse in the rest."""
    scores = [TextScores([]) for _ in texts]
    waiting = [(number, piece) for number, text in enumerate(texts) for piece in _cut(text)]
    while waiting:
        pieces = await _decide(request, site, size, [text for _, text in waiting], starter)
        too_dense = []
        for (number, text), piece in zip(waiting, pieces, strict=True):
            if "too_long" in piece.whole.reasons and len(text) > 4 * OVERLAP:
                too_dense += [(number, half) for half in _halves(text)]
            else:
                scores[number].pieces.append(piece)
        waiting = too_dense
    return scores


def _cut(text: str) -> list[str]:
    return [text] if len(text) <= PIECE else [*flatten(map(_cut, _halves(text)))]


def _halves(text: str) -> tuple[str, str]:
    """They overlap, so that a sentence in the middle is whole in one of them."""
    middle = len(text) // 2
    return text[: middle + OVERLAP], text[middle - OVERLAP :]


async def _decide(
    request: Request, site: Components, size: int, texts: Sequence[str], starter: Snapshot
) -> list[Piece]:
    def read() -> tuple[list[Item], list[int]]:
        items = [_with_its_parts(text, starter) for text in texts]
        return [*flatten(items)], [*map(len, items)]

    decisions, counts = await decide(request, site, size, read)
    return [Piece(whole, parts) for whole, *parts in split_into(decisions, counts)]


def _with_its_parts(text: str, starter: Snapshot) -> list[Item]:
    """A decision has the scores of one part, and a threat must not hide beside a part with spam."""
    item = replace(text_item(text), galleries=(starter.gallery,), is_plain=True)
    _, *parts = read_post(item, "none").parts
    return [item, *(replace(item, texts=part.texts) for part in parts if part.role != Role.LINK)]


def _probability(decision: Decision, classes: Collection[str]) -> float:
    """A match shares it among its five candidates, but each class that a text is in gets all."""
    (match,) = decision.matches
    if not {"non_finite", "scoring_failed"}.isdisjoint(decision.reasons):
        raise Refusal("the model could not score this text", 503)
    if "corrected" in match.reasons or "empty" in decision.reasons:
        return (1 - match.p_error) * (match.label in classes)
    if match.profanity is not None and PROFANITY in classes:
        return match.profanity
    counted = {*classes, *match.classes} if {*classes} & {*match.classes} else classes
    return min(sum(each.probability or 0 for each in match.candidates if each.label in counted), 1)
