"""What becomes of a gallery's matches for the posts that the backbone cannot read."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from more_itertools import flatten

from holue.encoder.languages import reads
from holue.messages import TOSS_UP
from holue.pipeline.deciding import Fallbacks
from holue.pipeline.matches import ALLOW, Answer, Matches
from holue.pipeline.overruling import in_no_class
from holue.pipeline.reasons import Reason, has
from holue.pipeline.table import Table
from holue.text.language import Language
from holue_gallery.storage.snapshot import BACKGROUND, Snapshot

LEAST_DOUBT = 0.05  # of an allow, however rare the gallery's classes are said to be
_LATIN_WORD = re.compile(r"[A-Za-z]{3}")


class Unread(NamedTuple):
    """A post that the backbone cannot read."""

    language: Language
    unknown_letters: bool  # most of its letters are not in the backbone's vocabulary
    wholly: bool  # nothing in it could explain a match


def discount(
    table: Table,
    snapshots: Sequence[Snapshot],
    matches: Sequence[Matches],
    family: str | None,
    fallbacks: Fallbacks,
) -> list[Matches]:
    """Takes the noise out of those posts' matches, and makes their `p_error` honest."""
    unread, ask = _find_unread(table, family), fallbacks.unreadable == "review"
    discounted = []
    for snapshot, own in zip(snapshots, matches, strict=True):
        rows = unread if snapshot.policy.kind == "topic" else {}
        answers = {row: _discounted(own, row, snapshot, unread[row], ask) for row in rows}
        discounted.append(own.with_answers(answers))
    return discounted


def _find_unread(table: Table, family: str | None) -> dict[int, Unread]:
    """By their rows, the posts that a backbone of that family cannot read."""
    foreign = {each for each in {*table.languages} if not reads(family, each.code or "en")}
    unknown = has(table.problems, Reason.UNKNOWN_TOKENS).tolist()
    found = {}
    for post, (language, unknown_letters) in enumerate(zip(table.languages, unknown, strict=True)):
        if not (unknown_letters or language in foreign):
            continue
        if family == "english":
            wholly = not language.may_be_english
        else:  # its vocabulary has many more languages than it is known to read
            texts = flatten(table.posts.texts[table.parts_of(post)])
            wholly = unknown_letters and not any(map(_LATIN_WORD.search, texts))
        found[post] = Unread(language, unknown_letters, wholly)
    return found


def _discounted(
    matches: Matches, row: int, snapshot: Snapshot, unread: Unread, ask: bool
) -> Answer:
    """With `ask`, the doubt that this adds can send the post to review."""
    answer, language = matches.answer(row), unread.language
    is_corrected = Reason.CORRECTED in answer.reasons
    was_read_by_a_person = is_corrected and not answer.p_error
    if was_read_by_a_person or Reason.NON_FINITE in answer.reasons:
        return answer
    if not unread.unknown_letters and _is_taught(answer.label, snapshot, language):
        return answer

    acts = bool(answer.label) and answer.severity != ALLOW
    # Or 1 - 0.9 would fall short of 0.1.
    doubt = 0.0 if acts else max(round(1 - snapshot.unknown_share, 9), LEAST_DOUBT)
    if unread.wholly and not is_corrected and Reason.DISGUISED not in answer.reasons:
        # A near miss has its doubt from the nearest class.
        nearest = [matches.candidates[row, 0], *matches.reached(row)]
        answer = _without_noise(answer, nearest, snapshot)
        if acts:
            # If it was dropped, it may have had its cause in a word that both languages share.
            # If it stands, any post in this language may be like the class's examples.
            doubt, ask = TOSS_UP, ask or bool(answer.label)

    reasons = answer.reasons | Reason.UNSUPPORTED_LANGUAGE
    if unread.unknown_letters and not language.is_foreign and not answer.label:
        doubt, ask = TOSS_UP, True  # they spell no language, so they may be a disguise
        reasons |= Reason.DISGUISED
    if ask and doubt and doubt >= snapshot.policy.review_above:
        reasons |= Reason.UNCERTAIN
    return answer._replace(p_error=max(answer.p_error, doubt), reasons=reasons)


def _is_taught(label: str | None, snapshot: Snapshot, language: Language) -> bool:
    """Whether the background and that class have texts in that language; with no class, all."""
    every_class = snapshot.live.labels if snapshot.live else []
    needed = [BACKGROUND, label] if label else [BACKGROUND, *every_class]
    return all(language.code in snapshot.languages.get(each, ()) for each in needed)


def _without_noise(answer: Answer, nearest: list[str | None], snapshot: Snapshot) -> Answer:
    """An English model judges a foreign post by the odd word that it knows.

    A class with foreign examples keeps its matches, whichever language the post is taken for.
    """
    if answer.shadow and answer.shadow.label not in snapshot.languages:
        answer = answer._replace(shadow=None)
    if snapshot.languages.keys().isdisjoint(nearest):
        answer = in_no_class(answer, snapshot.policy)._replace(span=None, profanity=math.nan)
    return answer
