"""The verdicts that the review page offers, each with the action that it would publish."""

import json
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from fastapi import Form
from pydantic import BaseModel

from holue.review.cases import Case
from holue.review.revising import Labels
from holue.review.service import ReviewService
from holue.web.api.review import Verdict
from holue_gallery.errors import HolueError
from holue_gallery.policy import Action


class Shown(NamedTuple):
    """By gallery, the labels of a case's matches."""

    asked: Labels
    others: Labels

    def verdict(self, choice: str) -> Labels:
        """`choice` is confirm, none, or GALLERY/CLASS, which keeps the other galleries' matches."""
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


def offer(case: Case, reviews: ReviewService) -> dict[str, Any]:
    """For the template. A class that has been removed since is not offered."""
    others = {m.gallery: m.label for m in case.decision.matches if m.gallery not in case.suggested}
    shown, actions = Shown(case.suggested, others), {}
    classes = [f"{m.gallery}/{each.label}" for m in case.questions for each in m.candidates]
    for choice in "confirm", "none", *classes:
        with suppress(HolueError):
            actions[choice] = reviews.action_of(case.decision, shown.verdict(choice))
    return {"others": others, "actions": actions}


class VerdictForm(BaseModel):
    choice: str  # as in `Shown.verdict`; or skip, unskip, undo, other or picks
    ids: str = ""
    leave_out: list[str] = []
    other: str = ""
    picks: list[str] = []
    # As JSON, what the page showed.
    suggested: str = "{}"
    others: str = "{}"
    actions: str = "{}"
    class_actions: str | None = None  # a digest of them

    @property
    def first(self) -> str:
        return next(iter(self.ids.split()), "")

    def verdict(self) -> Verdict:
        try:
            shown = Shown(dict(json.loads(self.suggested)), dict(json.loads(self.others)))
            action: Action | None = dict(json.loads(self.actions)).get(self.choice)
        except (ValueError, TypeError) as error:
            raise HolueError("the form is damaged") from error
        if self.choice not in ("picks", "none") and shown.changed(self.picks) != shown.asked:
            raise HolueError(
                "you changed a gallery's match; choose it again and press Publish these"
            )
        choice = self._typed(shown) if self.choice == "other" else self.choice
        labels = shown.changed(self.picks) if choice == "picks" else shown.verdict(choice)
        copies = [each for each in self.ids.split()[1:] if each not in self.leave_out]
        return Verdict(
            decision_id=self.first, labels=dict(labels), action=action, near_copies=copies
        )

    def _typed(self, shown: Shown) -> str:
        gallery, slash, label = self.other.strip().partition("/")
        if not slash or len(shown.asked) == 1:
            gallery, label = next(iter(shown.asked), ""), self.other.strip()
        if not label:
            raise HolueError("type the name of a class, and then press Pick")
        return f"{gallery}/{label}"


Sent = Annotated[VerdictForm, Form()]
