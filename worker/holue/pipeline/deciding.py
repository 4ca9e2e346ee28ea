"""Joins an item's matches and rules into its decision."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from holue.encoder.batch import Encoded
from holue.messages import (
    BY_RULE,
    IN_DOUBT,
    UNTRUSTED,
    AppliedRule,
    Decision,
    Item,
    Match,
)
from holue.pipeline.matching import LOG_ODDS, blank_match, match_posts, score_parts
from holue.pipeline.shares import Likelihoods
from holue.pipeline.unsupported import discount, find_unread
from holue.standing import bounded, mildest, severest, standing_action
from holue.text.language import language_of
from holue.text.posts import Post
from holue_gallery.model.fuser import log_odds_of_known
from holue_gallery.policy import Action, Policy
from holue_gallery.storage.snapshot import Snapshot
from holue_kernels import Kernel

REVIEWED = UNTRUSTED | IN_DOUBT | BY_RULE


class Handling(NamedTuple):
    """The settings for what holue cannot be sure of."""

    cap: Action
    unreadable: Action | Literal["review"]
    family: str | None  # the backbone's, which says what languages it reads


class Read(NamedTuple):
    """What is known of an item before it is scored."""

    item: Item
    post: Post
    rules: list[AppliedRule]

    @property
    def chosen(self) -> Sequence[str]:
        """The galleries that a caller or a rule has limited it to, if any."""
        return _chosen(self.item, self.rules)


KernelFor = Callable[[Snapshot], Kernel]
# By gallery, then by their places in the batch: the matches of items that stand for their accounts.
Followed = Mapping[str, Mapping[int, Match]]
Follow = Callable[[Sequence[Read], Encoded, Sequence[Snapshot], KernelFor], Followed]


@torch.inference_mode()
def decide(
    batch: Sequence[Read],
    encoded: Encoded,
    snapshots: Sequence[Snapshot],
    kernel_for: KernelFor,
    handling: Handling,
    follow: Follow | None = None,
) -> tuple[list[Decision], Likelihoods]:
    """A decision for each item, and what the batch says of the galleries' unknown shares.

    `encoded` has a row for each part of each post.
    """
    posts = [each.post for each in batch]
    followed = follow(batch, encoded, snapshots, kernel_for) if follow else {}
    needed = [each for each in snapshots if len(followed.get(each.gallery, ())) < len(batch)]
    alone, evidence = _match_each(posts, encoded, needed, kernel_for)
    by_gallery = [
        [followed.get(name, {}).get(n) or alone[name][n] for n in range(len(batch))]
        for name in (snapshot.gallery for snapshot in snapshots)
    ]
    now, of_parts, decisions = datetime.now(UTC), iter(encoded.problems), []
    for place, (read, *matches) in enumerate(zip(batch, *by_gallery, strict=True)):
        (item, post, rules), chosen = read, read.chosen
        problems = _problems(post, [next(of_parts) for _ in post.parts])
        if not snapshots:  # so nothing went unread: rules see all of a post, in any script
            problems = [each for each in problems if each == "empty"]
        language = language_of(post)
        if unread := find_unread(post, language, "unknown_tokens" in problems, handling.family):
            for match, snapshot in zip(matches, snapshots, strict=True):
                discount(match, snapshot, unread, ask=handling.unreadable == "review")
        if chosen:
            matches = [match for match in matches if match.gallery in chosen] or matches
        if chosen or unread or problems:
            _leave_out(evidence, place, [] if "empty" in problems else matches)
        decisions.append(combine(item, matches, problems, rules, handling, now, language.code))
    counted = {
        snapshot.uuid: evidence[snapshot.gallery][np.isfinite(evidence[snapshot.gallery])]
        for snapshot in snapshots
        if snapshot.gallery in evidence
    }
    return decisions, counted


def _leave_out(evidence: dict[str, NDArray[np.float32]], place: int, matches: list[Match]) -> None:
    """A post is no part of a gallery's traffic unless the gallery was asked, and could read it."""
    read_by = {match.gallery for match in matches if "unsupported_language" not in match.reasons}
    for gallery in evidence.keys() - read_by:
        evidence[gallery][place] = np.nan


