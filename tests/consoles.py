"""A running service, and the people and programs that use it."""

import re
from contextlib import ExitStack, contextmanager

import httpx

from holue.web.serving import serving
from holue.web.site import Components

PASSWORD = "a long password"


class Console:
    def __init__(self, components, address, stack):
        self.components, self.address, self._stack = components, address, stack

    def client(self, **options):
        return self._stack.enter_context(
            httpx.Client(base_url=self.address, trust_env=False, timeout=60, **options)
        )

    def api(self, role="admin", name=None):
        token = self.components.accounts.add_token(name or role, role)
        return self.client(headers={"Authorization": f"Bearer {token}"})

    def sign_in(self, name, password=PASSWORD, client=None):
        client = client or self.client(headers={"Accept": "text/html"})
        form = {"name": name, "password": password, "csrf": csrf(client.get("/sign-in"))}
        client.answer = client.post("/sign-in", data=form)
        return client


def csrf(page):
    return re.search(r'name="csrf" value="([^"]+)"', page.text)[1]


@contextmanager
def console(stream, **settings):
    components = Components(stream.settings(port=0, **settings), stream.redis)
    with ExitStack() as stack:
        yield Console(components, stack.enter_context(serving(components)), stack)
