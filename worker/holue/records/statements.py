"""A statement of reasons, for an item's author. Its fields follow Article 17(3) of the DSA.

It is made of the platform's own wording, so it holds no user's text, no moderator's name, and no
name of an author gallery's class, which is another user's.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, computed_field

from holue.messages import AppliedRule, Decision, Match, Time
from holue.records.history import RecordHistory
from holue.settings import StatementWording
from holue.standing import grounds, is_judged
from holue_gallery.policy import Action, Kind

# The values of the European Commission's DSA Transparency Database.
Automation = Literal[
    "AUTOMATED_DECISION_FULLY", "AUTOMATED_DECISION_PARTIALLY", "AUTOMATED_DECISION_NOT_AUTOMATED"
]
DETECTED = "An automated system picked out your post, on our own initiative and not after a notice."
UNDETECTED = "No automated system picked out your post."
DECIDED: dict[Automation, str] = {
    "AUTOMATED_DECISION_FULLY": "The decision was taken by an automated system alone.",
    "AUTOMATED_DECISION_PARTIALLY": (
        "The decision was partly automated: that system restricted your post, and a person then "
        "reviewed it."
    ),
    "AUTOMATED_DECISION_NOT_AUTOMATED": "A person looked at it, and took the decision.",
}
SUPERSEDED = (
    "This decision no longer applies, because your post was edited or sent again. The newer "
    "version has a decision of its own, with the reference {}."
)


class Cited(NamedTuple):
    """What the platform says of a class or a rule, as far as that is still known."""

    policy_text: str = ""
    legal_ground: str = ""
    kind: Kind | None = None  # of a class's gallery

    @property
    def is_worded(self) -> bool:
        return bool(self.policy_text or self.legal_ground)


Cite = Callable[[Match | AppliedRule], Cited]


class Statement(BaseModel):
    decision_id: str
    revision: int
    id: str
    decided_at: Time
    action: Action
    superseded_by: str | None = Field(description="The decision that applies in place of this one.")
    restriction: str = Field(description="17(3)(a): what was done.")
    territorial_scope: str | None = Field(description="17(3)(a).")
    duration: str | None = Field(description="17(3)(a).")
    facts: list[str] = Field(description="17(3)(b): what it rests on, and what prompted it.")
    automated_detection: bool = Field(description="17(3)(c): holue itself picked the post out.")
    automated_decision: bool = Field(description="17(3)(c): no person had a part in it.")
    automation: Automation = Field(description="The Transparency Database's `automated_decision`.")
    automated_means: str = Field(description="17(3)(c), in words.")
    legal_grounds: list[str] = Field(description="17(3)(d), if the content is held to be illegal.")
    contractual_grounds: list[str] = Field(description="17(3)(e).")
    redress: str | None = Field(description="17(3)(f).")
    missing: list[str] = Field(description="For the platform: what it has yet to give holue.")

    @computed_field(description="All but `missing`, as paragraphs to show the user.")  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        paragraphs: list[Sequence[str | None]] = [
            [self.restriction, self.territorial_scope, self.duration],
            self.facts,
            [f"The law that applies: {each}" for each in self.legal_grounds],
            [f"Our rules say: {each}" for each in self.contractual_grounds],
            [self.automated_means],
            [self.redress],
            [f"Reference: {self.decision_id}, decided on {self.decided_at:%Y-%m-%d at %H:%M} UTC."],
        ]
        return "\n\n".join(filter(None, (" ".join(filter(None, each)) for each in paragraphs)))


class _Reason(NamedTuple):
    fact: str
    cited: Cited
    if_unworded: str  # what the platform is told


def statement(history: RecordHistory, cite: Cite, wording: StatementWording) -> Statement:
    decision = history.latest
    restricts = decision.action != "allow" and not decision.superseded_by
    reasons = list(_reasons(decision, cite)) if restricts else []
    detected, automation = history.was_detected, _automation(history)
    missing = [each.if_unworded for each in reasons if not each.cited.is_worded]
    if restricts and not detected:
        missing.append("holue did not pick this post out. If a notice prompted it, add that.")
    sent = f"This concerns your post {decision.id[:80]}, sent on {decision.item_at:%Y-%m-%d}."
    return Statement(
        **decision.model_dump(include={"decision_id", "revision", "id", "decided_at", "action"}),
        superseded_by=decision.superseded_by,
        restriction=_restriction(decision, wording),
        territorial_scope=wording.territory if restricts else None,
        duration=wording.duration if restricts else None,
        facts=[sent, *_distinct(each.fact for each in reasons)],
        automated_detection=detected,
        automated_decision=automation == "AUTOMATED_DECISION_FULLY",
        automation=automation,
        automated_means="" if decision.superseded_by else _means(history, automation),
        legal_grounds=_distinct(each.cited.legal_ground for each in reasons),
        contractual_grounds=_distinct(each.cited.policy_text for each in reasons),
        redress=wording.redress if restricts else None,
        missing=_distinct(missing),
    )


def _restriction(decision: Decision, wording: StatementWording) -> str:
    if decision.superseded_by:
        return SUPERSEDED.format(decision.superseded_by)
    return getattr(wording, decision.action, "Your post is not restricted.")


def _automation(history: RecordHistory) -> Automation:
    """It is partly automated if holue restricted the post, and a person did not lift that."""
    decision = history.outcome
    taken_by = grounds(decision).taken_by
    if taken_by == "holue":
        return "AUTOMATED_DECISION_FULLY"
    if taken_by == "both" or (history.was_restricted_by_holue and decision.action != "allow"):
        return "AUTOMATED_DECISION_PARTIALLY"
    return "AUTOMATED_DECISION_NOT_AUTOMATED"


def _means(history: RecordHistory, automation: Automation) -> str:
    sentences = [DETECTED if history.was_detected else UNDETECTED, DECIDED[automation]]
    if any(appeal.outcome == "waiting" for appeal in history.appeals):
        sentences.append("Your appeal is waiting for a person.")
    elif history.latest.status == "pending":
        sentences.append("It holds for now, and a person has been asked to look at it.")
    return " ".join(sentences)


def _reasons(decision: Decision, cite: Cite) -> Iterator[_Reason]:
    """Of a decision that restricts its post."""
    found = grounds(decision)
    no_class = "No class or rule led to this decision, so it cites none of your terms."
    for match in found.matches:
        if match.label:
            cited = cite(match)
            unworded = f"Its class in {match.gallery} has no policy text."
            yield _Reason(_fact(match, cited.kind), cited, unworded)
        else:
            fact = "It is not one of the kinds of content that this service is for."
            yield _Reason(fact, Cited(), no_class)
    for rule in found.rules:
        unworded = f"The rule “{rule.name}” has no policy text."
        yield _Reason(f"It falls under our rule “{rule.name}”.", cite(rule), unworded)
    if not (found.matches or found.rules):
        fact = "Our automated system could not establish that it keeps to our rules."
        yield _Reason(fact, Cited(), no_class)


def _fact(match: Match, kind: Kind | None) -> str:
    sure = is_judged(match) or "corrected" in match.reasons
    if kind == "topic":
        found = "was found to be" if sure else "resembles content"
        return f"It {found} of the kind “{(match.label or '').replace('_', ' ')}”."
    if kind == "author":
        found = "was found to be" if sure else "resembles"
        return f"Your writing {found} that of an account against which we have acted before."
    return "It resembles content that we do not allow."


def _distinct(sentences: Iterable[str]) -> list[str]:
    return [each for each in dict.fromkeys(sentences) if each]
