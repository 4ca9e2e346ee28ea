"""The page on which anyone can try texts."""

from dataclasses import replace

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from holue.messages import Decision, Item, text_item
from holue.web.api.scoring import decide
from holue.web.explaining import Explanation, explain
from holue.web.guard import Anyone
from holue.web.rendering import Field, lines_of, render
from holue.web.site import Components, Site
from holue_gallery.errors import HolueError

router = APIRouter(prefix="/try")
MOST, EXPLAINED = 50, 10  # posts


@router.get("")
def try_page(request: Request, _: Anyone) -> Response:
    return render(request, "try", text="", apart=True, results=[])


@router.post("")
async def try_text(
    request: Request, site: Site, user: Anyone, text: Field = "", apart: Field = ""
) -> Response:
    """With `apart`, each line is a post."""
    text = text.replace("\r\n", "\n")
    if not text.strip():
        raise HolueError("type or paste a post")
    posts = lines_of(text, MOST) if apart else [text]
    items = await run_in_threadpool(_items, site, posts)
    decisions, _ = await decide(
        request, site, len(text.encode(errors="replace")), lambda: (items, None)
    )
    # Examples are other users' texts, which a scorer may not read.
    most = 0 if user.role == "scorer" else EXPLAINED
    reasons = await site.threads["explanations"].run(lambda: _explain(site, items, decisions, most))
    results = [*zip(items, decisions, reasons, strict=True)]
    return render(request, "try", text=text, apart=bool(apart), results=results)


def _items(site: Components, posts: list[str]) -> list[Item]:
    """With an author gallery, several posts are also tried together, as one item with `texts`."""
    items = [*map(text_item, posts)]
    if len(posts) > 1 and any(x.policy.kind == "author" for x in site.scorer.watcher.refresh()):
        return [replace(text_item(""), texts=posts, pooled=True), *items]
    return items


def _explain(
    site: Components, items: list[Item], decisions: list[Decision], most: int
) -> list[list[Explanation]]:
    """Of the first so many that matched, or of a lone one whatever it did."""
    found = []
    for item, decision in zip(items, decisions, strict=True):
        lone = len(items) == 1 and not any(match.labels for match in decision.matches)
        matches = [
            match for match in decision.matches if most and (lone or match.labels or match.reasons)
        ]
        found.append([explain(site, item.texts, match) for match in matches])
        most -= bool(matches)
    return found
