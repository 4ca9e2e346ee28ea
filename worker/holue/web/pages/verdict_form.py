"""The verdicts that the review page offers, each with the action that it would publish."""

import json
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, NamedTuple

from fastapi import Form
from more_itertools import flatten
from pydantic import BaseModel

from holue.messages import Candidate, Match
from holue.review.cases import Case
from holue.review.revising import Labels, demanded_by_rules
from holue.web.api.review import Verdict
from holue.web.comparing import account_matches
from holue.web.site import Components
from holue_gallery.errors import HolueError, Missing
from holue_gallery.policy import Action

DIGITS = "123456789"


class ClassButton(NamedTuple):
    choice: str
    label: str
    key: str | None
    candidate: Candidate | None  # if the class is among the match's best


class CaseLabels(NamedTuple):
    """By gallery, the labels of a case's matches."""

    asked: Labels
    others: Labels

    def verdict(self, choice: str) -> Labels:
        """`choice` is confirm, none, or one pick, which keeps the other galleries' matches."""
        if choice == "confirm":
            return self.asked
        if choice == "none":
            return dict.fromkeys([*self.asked, *(name for name, x in self.others.items() if x)])
        return self.changed([choice])

    def changed(self, picks: list[str]) -> Labels:
        """Each is GALLERY/CLASS, or GALLERY/ for no class."""
        picked = {name: label or None for name, _, label in (x.partition("/") for x in picks)}
        news = {name: x for name, x in picked.items() if (name, x) not in self.others.items()}
        return {**self.asked, **news}


def offer(site: Components, case: Case) -> dict[str, Any]:
    """For the template. A class that has been removed since is not offered."""
    others = {m.gallery: m.label for m in case.decision.matches if m.gallery not in case.suggested}
    shown, keys = CaseLabels(case.suggested, others), _class_keys(site)
    buttons = {match.gallery: _class_buttons(match, keys) for match in case.questions}
    clearing = [f"{match.gallery}/" for match in account_matches(site, case)]
    upholding = ["confirm", *clearing]  # these say nothing against a rule
    actions = {}
    for choice in *upholding, "none", *(each.choice for each in flatten(buttons.values())):
        with suppress(HolueError):
            labels = shown.verdict(choice)
            actions[choice] = site.reviews.action_of(
                case.decision, labels, upholding=choice in upholding
            )
    return {
        "others": others,
        "actions": actions,
        "buttons": buttons,
        "clearing": clearing,
        "by_rule": demanded_by_rules(case.decision) != "allow",
    }


def _class_keys(site: Components) -> dict[str, str]:
    """By GALLERY/CLASS. They go to the oldest topics, so a key means the same on every case."""
    choices = []
    for name in sorted(site.settings.galleries or site.store.names()):
        with suppress(Missing):
            policy = site.policies(name)
            if policy.kind == "topic":
                choices += [f"{name}/{label}" for label in islice(policy.classes, len(DIGITS))]
    return dict(zip(choices, DIGITS, strict=False))


def _class_buttons(match: Match, keys: dict[str, str]) -> list[ClassButton]:
    """The gallery's classes that have keys, in their order, and then its other candidates."""
    candidates = {f"{match.gallery}/{each.label}": each for each in match.candidates}
    keyed = [choice for choice in keys if choice.startswith(f"{match.gallery}/")]
    return [
        ClassButton(choice, choice.partition("/")[2], keys.get(choice), candidates.get(choice))
        for choice in dict.fromkeys([*keyed, *candidates])
    ]


class VerdictForm(BaseModel):
    choice: str  # as in `CaseLabels.verdict`; or skip, unskip, undo, other or picks
    ids: str = ""
    leave_out: list[str] = []
    other: str = ""
    picks: list[str] = []
    # As JSON, what the page showed.
    suggested: str = "{}"
    others: str = "{}"
    actions: str = "{}"
    class_actions: str | None = None  # a digest of them
    last: int | None = None  # the revision that Undo takes back

    @property
    def first(self) -> str:
        return next(iter(self.ids.split()), "")

    def verdict(self) -> Verdict:
        try:
            shown = CaseLabels(dict(json.loads(self.suggested)), dict(json.loads(self.others)))
            action: Action | None = dict(json.loads(self.actions)).get(self.choice)
        except (ValueError, TypeError) as error:
            raise HolueError("the form is damaged") from error
        if self.choice not in ("picks", "none") and shown.changed(self.picks) != shown.asked:
            raise HolueError(
                "you changed a gallery's match; choose it again and press Publish these"
            )
        choice = self._typed(shown) if self.choice == "other" else self.choice
        labels = shown.changed(self.picks) if choice == "picks" else shown.verdict(choice)
        ids = [each for each in self.ids.split() if each not in self.leave_out]
        if not ids:
            raise HolueError("every item is left out, so there is nothing to decide")
        return Verdict(decision_id=ids[0], labels=dict(labels), action=action, near_copies=ids[1:])

    def _typed(self, shown: CaseLabels) -> str:
        gallery, slash, label = self.other.strip().partition("/")
        if not slash or len(shown.asked) == 1:
            gallery, label = next(iter(shown.asked), ""), self.other.strip()
        if not label:
            raise HolueError("type the name of a class, and then press Pick")
        return f"{gallery}/{label}"


Sent = Annotated[VerdictForm, Form()]
