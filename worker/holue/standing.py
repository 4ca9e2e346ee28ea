"""The action that stands for an item, and what it rests on. Pure functions.

Every revision gets its action here: a worker's, a verdict's and an expiry's. So does every button
that names one.
"""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, Protocol

from holue.messages import IN_DOUBT, AppliedRule, Decision, Match
from holue_gallery.policy import SEVERITY, Action

_severity = SEVERITY.__getitem__


class MatchGist(Protocol):
    """As much of a match as an action depends on."""

    @property
    def action(self) -> Action: ...

    @property
    def reasons(self) -> Sequence[str]: ...


class Grounds(NamedTuple):
    """What a decision's action rests on. One that allows has no matches and no rules."""

    matches: list[Match]
    rules: list[AppliedRule]
    taken_by: Literal["holue", "person", "both"]


def standing_action(
    matches: Sequence[MatchGist],
    rules: Sequence[AppliedRule],
    reasons: Collection[str],
    cap: Action,
    least: Action = "allow",
) -> Action:
    """A match in doubt counts for no more than `cap`, and holue's own answer is at `least` this.

    Rules bound holue's own answer, and never a match that a person has judged.
    """
    own, judged = [least], list[Action]()
    for match in matches:
        if is_judged(match):
            judged.append(match.action)
        elif IN_DOUBT.isdisjoint(match.reasons):
            own.append(match.action)
        else:
            own.append(mildest(match.action, cap))
    automatic = unreviewed(bounded(severest(*own), rules), reasons)
    return severest(automatic, *judged)


def bounded(action: Action, rules: Sequence[AppliedRule]) -> Action:
    """The action within the rules' limits. Where they disagree, the earlier has the last word."""
    for rule in reversed(rules):
        if not rule.overruled:
            action = severest(action, rule.at_least or "allow")
        action = mildest(action, rule.at_most or "block")
    return action


def unreviewed(action: Action, reasons: Collection[str]) -> Action:
    """Only a person blocks what may be self-harm, whatever other galleries and settings say."""
    return "flag" if action == "block" and "self_harm" in reasons else action


def grounds(decision: Decision) -> Grounds:
    if decision.action == "allow":
        return Grounds([], [], "person" if decision.status == "reviewed" else "holue")
    matches = [match for match in decision.matches if match.action != "allow"]
    rules = [rule for rule in decision.rules if demands(rule, decision.action)]
    if decision.status != "reviewed":
        return Grounds(matches, rules, "holue")
    # A verdict upholds or overrules every rule, but it may leave a gallery's match unasked.
    chosen = [match.action for match in matches if is_judged(match)]
    by_a_person = bool(rules) or decision.action in chosen
    return Grounds(matches, rules, "person" if by_a_person else "both")


def demands(rule: AppliedRule, action: Action) -> bool:
    """Whether the rule asks for this action at least."""
    if rule.failed or rule.overruled:
        return False
    return SEVERITY[rule.at_least or "allow"] >= SEVERITY[action]


def is_judged(match: MatchGist) -> bool:
    """Whether it has the label that a person gave."""
    return "reviewed" in match.reasons


def severest(*actions: Action) -> Action:
    return max(actions, key=_severity)


def mildest(*actions: Action) -> Action:
    return min(actions, key=_severity)
