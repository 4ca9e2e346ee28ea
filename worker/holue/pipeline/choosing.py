"""From a gallery's matches for the parts of posts to one match for each post."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from holue.messages import TOSS_UP, Span
from holue.pipeline.matches import ALLOW, BLOCK, Matches, Objects
from holue.pipeline.matching import match_rows
from holue.pipeline.overruling import correct, find_corrections, without_empty
from holue.pipeline.reasons import IN_DOUBT, NONE, Mask, Reason, has, where
from holue.pipeline.scoring import RowScores
from holue.pipeline.table import Rows, Table
from holue.text.posts import WHOLE
from holue.text.rendering import Role
from holue.text.structure import is_program_text
from holue_gallery.model.model import CLOSE
from holue_gallery.policy import Policy
from holue_gallery.storage.snapshot import Snapshot

URGENT = Reason.SELF_HARM | Reason.NON_FINITE


def match_posts(table: Table, snapshot: Snapshot, scores: Sequence[RowScores] | None) -> Matches:
    """Blank ones, if the gallery has not scored the batch."""
    if not scores:
        return Matches.blank(snapshot, len(table))
    policy, role = snapshot.policy, table.posts.role
    parts = match_rows(snapshot, scores, len(role))
    parts = without_empty(parts, table.encoded.empty, policy)
    probes = np.where(parts.labelled, scores[0].probe, -1).astype(int)
    corrections = find_corrections(table, snapshot)

    deciding = table.wholes
    if not table.is_divided:
        matches = parts
    elif not policy.reads_parts:
        matches = parts.take(deciding)
    else:
        of_parts = {row: each for row, each in corrections.items() if role[row] != WHOLE}
        parts, overruled = correct(parts, of_parts, policy)
        parts = _doubted(parts, _spared(table, parts, snapshot) & ~overruled, policy)
        deciding = _deciding_parts(table, parts)
        matches = _joined(table, parts, deciding, policy)

    # A correction vouches for what a person saw, so not for hidden text.
    of_wholes = {table.owners[row]: x for row, x in corrections.items() if role[row] == WHOLE}
    of_wholes = {post: x for post, x in of_wholes.items() if role[deciding[post]] != Role.HIDDEN}
    matches, corrected = correct(matches, of_wholes, policy)
    spans = _spans(table, deciding, probes[deciding], matches.labelled & ~corrected, policy)
    matches = replace(matches, span=spans)
    if policy.reads_parts:
        matches = _held(table, matches, corrected, deciding, parts)
        disguised = table.posts.is_disguised & matches.scored & ~matches.labelled & ~corrected
        matches = _doubted(matches, disguised, policy, Reason.DISGUISED)
    return matches


def _spared(table: Table, parts: Matches, snapshot: Snapshot) -> Mask:
    """The parts of borrowed words that would have matched as the post's own."""
    posts = table.posts
    scale = snapshot.live.model.matcher.null.scale if snapshot.live else 0
    rise = -scale * np.log(posts.share)
    missed = (posts.role != WHOLE) & posts.borrowed & parts.scored & ~parts.labelled
    return _but_programs(table, missed & (parts.score >= parts.threshold - rise))


def _but_programs(table: Table, parts: Mask) -> Mask:
    """A program is like nothing in the background, so a score short of a match says little."""
    rest = parts.copy()
    for row in np.flatnonzero(parts & (table.posts.role == Role.CODE)):
        rest[row] = not any(map(is_program_text, table.posts.texts[row]))
    return rest


def _deciding_parts(table: Table, parts: Matches) -> Rows:
    """Each post's most severe match, and the main part's among equals; or else its nearest miss."""
    posts, labelled = table.posts, parts.labelled
    is_whole = posts.role == WHOLE
    # Where unknown texts are acted on, a title or a footer is not an unknown text.
    is_rival = labelled | (parts.severity == ALLOW)
    is_rival[table.mains] = True
    urgent = has(parts.reasons, URGENT)
    sure = labelled & ~posts.borrowed & ~has(parts.reasons, IN_DOUBT)
    doubt = np.where(labelled | is_whole, 0, parts.p_error)

    # The last key counts most. Parts that tie stay in their order, with the whole last.
    keys = is_whole, -doubt, ~sure, ~labelled, -parts.severity, ~urgent, ~is_rival, table.owners
    return np.lexsort(keys)[table.wholes]


