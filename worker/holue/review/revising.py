"""The decisions that follow a worker's: by a verdict, an undo, an expiry or an edit of the post.

They are pure functions.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from holue.messages import UNTRUSTED, AppliedRule, Decision, Match
from holue.review.questions import is_settled
from holue.standing import severest, standing_action
from holue_gallery.policy import SEVERITY, Action

Labels = Mapping[str, str | None]  # by gallery
EXPIRY = 1


def later(revision: int, now: float) -> int:
    """A person's revision grows with the clock, so it needs no counter that could be lost."""
    return max(int(now * 1000), revision + 1, EXPIRY + 1)


def reviewed(
    decision: Decision,
    labels: Labels,
    actions: Mapping[str, Action],
    cap: Action,
    revision: int,
    now: float,
    upheld: Action = "allow",
) -> Decision:
    """A match that the verdict leaves out stays as it was, and capped if it was in doubt.

    The person upholds the rules that demand no more than `upheld` or than their own labels do, and
    overrules the others.
    """
    matches = [
        _judged(match, labels[match.gallery], actions[match.gallery])
        if match.gallery in labels
        else _unasked(match)
        for match in decision.matches
    ]
    reasons = [*(each for each in decision.reasons if each != "reviewed"), "reviewed"]
    by_labels = standing_action(matches, _overruling(decision, "allow"), reasons, cap)
    rules = _overruling(decision, severest(by_labels, upheld))
    return revised(
        decision,
        revision,
        now,
        status="reviewed",
        action=standing_action(matches, rules, reasons, cap),
        p_error=max((match.p_error for match in matches), default=0.0),
        reasons=reasons,
        matches=matches,
        rules=rules,
    )


def demanded_by_rules(decision: Decision) -> Action:
    """What a verdict that upholds its rules leads to at least. One that failed demands nothing."""
    worked_out = [rule for rule in decision.rules if not rule.failed]
    return standing_action([], worked_out, decision.reasons, "allow")


def _judged(match: Match, label: str | None, action: Action) -> Match:
    changes = {"label": label, "action": action, "p_error": 0.0, "reasons": ["reviewed"]}
    if label != match.label:
        changes |= {"span": None, "also": None}
    return match.model_copy(update=changes)


def _unasked(match: Match) -> Match:
    """A verdict on a later post must not seem to say whom its account resembles."""
    return match.model_copy(update={"label": None}) if is_settled(match) else match


def _overruling(decision: Decision, action: Action) -> list[AppliedRule]:
    """Its rules, of which those that would lead to more than this action are overruled."""
    anew = [rule.model_copy(update={"overruled": rule.failed}) for rule in decision.rules]
    together = standing_action([], anew, decision.reasons, "allow")
    if SEVERITY[together] > SEVERITY[action]:  # one alone may demand more, and be capped
        for rule in anew:
            rule.overruled |= SEVERITY[rule.at_least or "allow"] > SEVERITY[action]
    return anew


def expired(decision: Decision, to: Action | Literal["keep"], last: int, now: float) -> Decision:
    """A confident match keeps its action, and what could not be trusted is never allowed."""
    only_a_person_bans = to == "block" and "account" in decision.reasons
    least = decision.action if to == "keep" or only_a_person_bans else to
    if UNTRUSTED.intersection(decision.reasons):
        least = severest(least, "flag")
    action = standing_action(decision.matches, decision.rules, decision.reasons, "allow", least)
    revision = later(last, now) if last else EXPIRY  # after an undo, it must outrank that
    return revised(decision, revision, now, status="expired", action=action)


def superseded(
    of_post: Decision,
    decision_id: str,
    item_at: datetime,
    by: str,
    action: Action,
    revision: int,
    now: float,
) -> Decision:
    """The last revision of a decision whose post has been decided again, `by` a later one.

    It repeats that one's `action`, so that no consumer lifts a restriction by it. `of_post` is a
    decision on any version of the post, and gives its id, author, context and galleries.
    """
    blank: dict[str, Any] = dict.fromkeys(["label", "also", "profanity", "span", "shadow"])
    blank |= {"action": "allow", "p_error": 0.0, "reasons": [], "candidates": []}
    return Decision(
        decision_id=decision_id,
        revision=revision,
        decided_at=datetime.fromtimestamp(now, UTC),
        id=of_post.id,
        item_at=item_at,
        context=of_post.context,
        status="final",
        action=action,
        p_error=0.0,
        reasons=["superseded"],
        matches=[match.model_copy(update=blank) for match in of_post.matches],
        author=of_post.author,
        superseded_by=by,
    )


def revised(decision: Decision, revision: int, now: float, **changes: Any) -> Decision:
    at = datetime.fromtimestamp(now, UTC)
    return decision.model_copy(update={"revision": revision, "decided_at": at, **changes})
