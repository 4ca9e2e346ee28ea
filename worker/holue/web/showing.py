"""A form acts once, and only on what its page showed.

A page describes each thing that a form may overwrite as `Shown`, and its template puts
`{{ seen(thing) }}` in that form. The route describes the thing again, and acts within
`with as_shown(site, form, thing):`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from starlette.datastructures import FormData

from holue.web.accounts import SESSION_SECONDS
from holue.web.site import Components
from holue_gallery.contents import text_id
from holue_gallery.errors import Conflict
from holue_gallery.storage.full import even_if_full


class Shown(NamedTuple):
    name: str  # in plain words, such as "the review budget"
    state: object  # whose `repr` changes when the thing does

    @property
    def mark(self) -> str:
        return f"{self.name}={text_id(repr(self.state))}"

    def mark_in(self, form: FormData) -> str | None:
        """None if the form's page showed nothing of it."""
        marks = map(str, form.getlist("seen"))
        return next((mark for mark in marks if mark.rpartition("=")[0] == self.name), None)


@contextmanager
def as_shown(site: Components, form: FormData, *things: Shown) -> Iterator[None]:
    """Refuses a form that has been sent already, or whose things have changed."""
    with _once(site, form):
        for thing in things:
            if thing.mark_in(form) not in (None, thing.mark):
                raise Conflict(
                    f"nothing was done, because {thing.name} has changed since you looked at it. "
                    "Reload the page"
                )
        yield


@contextmanager
def _once(site: Components, form: FormData) -> Iterator[None]:
    """A preview can be asked for again, and so can what was refused or has been retyped."""
    if "ticket" not in form or "dry_run" in form:
        yield
        return
    sent = [(name, value) for name, value in form.multi_items() if name != "csrf"]
    key = f"holue:sent:{text_id(repr(sent))}"
    if not even_if_full(site.redis, "SET", key, 1, "NX", "EX", SESSION_SECONDS):
        raise Conflict("this form has been sent already, and is not carried out twice")
    try:
        yield
    except Exception:
        site.redis.delete(key)
        raise