def _joined(table: Table, parts: Matches, deciding: Rows, policy: Policy) -> Matches:
    """The deciding parts' matches, with the classes that the posts' other parts are in."""
    matches = parts.take(deciding)
    shadow, also, profanity = matches.shadow.copy(), matches.also.copy(), matches.profanity
    for row in np.flatnonzero(parts.shadow.astype(bool)):
        post = table.owners[row]
        shadow[post] = shadow[post] or parts.shadow[row]
    if policy.starter:
        profanity = np.fmax.reduceat(parts.profanity, table.wholes)
        in_a_class = table.any_part(parts.labelled | parts.also.astype(bool))
        for post in np.flatnonzero(in_a_class & (table.sizes > 1)).tolist():
            own = table.parts_of(post)
            names = _classes(parts.label[own], parts.also[own])
            also[post] = [
                n for n in names if policy.overlaps(n) and n != matches.label[post]
            ] or None
    return replace(matches, shadow=shadow, also=also, profanity=profanity)


def _classes(labels: Objects, also: Objects) -> list[str | None]:
    names = []
    for label, others in zip(labels, also, strict=True):
        names += [label, *(others or ())]
    return list(dict.fromkeys(names))


def _held(
    table: Table, matches: Matches, corrected: Mask, deciding: Rows, parts: Matches
) -> Matches:
    """Words that may be someone else's are blocked only by a person."""
    posts = table.posts
    seen_by_a_person = corrected & (matches.p_error == 0) & posts.is_plain
    blocks = matches.labelled & (matches.severity == BLOCK) & ~seen_by_a_person
    if not blocks.any():
        return matches
    # Beside a suspect quote, a post's own words may be a warning, which resembles what it warns of.
    is_quote = (posts.role == Role.QUOTE) | (posts.role == Role.CODE)
    is_close = _but_programs(table, is_quote & (parts.score >= parts.threshold - CLOSE))
    has_suspect_quote = table.any_part(is_close | (is_quote & parts.labelled))
    held = blocks & (posts.borrowed[deciding] | has_suspect_quote)
    return replace(matches, reasons=matches.reasons | where(held, Reason.BURIED))


def _doubted(matches: Matches, rows: Mask, policy: Policy, reason: Reason = NONE) -> Matches:
    """Those rows are a toss-up at best."""
    if not rows.any():
        return matches
    p_error = np.where(rows, matches.p_error.clip(min=TOSS_UP), matches.p_error)
    uncertain = rows & (p_error >= policy.review_above)
    reasons = matches.reasons | where(uncertain, Reason.UNCERTAIN) | where(rows, reason)
    return replace(matches, p_error=p_error, reasons=reasons)


def _spans(table: Table, deciding: Rows, probes: Rows, matched: Mask, policy: Policy) -> Objects:
    """For each post that matched by less than all of its text."""
    spans = np.empty(len(table), object)
    is_partial = (probes >= 0) | (table.posts.role[deciding] != WHOLE)
    for post in np.flatnonzero(matched & is_partial).tolist():
        spans[post] = _span(table, post, deciding[post], probes[post], policy)
    return spans


def _span(table: Table, number: int, row: int, probe: int, policy: Policy) -> Span | None:
    post = table.posts[number]
    part = post.parts[row - table.wholes[number]]
    if probe < 0:
        return post.span(part.passages[0], 0, len(part.texts[0]))
    text, start, end = table.encoded.place(probe, policy.pooling == "cls")
    return post.span(part.passages[text], start, end)
