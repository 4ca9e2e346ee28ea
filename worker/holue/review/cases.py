"""What a moderator is shown."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from holue.messages import TOSS_UP, Decision, Match, Time
from holue.review.items import QueuedItem, ReviewKind
from holue.review.questions import in_question, question
from holue.review.revising import demanded_by_rules
from holue.standing import demands
from holue.text.language import UNDETERMINED

APART = 256  # of an item's texts: the rest are shown as one
BY_REASON = {
    "too_long": "It is too long to have been read to the end.",
    "unknown_tokens": "Most of it is in letters that the model does not know.",
    "non_finite": "The model gave no usable score.",
    "scoring_failed": "Scoring it failed.",
}
BY_KIND = {
    "audit": "It was drawn at random, to measure how often holue is wrong.",
    "appeal": "The decision has been appealed.",
}
BY_MATCH = {
    "account": "This account's recent posts, taken together, read like those of {label}.",
    "always_review": "Every match of {label} is checked by a person.",
    "buried": "Only part of it matches {label}, or it quotes someone, so it may be a warning.",
    "pooled": "It matches {label} over more texts than the gallery could be calibrated for.",
    "self_harm": "Its author may be at risk of self-harm, so only a person can block it.",
    "disguised": "Some of its words look disguised, and holue could not make them out.",
    "thin": "The gallery has too few texts to say how sure a match of {best} is.",
}


class Member(BaseModel):
    decision_id: str
    id: str
    texts: list[str]
    context: Any


class Case(Member):
    kind: ReviewKind
    why: list[str]
    note: str | None
    truncated: bool
    deadline: Time
    decision: Decision
    decided_by: str | None  # the moderator, if the decision is a verdict
    questions: list[Match]  # the matches that the verdict is on
    near_copies: list[Member]  # leased with it

    @property
    def suggested(self) -> dict[str, str | None]:
        return {match.gallery: match.label for match in self.questions}


def asking_the_same(items: Sequence[QueuedItem]) -> list[QueuedItem]:
    """Those that ask what the first does."""
    asked = [(item, question(item.decision, item.whole)) for item in items if item.decision]
    return [item for item, each in asked if each == asked[0][1]]


def make_case(items: Sequence[QueuedItem]) -> Case | None:
    """None if no text is left to show. A copy that has come to ask something else waits."""
    shown = [(i, i.decision, i.content) for i in asking_the_same(items) if i.decision and i.content]
    if not shown:
        return None
    members = [
        Member(
            decision_id=item.id,
            id=decision.id,
            texts=_shown(content.texts),
            context=decision.context,
        )
        for item, decision, content in shown
    ]
    item, decision, content = shown[0]

    def size(member: Member) -> int:
        return sum(map(len, member.texts)) // 20

    return Case(
        **dict(members[0]),
        kind=item.kind,
        why=explain(decision, item.kind) + _about_rules(decision),
        note=content.note,
        truncated=content.truncated,
        deadline=datetime.fromtimestamp(item.deadline, UTC),
        decision=decision,
        decided_by=item.by if decision.status == "reviewed" else None,
        questions=in_question(decision, item.whole),
        # The one that is most unlike the first may be a warning that quotes it.
        near_copies=sorted(members[1:], key=lambda m: -abs(size(m) - size(members[0]))),
    )


def explain(decision: Decision, kind: ReviewKind) -> list[str]:
    if decision.status != "pending":
        return [BY_KIND.get(kind, "It was sent for review.")]
    lines = [BY_KIND[kind]] if kind == "appeal" else []
    lines += [BY_REASON[reason] for reason in decision.reasons if reason in BY_REASON]
    if "unsupported_language" in decision.reasons and decision.language == UNDETERMINED:
        lines.append("The model cannot read its language.")
    elif "unsupported_language" in decision.reasons and decision.language not in (None, "en"):
        lines.append(f"The model cannot read its language, which seems to be {decision.language}.")
    for match in decision.matches:
        names = {
            "label": match.label,
            "best": match.candidates[0].label if match.candidates else "",
        }
        estimated = {"thin", "disguised"}.isdisjoint(match.reasons) and match.candidates
        if "unsupported_language" in match.reasons and not match.label:
            estimated = False  # its scores say nothing of what it comes close to
        if "uncertain" in match.reasons and estimated:
            chance = f"holue is wrong about {match.p_error:.0%} of items like it."
            if match.p_error == TOSS_UP:  # which was set, and not measured
                chance = "holue cannot tell."
            lines.append(f"{_doubt(match)}: {chance}")
        lines += [
            BY_MATCH[reason].format(**names) for reason in match.reasons if reason in BY_MATCH
        ]
    return lines


def _about_rules(decision: Decision) -> list[str]:
    lines, demanded = [], demanded_by_rules(decision)
    for rule in decision.rules:
        if rule.review:
            what = "could not be worked out for it" if rule.failed else "sends it to review"
            lines.append(f"The rule “{rule.name}” {what}.")
        if demanded != "allow" and demands(rule, demanded):
            lines.append(
                f"The rule “{rule.name}” would {demanded} it. Confirming upholds that, and a "
                "milder verdict overrules it."
            )
    return lines


def _shown(texts: list[str]) -> list[str]:
    return texts if len(texts) <= APART else [*texts[:APART], "\n".join(texts[APART:])]


def _doubt(match: Match) -> str:
    best, *others = match.candidates
    if match.label is None:
        return f"It matches no class, but comes close to {best.label}"
    if others and others[0].score >= others[0].threshold:
        return f"It matches both {best.label} and {others[0].label}"
    return f"It matches {match.label}, but not clearly"