def _match_each(
    posts: Sequence[Post], encoded: Encoded, snapshots: Sequence[Snapshot], kernel_for: KernelFor
) -> tuple[dict[str, list[Match]], dict[str, NDArray[np.float32]]]:
    """By gallery: each post's match, and its evidence if the gallery can estimate its share."""
    scored = [score_parts(posts, encoded, each, kernel_for(each)) for each in snapshots]
    tables = [table for each in scored for table in each]
    # Their one read-back from the device.
    widths = [table.shape[1] for table in tables]
    read = iter(torch.cat(tables, 1).cpu().split(widths, 1) if tables else [])
    matches, evidence = {}, {}
    for snapshot, each in zip(snapshots, scored, strict=True):
        own = [next(read) for _ in each]
        rows = [table.tolist() for table in own]
        matches[snapshot.gallery] = match_posts(posts, encoded, snapshot, rows)
        if snapshot.live and snapshot.policy.can_estimate_share:
            evidence[snapshot.gallery] = _evidence(posts, own[0], snapshot.policy)
    return matches, evidence


def _evidence(posts: Sequence[Post], table: torch.Tensor, policy: Policy) -> NDArray[np.float32]:
    """The logarithm of each post's likelihood ratio, by the most suspect part that is read."""
    of_parts = table[:, LOG_ODDS].numpy() - np.float32(log_odds_of_known(policy.unknown_share))
    if len(of_parts) == len(posts):
        return of_parts
    counts = np.array([len(post.parts) for post in posts])
    wholes = counts.cumsum() - counts
    return of_parts[wholes] if policy.style else np.maximum.reduceat(of_parts, wholes)


def unscored(
    item: Item, rules: list[AppliedRule], snapshots: Sequence[Snapshot], handling: Handling
) -> Decision:
    chosen = _chosen(item, rules)
    asked = [each for each in snapshots if each.gallery in chosen] or snapshots
    matches = [blank_match(snapshot, "scoring_failed") for snapshot in asked]
    return combine(item, matches, ["scoring_failed"], rules, handling, datetime.now(UTC))


def _chosen(item: Item, rules: list[AppliedRule]) -> Sequence[str]:
    if item.galleries or not rules:
        return item.galleries
    return next((rule.galleries for rule in rules if rule.galleries), ())


def combine(
    item: Item,
    matches: list[Match],
    problems: list[str],
    rules: list[AppliedRule],
    handling: Handling,
    now: datetime,
    language: str | None = None,
) -> Decision:
    reasons, p_error = [*problems], 0.0
    for match in matches:
        reasons += match.reasons
        p_error = max(p_error, match.p_error)
    reasons += item.notes
    least: Action = "allow"
    if not UNTRUSTED.isdisjoint(reasons):
        least = mildest("flag", handling.cap)
    if "unsupported_language" in reasons and handling.unreadable != "review":
        least = severest(least, handling.unreadable)
    pending = not REVIEWED.isdisjoint(reasons)
    if rules:
        asked = ["rule_failed" if rule.failed else "rule" for rule in rules if rule.review]
        # Nobody is asked about what a rule has settled, unless its author may need help or
        # may have been banned.
        settled = bounded("allow", rules) == "block" or any(rule.exempt for rule in rules)
        settled &= "self_harm" not in reasons and "account" not in reasons
        pending = bool(asked) or (pending and not settled)
        reasons += asked
    return Decision(
        decision_id=item.decision_id,
        decided_at=now,
        id=item.id,
        item_at=item.at,
        context=item.context,
        status="pending" if pending else "final",
        action=standing_action(matches, rules, reasons, handling.cap, least),
        p_error=p_error,
        reasons=list(dict.fromkeys(reasons)),
        matches=matches,
        language=language,
        author=item.author,
        rules=rules,
    )


def _problems(post: Post, of_parts: list[list[str]]) -> list[str]:
    """A script is unknown if the whole's or the main part's is, and any part can be too long."""
    if not (post.too_long or any(of_parts)):
        return []
    found = ["unknown_tokens"] if any("unknown_tokens" in each for each in of_parts[:2]) else []
    if post.too_long or any("too_long" in each for each in of_parts):
        return ["too_long", *found]
    return ["empty"] if all("empty" in each for each in of_parts) else found
