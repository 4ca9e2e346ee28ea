"""What the pages that edit a gallery share: their forms, and the preview that sends one again."""

import json
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Request, Response
from starlette.datastructures import FormData

from holue.web.api.bodies import Body
from holue.web.api.galleries import Editing
from holue.web.guard import Admin, read_form
from holue.web.preview import Outcome
from holue.web.rendering import render
from holue.web.showing import Shown, as_shown
from holue.web.site import Components
from holue_gallery.storage.gallery import Gallery

NOT_SENT_AGAIN = {"csrf", "ticket", "seen", "dry_run", "force", "pasted", "file", "carried"}


class PastedTexts(NamedTuple):
    rows: list[dict[str, Any]]
    warning: str | None = None


async def _form(request: Request, _: Admin) -> FormData:
    return await read_form(request)


Form = Annotated[FormData, Depends(_form)]


def fields_of(form: FormData, model: type[Body]) -> dict[str, Any]:
    """Those that the model has. Of a hidden field and its checkbox, the last counts."""
    return {name: form[name] for name in model.model_fields if form.get(name)}


def shown_gallery(gallery: Gallery) -> Shown:
    """It changes with each edit by an admin, and not with what holue learns or fits by itself."""
    last_edit = max((step.version for step in gallery.steps()), default=0)
    return Shown(f"the gallery {gallery.name}", (gallery.uuid, last_edit))


def submit(
    request: Request,
    site: Components,
    name: str,
    how: Editing,
    edit: Callable[[], Outcome],
    *others: Shown,
    texts: PastedTexts | None = None,
) -> Response:
    """Makes the edit that `how` describes. If nothing is published, the page can send it again."""
    form, gallery = request.state.form, site.store.open(name)
    version, shown = gallery.head(), shown_gallery(gallery)
    if shown.mark_in(form):
        how.seen_version = version  # for an edit that another admin publishes during the fit
    with as_shown(site, form, *others, shown):
        outcome = edit()

    again = [(key, value) for key, value in form.multi_items() if key not in NOT_SENT_AGAIN]
    if texts:
        again.append(("carried", json.dumps(texts.rows)))
    return render(
        request,
        "outcome",
        name=name,
        kind=site.policies(name).kind,
        outcome=outcome,
        again=again,
        shown=[*others, shown],
        warning=texts and texts.warning,
    )
