"""What the pages that edit a gallery share: their forms, and the preview that sends one again."""

import json
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Request, Response
from starlette.datastructures import FormData

from holue.web.api.bodies import Body
from holue.web.guard import Admin, read_form
from holue.web.preview import Outcome
from holue.web.rendering import render


class Texts(NamedTuple):
    rows: list[dict[str, Any]]
    warning: str | None = None


async def _form(request: Request, _: Admin) -> FormData:
    return await read_form(request)


Form = Annotated[FormData, Depends(_form)]


def fields_of(form: FormData, model: type[Body]) -> dict[str, Any]:
    """Those that the model has. Of a hidden field and its checkbox, the last counts."""
    return {name: form[name] for name in model.model_fields if form.get(name)}


def show_outcome(
    request: Request, name: str, outcome: Outcome, form: FormData, texts: Texts | None = None
) -> Response:
    """If nothing was published, the page can send the same edit again."""
    again = [
        (key, value)
        for key, value in form.multi_items()
        if key not in ("csrf", "dry_run", "force", "pasted", "file", "carried")
    ]
    if "seen_version" not in form:  # so that sending it twice undoes nobody's edit
        again.append(("seen_version", str(outcome.based_on)))
    again += [("carried", json.dumps(texts.rows))] if texts else []
    return render(
        request, "outcome", name=name, outcome=outcome, again=again, warning=texts and texts.warning
    )
