"""The admin's page for users and tokens."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from holue.web.accounts import Login, Role
from holue.web.guard import Admin
from holue.web.pages.edits import Form as Sent
from holue.web.rendering import Field, render
from holue.web.showing import Shown, as_shown
from holue.web.site import Components, Site, on_own_threads
from holue_gallery.errors import Conflict

router = APIRouter(prefix="/users")
Kind = Annotated[Literal["user", "token"], Form()]
RoleField = Annotated[Role, Form()]


@router.get("")
def people(request: Request, site: Site, _: Admin) -> Response:
    return render(
        request, "people", accounts=site.accounts.all(), shown=_shown, done=None, token=None
    )


@on_own_threads("sign-ins", router.post(""))
def change(
    request: Request,
    site: Site,
    user: Admin,
    form: Sent,
    kind: Kind,
    what: Annotated[Literal["add", "role", "password", "remove"], Form()],
    name: Field = "",
    role: RoleField = "moderator",
    password: Field = "",
) -> Response:
    accounts, name, token = site.accounts, name.strip().lower(), None
    if name == user.name and what in ("role", "remove"):
        raise Conflict("ask another admin to change your own role, so that one is always left")
    shown = [] if what == "add" else [_shown(accounts.require(name, kind))]
    with as_shown(site, form, *shown):
        if what == "add" and kind == "token":
            token = accounts.add_token(name, role)
        elif what == "add":
            accounts.add_user(name, role, password)
        elif what == "role":
            accounts.set_role(name, kind, role)
        elif what == "password":
            accounts.set_password(name, password)
        else:
            accounts.remove(name, kind)
    if what == "remove" or (what == "role" and role == "scorer"):
        site.queue.release(name)
    done = _logged(site, user.name, f"the {kind} {name}", what, role)
    return render(request, "people", accounts=accounts.all(), shown=_shown, done=done, token=token)


def _shown(account: Login) -> Shown:
    return Shown(f"the {account.kind} {account.name}", (account.role, account.digest))


def _logged(site: Components, by: str, whom: str, what: str, role: Role) -> str:
    event = {
        "add": f"added {whom}, as {role}",
        "role": f"gave {whom} the role {role}",
        "password": f"gave {whom} a new password, which ends their sign-ins",
        "remove": f"removed {whom}",
    }[what]
    site.queue.log.write(event, by, id="")
    return event
