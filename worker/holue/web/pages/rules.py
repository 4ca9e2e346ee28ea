"""The admin's page for rules and lists: one form, which is tried or published."""

from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData

from holue.rules.definitions import Definitions, read_definitions
from holue.rules.ruleset import warnings_about
from holue.rules.sources import lists_outside, rules_text
from holue.rules.store import HISTORY, RuleStore
from holue.text.json_values import Unreadable, parse_json
from holue.web.api import rules as api
from holue.web.guard import Admin
from holue.web.pages.edits import Form
from holue.web.rendering import lines_of, render, see
from holue.web.showing import Shown, as_shown
from holue.web.site import Site, on_own_threads
from holue_gallery.errors import HolueError

router = APIRouter(prefix="/rules")


@on_own_threads("reports", router.get(""))
def rules(
    request: Request, site: Site, user: Admin, version: int | None = None, published: bool = False
) -> Response:
    found = api.read_rules(site, user, version)
    text = rules_text(found.definitions, found.source)
    typed = {"rules": text, "seen": [_shown(found.latest).mark]}
    return _page(request, found, found.definitions, typed, published=published)


@on_own_threads("reports", router.post(""))
def change(request: Request, site: Site, user: Admin, form: Form) -> Response:
    text = str(form.get("rules", "")).replace("\r\n", "\n").removeprefix("\ufeff")
    definitions = _definitions(text, form)
    if "publish" in form:
        latest, _ = RuleStore(site.redis).head()
        new = api.NewRules(definitions=definitions, seen_version=latest)
        with as_shown(site, form, _shown(latest)):
            api.publish(site, user, new, text)
        return see("/rules?published=1")
    if not (texts := lines_of(str(form.get("posts", "")), api.MAX_TRIED)):
        raise HolueError("paste some posts to try the rules on, one on each line")
    try:
        context = parse_json(str(form.get("context", "")).strip() or "null")
    except Unreadable as error:
        raise HolueError(f"the context is {error}") from error
    author = str(form.get("author", "")) or None
    items = [api.TriedItem(text=text, author=author, context=context) for text in texts]
    tried = api.try_rules(site, user, api.Trial(items=items, definitions=definitions))
    results = [*zip(texts, tried, strict=True)]
    typed = dict(form) | {"rules": text, "seen": form.getlist("seen")}
    return _page(request, api.read_rules(site, user), definitions, typed, results=results)


def _shown(version: int) -> Shown:
    return Shown("the set of rules", version)


def _definitions(text: str, form: FormData) -> Definitions:
    written = read_definitions(text.encode(), "the text of the rules", None)
    lists: dict[str, Any] = dict(written.lists)
    columns = (map(str, form.getlist(name)) for name in ("list_name", "list_kind", "list_entries"))
    for name, kind, typed in zip(*columns, strict=False):
        name, entries = name.strip(), [line.strip() for line in typed.splitlines() if line.strip()]
        if name in lists or (entries and not name):
            raise HolueError("give each list a name of its own; to remove one, empty it too")
        if name:
            lists[name] = {"kind": kind, "entries": entries}
    return Definitions(rules=written.rules, lists=lists)


def _page(
    request: Request, stored: api.Version, shown: Definitions, typed: dict[str, Any], **more: Any
) -> Response:
    versions = range(stored.latest, max(stored.latest - HISTORY, 0), -1)
    values = {
        "results": None,
        "published": False,
        "versions": versions,
        "lists": lists_outside(typed["rules"], shown),
        "warnings": warnings_about(shown),
    }
    return render(request, "rules", stored=stored, typed=typed, **values | more)
