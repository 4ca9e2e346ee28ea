"""Joins each item's matches and rules into its decision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import compress
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from holue import messages
from holue.messages import AppliedRule, Item
from holue.pipeline.matches import ACTIONS, ALLOW, Floats, Matches
from holue.pipeline.reasons import Bits, Mask, Reason, named, names_of, where
from holue.pipeline.table import Chosen, Rows, Table, chosen_galleries
from holue.standing import bounded, mildest, severest, standing_action
from holue_gallery.policy import SEVERITY, Action
from holue_gallery.storage.snapshot import Snapshot

REVIEWED = messages.UNTRUSTED | messages.IN_DOUBT | messages.BY_RULE


class Fallbacks(NamedTuple):
    """The settings for what holue cannot be sure of."""

    cap: Action
    unreadable: Action | Literal["review"]


@dataclass(frozen=True)
class Decisions:
    """A batch's decisions, as columns."""

    items: Sequence[Item]
    decided_at: datetime
    revision: NDArray[np.int64]
    pending: Mask
    severity: NDArray[np.int64]  # of the action
    p_error: Floats
    reasons: Bits
    matches: list[Matches]  # of each gallery
    asked: Mask  # galleries × items: whether that match is part of the decision
    languages: Sequence[str | None]
    rules: Sequence[list[AppliedRule]]

    def __len__(self) -> int:
        return len(self.items)

    @property
    def is_kept(self) -> Mask:
        """Whether each belongs in the records."""
        kept = (self.severity != ALLOW) | self.pending | (self.revision > 0)
        for matches, asked in zip(self.matches, self.asked, strict=True):
            kept |= matches.shadow.astype(bool) & asked
        return kept

    def take(self, rows: Rows) -> Self:
        return replace(
            self,
            items=[self.items[row] for row in rows],
            revision=self.revision[rows],
            pending=self.pending[rows],
            severity=self.severity[rows],
            p_error=self.p_error[rows],
            reasons=self.reasons[rows],
            matches=[each.take(rows) for each in self.matches],
            asked=self.asked[:, rows],
            languages=[self.languages[row] for row in rows],
            rules=[self.rules[row] for row in rows],
        )

    def over_budget(self, rows: Mask) -> Self:
        """Moderators have no time for those, so they are final. Their action stays capped."""
        reasons = self.reasons | where(rows, Reason.OVER_BUDGET)
        return replace(self, pending=self.pending & ~rows, reasons=reasons)


class _Gist(NamedTuple):
    action: Action
    reasons: Sequence[str]


def decide(table: Table, matches: list[Matches], fallbacks: Fallbacks) -> Decisions:
    # With no gallery, nothing went unread: rules see all of a post, in any script.
    problems = table.problems if matches else table.problems & Reason.EMPTY.value
    languages = [each.code for each in table.languages]
    return _join(table.items, problems, matches, table.rules, table.chosen, languages, fallbacks)


def unscored(
    items: Sequence[Item],
    rules: Sequence[list[AppliedRule]],
    snapshots: Sequence[Snapshot],
    fallbacks: Fallbacks,
) -> Decisions:
    """For items that break scoring."""
    matches = [Matches.blank(each, len(items), Reason.SCORING_FAILED) for each in snapshots]
    problems = np.full(len(items), Reason.SCORING_FAILED.value)
    chosen = chosen_galleries(items, rules)
    return _join(items, problems, matches, rules, chosen, [None] * len(items), fallbacks)


def _join(
    items: Sequence[Item],
    problems: Bits,
    matches: list[Matches],
    rules: Sequence[list[AppliedRule]],
    chosen: Chosen,
    languages: Sequence[str | None],
    fallbacks: Fallbacks,
) -> Decisions:
    asked = _asked([each.gallery for each in matches], chosen, len(items))
    reasons = problems | [named(item.notes).value if item.notes else 0 for item in items]
    p_error = np.zeros(len(items))
    for each, is_asked in zip(matches, asked, strict=True):
        reasons |= each.reasons * is_asked
        p_error = np.maximum(p_error, each.p_error * is_asked)

    # Few items differ in anything that an action depends on, so each kind is worked out once.
    columns = [reasons, *asked, *(m.severity for m in matches), *(m.reasons for m in matches)]
    rule_ids = (tuple(map(id, applied)) if applied else () for applied in rules)
    kinds = [*zip(rule_ids, *(column.tolist() for column in columns), strict=True)]
    outcomes = {}
    for kind, row in dict(zip(kinds, range(len(items)), strict=True)).items():
        gists = [
            _Gist(ACTIONS[each.severity[row]], names_of(each.reasons.item(row)))
            for each in compress(matches, asked[:, row])
        ]
        outcomes[kind] = _outcome(names_of(reasons.item(row)), gists, rules[row], fallbacks)
    pending, severity, by_rules = np.array([*map(outcomes.get, kinds)]).T

    return Decisions(
        items=items,
        decided_at=datetime.now(UTC),
        revision=np.zeros(len(items), int),
        pending=pending.astype(bool),
        severity=severity,
        p_error=p_error,
        reasons=reasons | by_rules,
        matches=matches,
        asked=asked,
        languages=languages,
        rules=rules,
    )


def _asked(galleries: list[str], chosen: Chosen, count: int) -> Mask:
    """An item that is limited to galleries that are not served gets all of them."""
    asked = np.ones((len(galleries), count), bool)
    for row, names in chosen.items():
        wanted = [gallery in names for gallery in galleries]
        if any(wanted):
            asked[:, row] = wanted
    return asked


def _outcome(
    reasons: Sequence[str], matches: list[_Gist], rules: list[AppliedRule], fallbacks: Fallbacks
) -> tuple[bool, int, int]:
    """Whether it waits for review, the severity of its action, and the reasons that rules add."""
    least: Action = "allow"
    if not messages.UNTRUSTED.isdisjoint(reasons):
        least = mildest("flag", fallbacks.cap)
    if "unsupported_language" in reasons and fallbacks.unreadable != "review":
        least = severest(least, fallbacks.unreadable)
    action = standing_action(matches, rules, reasons, fallbacks.cap, least)

    by_rules = named("rule_failed" if rule.failed else "rule" for rule in rules if rule.review)
    # Nobody is asked about what a rule has settled, unless its author may need help or may have
    # been banned.
    settled = bounded("allow", rules) == "block" or any(rule.exempt for rule in rules)
    settled &= "self_harm" not in reasons and "account" not in reasons
    in_doubt = not REVIEWED.isdisjoint(reasons)
    return bool(by_rules) or (in_doubt and not settled), SEVERITY[action], by_rules.value
