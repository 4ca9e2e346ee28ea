"""The admin's pages for galleries."""

import io
import json

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData, UploadFile

from holue.text.examples import class_name, overridden, read_examples
from holue.text.fields import Fields
from holue.web.api import galleries as api
from holue.web.guard import Admin
from holue.web.pages.edits import Form, Texts, fields_of, show_outcome
from holue.web.rendering import render, see
from holue.web.site import Site, as_fit_job, on_own_threads
from holue_gallery.errors import HolueError
from holue_gallery.policy import WORDING

router = APIRouter(prefix="/galleries")
SHOWN_CLASSES = 200
SHOWN_VERSIONS = 50
LEAST_DOUBT = 0.02  # of a text that the audit shows


def _texts(form: FormData, fields: Fields) -> Texts:
    """Pasted, uploaded, or carried over from a preview."""
    if carried := form.get("carried"):
        try:
            return Texts(json.loads(str(carried)))
        except ValueError as error:
            raise HolueError("the form is damaged") from error
    pasted = io.BytesIO(str(form.get("pasted", "")).encode())
    found = list(read_examples(pasted, "the pasted text", None, fields))
    if isinstance(upload := form.get("file"), UploadFile) and upload.filename:
        found += read_examples(upload.file, upload.filename, None, fields)
    if not found:
        raise HolueError("paste some texts, one on each line, or choose a file")
    label = class_name(str(form.get("label", "")))
    rows = [{"text": each.text, "label": label or each.label} for each in found]
    return Texts(rows, overridden(found, label))


@on_own_threads("reports", router.get(""))
def galleries(request: Request, site: Site, user: Admin) -> Response:
    return render(request, "galleries", galleries=api.list_galleries(site, user))


@as_fit_job(router.post(""))
def create(site: Site, user: Admin, form: Form) -> Response:
    created = api.create_gallery(site, user, api.NewGallery(**fields_of(form, api.NewGallery)))
    return see(f"/galleries/{created['name']}")


@on_own_threads("reports", router.get("/{name}"))
def gallery(
    request: Request, site: Site, user: Admin, name: str, find: str = "", before: int | None = None
) -> Response:
    shown = api.show_gallery(site, user, name)
    found = [each for each in shown["classes"] if find.casefold() in each["name"].casefold()]
    history = api.gallery_history(site, user, name)
    history = [each for each in history if before is None or each["version"] < before]
    return render(
        request,
        "gallery",
        gallery=shown,
        classes=found[:SHOWN_CLASSES],
        find=find,
        history=history[:SHOWN_VERSIONS],
        has_older=len(history) > SHOWN_VERSIONS,
        lessons=site.queue.lessons.by_gallery().get(name),
    )


@as_fit_job(router.post("/{name}"))
def change(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    worded = {field: form[field] for field in WORDING if field in form}  # an empty one removes it
    changes = api.Changes(
        **fields_of(form, api.Changes) | worded | {"classes": form.getlist("classes")}
    )
    return show_outcome(request, name, api.change_gallery(site, user, name, changes), form)


@as_fit_job(router.post("/{name}/examples"))
def add(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    examples = api.Examples(
        **fields_of(form, api.Examples)
        | {"texts": (texts := _texts(form, site.settings.fields)).rows}
    )
    return show_outcome(request, name, api.add_examples(site, user, name, examples), form, texts)


@as_fit_job(router.post("/{name}/accounts"))
def add_account(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    account = api.AccountToEnroll(**fields_of(form, api.AccountToEnroll))
    return show_outcome(request, name, api.add_account(site, user, name, account), form)


@as_fit_job(router.post("/{name}/background"))
def background(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    body = api.Texts(
        **fields_of(form, api.Texts) | {"texts": (texts := _texts(form, site.settings.fields)).rows}
    )
    return show_outcome(request, name, api.add_background(site, user, name, body), form, texts)


@on_own_threads("reports", router.get("/{name}/audit"))
def audit(request: Request, site: Site, user: Admin, name: str) -> Response:
    suspects = [each for each in api.audit_gallery(site, user, name) if each.doubt >= LEAST_DOUBT]
    classes = sorted(site.policies(name).classes)[:SHOWN_CLASSES]
    return render(request, "audit", name=name, suspects=suspects, classes=classes)


@as_fit_job(router.post("/{name}/audit"))
def correct(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    """A field named for a text's id holds `=` and its class, or `=` alone for none."""
    labels = {key: str(value)[1:] for key, value in form.items() if str(value).startswith("=")}
    if not labels:
        raise HolueError("choose the right label for at least one text")
    texts = site.store.open(name).texts(list(labels))
    rows = [api.Text(text=texts[key], label=label or None) for key, label in labels.items()]
    body = api.Texts(**fields_of(form, api.Editing), texts=rows)
    return show_outcome(request, name, api.add_corrections(site, user, name, body), form)


@as_fit_job(router.post("/{name}/undo"))
def undo(request: Request, site: Site, user: Admin, name: str, form: Form) -> Response:
    target = api.Undo(**fields_of(form, api.Undo))
    return show_outcome(request, name, api.undo_edit(site, user, name, target), form)


@as_fit_job(router.post("/{name}/learn"))
def learn(site: Site, user: Admin, name: str, form: Form) -> Response:
    api.learn_now(site, user, name, api.Learn(**fields_of(form, api.Learn)))
    return see(f"/galleries/{name}")
