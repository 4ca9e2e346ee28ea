"""Joins an item's matches into its decision."""

from collections.abc import Sequence
from datetime import UTC, datetime

from holue.encoder.encoder import Encoded
from holue.matching import match_items
from holue.messages import Decision, Item, Match
from holue_gallery.policy import SEVERITY, Action
from holue_gallery.snapshot import Snapshot
from holue_kernels import Kernel

# Odd input must not be a way around moderation, so these are flagged until a person has looked.
UNTRUSTED = {"too_long", "unknown_tokens", "non_finite"}
# A match with one of these waits for a person before it does more than the cap allows.
IN_DOUBT = {"uncertain", "always_review", "buried", "pooled"}


def decide(
    items: Sequence[Item],
    encoded: Encoded,
    snapshots: Sequence[Snapshot],
    kernel: Kernel,
    cap: Action,
) -> list[Decision]:
    by_gallery = [match_items(items, encoded, snapshot, kernel) for snapshot in snapshots]
    now = datetime.now(UTC)
    return [
        combine(item, list(matches), problems, cap, now)
        for item, problems, *matches in zip(items, encoded.problems, *by_gallery, strict=True)
    ]


def combine(
    item: Item, matches: list[Match], problems: list[str], cap: Action, now: datetime
) -> Decision:
    def capped(action: Action) -> Action:
        return min(action, cap, key=SEVERITY.__getitem__)

    if all("corrected" in match.reasons for match in matches):
        problems = [each for each in problems if each != "unknown_tokens"]  # a person read it
    reasons = [*problems, *(reason for match in matches for reason in match.reasons), *item.notes]
    actions = [m.action if IN_DOUBT.isdisjoint(m.reasons) else capped(m.action) for m in matches]
    if not UNTRUSTED.isdisjoint(reasons):
        actions.append(capped("flag"))
    return Decision(
        decision_id=item.decision_id,
        decided_at=now,
        id=item.id,
        item_at=item.at,
        context=item.context,
        status="final" if (UNTRUSTED | IN_DOUBT).isdisjoint(reasons) else "pending",
        action=max(actions, key=SEVERITY.__getitem__),
        p_error=max(match.p_error for match in matches),
        reasons=list(dict.fromkeys(reasons)),
        matches=matches,
    )
