"""What becomes of a gallery's match for a post that the backbone cannot read."""

import re
from typing import NamedTuple

from holue.encoder.languages import reads
from holue.messages import TOSS_UP, Match
from holue.pipeline.overruling import settle
from holue.text.language import Language
from holue.text.posts import Post
from holue_gallery.storage.snapshot import BACKGROUND, Snapshot

LEAST_DOUBT = 0.05  # of an allow, however rare the gallery's classes are said to be
_LATIN_WORD = re.compile(r"[A-Za-z]{3}")


class Unread(NamedTuple):
    """A post that the backbone cannot read."""

    language: Language
    unknown_letters: bool  # most of its letters are not in the backbone's vocabulary
    wholly: bool  # nothing in it could explain a match


def find_unread(
    post: Post, language: Language, unknown_letters: bool, family: str | None
) -> Unread | None:
    """None if a backbone of that family reads the post."""
    if not unknown_letters and reads(family, language.code or "en"):
        return None
    if family == "english":
        wholly = not language.may_be_english
    else:  # its vocabulary has many more languages than it is known to read
        texts = (text for part in post.parts for text in part.texts)
        wholly = unknown_letters and not any(map(_LATIN_WORD.search, texts))
    return Unread(language, unknown_letters, wholly)


def discount(match: Match, snapshot: Snapshot, unread: Unread, ask: bool) -> None:
    """Take the noise out of a match, and make its `p_error` honest.

    With `ask`, the doubt that this adds can send the post to review.
    """
    policy, language = snapshot.policy, unread.language
    is_corrected = "corrected" in match.reasons
    was_read_by_a_person = is_corrected and not match.p_error
    if policy.kind == "author" or was_read_by_a_person or "non_finite" in match.reasons:
        return
    if not unread.unknown_letters and _is_taught(match, snapshot, language):
        return

    acts = bool(match.label) and match.action != "allow"
    # Or 1 - 0.9 would fall short of 0.1.
    doubt = 0.0 if acts else max(round(1 - snapshot.unknown_share, 9), LEAST_DOUBT)
    if unread.wholly and not is_corrected and "disguised" not in match.reasons:
        _drop_noise(match, snapshot)
        if acts:
            # If it was dropped, it may have had its cause in a word that both languages share.
            # If it stands, any post in this language may be like the class's examples.
            doubt, ask = TOSS_UP, ask or bool(match.label)
    if unread.unknown_letters and not language.is_foreign and not match.label:
        doubt, ask = TOSS_UP, True  # they spell no language, so they may be a disguise
        match.reasons.append("disguised")
    match.p_error = max(match.p_error, doubt)
    if ask and doubt and doubt >= policy.review_above:
        match.reasons.append("uncertain")
    match.reasons = list(dict.fromkeys([*match.reasons, "unsupported_language"]))


def _is_taught(match: Match, snapshot: Snapshot, language: Language) -> bool:
    """Whether the background and its class have texts in that language; with no class, all."""
    every_class = snapshot.live.labels if snapshot.live else []
    needed = [BACKGROUND, match.label] if match.label else [BACKGROUND, *every_class]
    return all(language.code in snapshot.languages.get(label, ()) for label in needed)


def _drop_noise(match: Match, snapshot: Snapshot) -> None:
    """An English model judges a foreign post by the odd word that it knows.

    A class with foreign examples keeps its matches, whichever language the post is taken for.
    """
    if match.shadow and match.shadow.label not in snapshot.languages:
        match.shadow = None
    # A near miss has its doubt from the nearest class.
    labels = [c.label for n, c in enumerate(match.candidates) if not n or c.score >= c.threshold]
    if snapshot.languages.keys().isdisjoint(labels):
        settle(match, None, 0.0, [], snapshot.policy)
        match.span = match.profanity = None
