"""A statement of reasons, for an item's author. Its fields follow Article 17(3) of the DSA.

It is made of the platform's own wording, so it holds no user's text, no moderator's name, and no
name of an author gallery's class, which is another user's.
"""

from collections.abc import Callable, Sequence

from pydantic import BaseModel, Field, computed_field

from holue.messages import Decision, Match, Time
from holue.review.revising import standing_floor
from holue.settings import StatementWording
from holue_gallery.policy import Action, ClassPolicy, Kind

Ground = tuple[Kind | None, ClassPolicy | None]  # as far as its gallery still knows the class
AUTOMATED = "An automated system examined your post, on our own initiative and not after a notice."
BY_STATUS = {
    "final": "The decision was taken by that system, and no person has looked at it.",
    "expired": "The decision was taken by that system, and no person has looked at it.",
    "pending": "That system took the decision for now, and has asked a person to look at it.",
    "reviewed": "A person then looked at it, and took the decision.",
}


class Statement(BaseModel):
    decision_id: str
    revision: int
    id: str
    decided_at: Time
    action: Action
    restriction: str = Field(description="17(3)(a): what was done.")
    territorial_scope: str | None = Field(description="17(3)(a).")
    duration: str | None = Field(description="17(3)(a).")
    facts: list[str] = Field(description="17(3)(b): what it rests on, and what prompted it.")
    automated_detection: bool = Field(description="17(3)(c).")
    automated_decision: bool = Field(description="17(3)(c).")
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


def statement(
    decision: Decision, ground_of: Callable[[Match], Ground], wording: StatementWording
) -> Statement:
    acts, by_a_person = decision.action != "allow", decision.status == "reviewed"
    facts, laws, terms, missing = list[str](), list[str](), list[str](), list[str]()
    for match in decision.matches if acts else []:
        if match.label and match.action != "allow":
            kind, settings = ground_of(match)
            facts.append(_fact(match, kind))
            settings = settings or ClassPolicy()
            laws += filter(None, [settings.legal_ground])
            terms += filter(None, [settings.policy_text])
            if not (settings.policy_text or settings.legal_ground):
                missing.append(f"Its class in {match.gallery} has no policy text.")
        elif match.action != "allow":
            facts.append("It is not one of the kinds of content that this service is for.")
    floor = standing_floor(decision) if by_a_person else decision.action
    for rule in decision.rules if acts else []:
        if not (rule.failed or (rule.review and by_a_person)) and rule.at_least == floor != "allow":
            facts.append(f"It falls under our rule “{rule.name}”.")
    if acts and not facts:
        facts.append("Our automated system could not establish that it keeps to our rules.")
    if acts and not (laws or terms or missing):
        missing.append("No class led to this decision, so it cites none of your terms.")
    sent = f"This concerns your post {decision.id[:80]}, sent on {decision.item_at:%Y-%m-%d}."
    return Statement(
        **decision.model_dump(include={"decision_id", "revision", "id", "decided_at", "action"}),
        restriction=getattr(wording, decision.action, "Your post is not restricted."),
        territorial_scope=wording.territory if acts else None,
        duration=wording.duration if acts else None,
        facts=[sent, *dict.fromkeys(facts)],
        automated_detection=True,
        automated_decision=not by_a_person,
        automated_means=f"{AUTOMATED} {BY_STATUS[decision.status]}",
        legal_grounds=[*dict.fromkeys(laws)],
        contractual_grounds=[*dict.fromkeys(terms)],
        redress=wording.redress if acts else None,
        missing=missing,
    )


def _fact(match: Match, kind: Kind | None) -> str:
    sure = "reviewed" in match.reasons or "corrected" in match.reasons
    if kind == "topic":
        found = "was found to be" if sure else "resembles content"
        return f"It {found} of the kind “{(match.label or '').replace('_', ' ')}”."
    if kind == "author":
        found = "was found to be" if sure else "resembles"
        return f"Your writing {found} that of an account against which we have acted before."
    return "It resembles content that we do not allow."
