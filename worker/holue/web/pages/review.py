"""The moderator's page."""

import json
from contextlib import suppress
from itertools import islice

from fastapi import APIRouter, Request, Response

from holue.review.cases import Case
from holue.web.api import review as api
from holue.web.api.scoring import score
from holue.web.guard import Admin, Anyone, Moderator
from holue.web.pages.rendering import Field, render, see
from holue.web.site import Components, Site
from holue_gallery.errors import HolueError, Missing

router = APIRouter()
LISTED_CLASSES = 500


@router.get("/review")
def review(request: Request, site: Site, user: Moderator) -> Response:
    return _page(request, site, user)


@router.post("/review")
def act(
    request: Request,
    site: Site,
    user: Moderator,
    choice: Field,
    ids: Field = "",
    suggested: Field = "{}",
    other: Field = "",
) -> Response:
    """`choice` is confirm, none, skip, undo, other, or GALLERY/CLASS."""
    first, *rest = ids.split() or [""]
    try:
        if choice == "undo":
            site.reviews.undo(user.name)
        elif choice == "skip":
            site.queue.skip(user.name, first)
        else:
            labels = _labels(other if choice == "other" else choice, choice, suggested)
            verdict = api.Verdict(decision_id=first, labels=labels, near_copies=rest)
            api.post_verdict(site, user, verdict)
    except HolueError as error:
        return _page(request, site, user, str(error), 409)
    return see("/review")


@router.get("/review/{decision_id}/examples")
def examples(request: Request, site: Site, user: Moderator, decision_id: str) -> Response:
    """A part of the page that follows it, since it needs the model."""
    return render(request, "examples", examples=api.nearest_examples(site, user, decision_id))


@router.get("/try")
def try_page(request: Request, _: Anyone) -> Response:
    return render(request, "try", text="", decision=None)


@router.post("/try")
def try_text(request: Request, site: Site, _: Anyone, text: Field = "") -> Response:
    text = text.replace("\r\n", "\n")
    return render(request, "try", text=text, decision=score(site, {"text": text}))


@router.get("/log")
def log(request: Request, site: Site, user: Admin, before: api.Before = None) -> Response:
    return render(request, "log", page=api.read_log(site, user, before))


def _labels(picked: str, choice: str, suggested: str) -> dict[str, str | None]:
    try:
        labels = dict(json.loads(suggested))
    except (ValueError, TypeError) as error:
        raise HolueError("the form is damaged") from error
    if choice in ("confirm", "none"):
        return labels if choice == "confirm" else dict.fromkeys(labels)
    gallery, slash, label = picked.strip().partition("/")
    if not slash or (choice == "other" and len(labels) == 1):
        gallery, label = next(iter(labels), ""), picked.strip()
    return dict.fromkeys(labels) | {gallery: label}


def _page(
    request: Request,
    site: Components,
    user: Moderator,
    problem: str | None = None,
    status: int = 200,
) -> Response:
    case = api.next_case(site, user)
    classes = _classes(site, case) if case else []
    depth = site.queue.depth()
    return render(
        request, "review", status, case=case, classes=classes, depth=depth, problem=problem
    )


def _classes(site: Components, case: Case) -> list[str]:
    found = []
    for match in case.questions:
        lead = f"{match.gallery}/" if len(case.questions) > 1 else ""
        with suppress(Missing):
            names = islice(site.policies(match.gallery).classes, LISTED_CLASSES)
            found += [lead + name for name in names]
    return found
