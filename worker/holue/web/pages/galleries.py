"""The admin's pages for galleries."""

from datetime import UTC, datetime
from functools import partial

from fastapi import APIRouter, Request, Response

from holue.web.api import galleries as api
from holue.web.guard import Admin
from holue.web.pages.edits import Form, fields_of, shown_gallery, submit
from holue.web.pages.uploads import texts_in
from holue.web.rendering import render, see
from holue.web.showing import Shown, as_shown
from holue.web.site import Components, Site, as_fit_job, on_own_threads
from holue_gallery.contents import loose_spelling
from holue_gallery.errors import HolueError
from holue_gallery.policy import WORDING

router = APIRouter(prefix="/galleries")
SHOWN_CLASSES = 200
SHOWN_VERSIONS = 50
LEAST_DOUBT = 0.02  # of a text that the audit shows


@on_own_threads("reports", router.get(""))
def galleries(request: Request, site: Site, user: Admin) -> Response:
    return render(request, "galleries", galleries=api.list_galleries(site, user), deleted=None)


@as_fit_job(router.post(""))
def create(site: Site, user: Admin, form: Form) -> Response:
    new = api.NewGallery(**fields_of(form, api.NewGallery))
    with as_shown(site, form):
        api.create_gallery(site, user, new)
    return see(f"/galleries/{new.name}")


@on_own_threads("reports", router.get("/{name}"))
def gallery(
    request: Request, site: Site, user: Admin, name: str, find: str = "", before: int | None = None
) -> Response:
    shown, shown_harms = shown_gallery(site.store.open(name)), _shown_harms(site, name)
    described, wanted = api.show_gallery(site, user, name), loose_spelling(find.strip())
    found = [each for each in described["classes"] if wanted in loose_spelling(each["name"])]
    history = api.gallery_history(site, user, name)
    history = [each for each in history if before is None or each["version"] < before]
    return render(
        request,
        "gallery",
        gallery=described,
        shown=shown,
        shown_harms=shown_harms,
        shown_at=datetime.fromtimestamp(site.queue.clock(), UTC).isoformat(),
        classes=found[:SHOWN_CLASSES],
        find=find,
        history=history[:SHOWN_VERSIONS],
        has_older=len(history) > SHOWN_VERSIONS,
        lessons=site.queue.lessons.by_gallery().get(name),
    )


@as_fit_job(router.post("/{name}"))
def change(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    worded = {field: form[field] for field in WORDING if field in form}  # an empty one removes it
    how = api.Changes(
        **fields_of(form, api.Changes) | worded | {"classes": form.getlist("classes")}
    )
    return submit(request, site, name, how, partial(api.change_gallery, site, user, name, how))


@as_fit_job(router.post("/{name}/examples"))
def add(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    texts = texts_in(form, site.settings.fields)
    how = api.Examples(**fields_of(form, api.Examples) | {"texts": texts.rows})
    edit = partial(api.add_examples, site, user, name, how)
    return submit(request, site, name, how, edit, texts=texts)


@as_fit_job(router.post("/{name}/accounts"))
def add_account(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    how = api.AccountToEnroll(**fields_of(form, api.AccountToEnroll))
    return submit(request, site, name, how, partial(api.add_account, site, user, name, how))


@as_fit_job(router.post("/{name}/background"))
def background(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    texts = texts_in(form, site.settings.fields)
    how = api.Texts(**fields_of(form, api.Texts) | {"texts": texts.rows})
    edit = partial(api.add_background, site, user, name, how)
    return submit(request, site, name, how, edit, texts=texts)


@on_own_threads("reports", router.get("/{name}/audit"))
def audit(request: Request, site: Site, user: Admin, name: str) -> Response:
    shown = shown_gallery(site.store.open(name))
    suspects = [each for each in api.audit_gallery(site, user, name) if each.doubt >= LEAST_DOUBT]
    classes = sorted(site.policies(name).classes)[:SHOWN_CLASSES]
    return render(request, "audit", name=name, suspects=suspects, classes=classes, shown=shown)


@as_fit_job(router.post("/{name}/audit"))
def correct(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    """A field named for a text's id holds `=` and its class, or `=` alone for none."""
    labels = {key: str(value)[1:] for key, value in form.items() if str(value).startswith("=")}
    if not labels:
        raise HolueError("choose the right label for at least one text")
    gallery = site.store.open(name)
    gallery.contents(gallery.manifest()).require_texts(labels)
    texts = gallery.texts(list(labels))
    rows = [api.Text(text=texts[key], label=label or None) for key, label in labels.items()]
    how = api.Texts(**fields_of(form, api.Editing), texts=rows)
    return submit(request, site, name, how, partial(api.add_corrections, site, user, name, how))


@as_fit_job(router.post("/{name}/undo"))
def undo(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    how = api.Undo(**fields_of(form, api.Undo))
    return submit(request, site, name, how, partial(api.undo_edit, site, user, name, how))


@as_fit_job(router.post("/{name}/learn"))
def learn(site: Site, user: Admin, name: str, form: Form) -> Response:
    how = api.Learn(**fields_of(form, api.Learn))
    with as_shown(site, form, _shown_harms(site, name)):
        api.learn_now(site, user, name, how)
    return see(f"/galleries/{name}")


@as_fit_job(router.post("/{name}/delete"))
def delete(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    if str(form.get("gallery", "")).strip() != name:
        raise HolueError(f"to delete the gallery, type its name, {name}")
    with as_shown(site, form, shown_gallery(site.store.open(name))):
        api.delete_gallery(site, user, name)
    return render(request, "galleries", galleries=api.list_galleries(site, user), deleted=name)


def _shown_harms(site: Components, name: str) -> Shown:
    lessons = site.queue.lessons.by_gallery().get(name)
    return Shown("the harm of learning these verdicts", lessons.held_because if lessons else [])
