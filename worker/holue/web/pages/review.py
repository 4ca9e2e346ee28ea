"""The moderator's page."""

from contextlib import suppress
from itertools import islice
from typing import Any

from fastapi import APIRouter, Request, Response

from holue.messages import Decision
from holue.review.questions import is_settled
from holue.web.api import review as api
from holue.web.guard import Admin, Moderator
from holue.web.pages.verdict_form import Sent, VerdictForm, offer
from holue.web.rendering import render, see
from holue.web.site import Components, Site, on_own_threads
from holue_gallery.contents import text_id
from holue_gallery.errors import Conflict, HolueError, Missing
from holue_gallery.policy import Action

router = APIRouter()
LISTED_CLASSES = 500


@router.get("/review")
def review(request: Request, site: Site, user: Moderator) -> Response:
    return _page(request, site, user)


@router.post("/review")
def act(request: Request, site: Site, user: Moderator, form: Sent) -> Response:
    try:
        if form.choice == "undo":
            site.reviews.undo(user.name, form.last)
        elif form.choice == "skip":
            site.queue.skip(user.name, form.first)
        elif form.choice == "unskip":
            api.unskip(site, user)
        else:
            _check_class_actions(site, form)
            api.post_verdict(site, user, form.verdict())
    except HolueError as error:
        return _page(request, site, user, str(error), form)
    return see("/review")


@on_own_threads("searches for examples", router.get("/review/{decision_id}/examples"))
def examples(request: Request, site: Site, user: Moderator, decision_id: str) -> Response:
    """A part of the page that follows it, since it needs the model."""
    return render(request, "examples", examples=api.nearest_examples(site, user, decision_id))


@on_own_threads("searches for examples", router.get("/review/{decision_id}/account"))
def account(request: Request, site: Site, user: Moderator, decision_id: str) -> Response:
    return render(request, "account", comparisons=api.compare_account(site, user, decision_id))


@router.get("/log")
def log(request: Request, site: Site, user: Admin, before: api.Before = None) -> Response:
    return render(request, "log", page=api.read_log(site, user, before))


def _page(
    request: Request,
    site: Components,
    user: Moderator,
    problem: str | None = None,
    form: VerdictForm | None = None,
) -> Response:
    case = api.next_case(site, user)
    values: dict[str, Any] = {
        "depth": site.queue.depth(),
        "problem": problem,
        "typed": form
        if form and case and form.first == case.decision_id
        else VerdictForm(choice=""),
        "last": site.reviews.last_verdict(user.name),
        "skipped": site.queue.skipped(user.name),
    }
    if case:
        classes = classes_for(site, case.decision)
        values |= offer(site, case) | {"classes": classes, "digest": text_id(repr(classes))}
    return render(request, "review", 409 if problem else 200, case=case, **values)


def _check_class_actions(site: Components, form: Sent) -> None:
    """The lists of classes name each one's action, as the other buttons name their own."""
    if form.choice in ("other", "picks") and form.class_actions:
        for item in site.queue.items([form.first]):
            if (
                item.decision
                and text_id(repr(classes_for(site, item.decision))) != form.class_actions
            ):
                raise Conflict("an admin has changed the classes meanwhile; look at them again")


def classes_for(site: Components, decision: Decision) -> dict[str, dict[str | None, Action]]:
    """For each gallery that is still there, the action of no class and of each class."""
    found = {}
    for match in decision.matches:
        with suppress(Missing):
            policy = site.policies(match.gallery)
            labels = [None, *islice(policy.classes, LISTED_CLASSES)]
            labels += {match.label} & policy.classes.keys()
            found[match.gallery] = {label: policy.action(label) for label in labels}
            if is_settled(match):
                found[match.gallery][match.label] = match.action
    return found
