"""A running service, and the people and programs that use it."""

import re
import socket
import time
from contextlib import ExitStack, contextmanager

import httpx

from holue.web.serving import serving
from holue.web.site import Components

LIMITS = httpx.Limits(keepalive_expiry=2)  # or it could reuse a connection as the server closes it

PASSWORD = "a long password"


class Console:
    def __init__(self, components, address, stack):
        self.components, self.address, self._stack = components, address, stack

    def client(self, **options):
        return self._stack.enter_context(
            httpx.Client(
                base_url=self.address, trust_env=False, timeout=60, limits=LIMITS, **options
            )
        )

    def connect(self, sent=b""):
        """A bare connection, for requests that no client would send."""
        url = httpx.URL(self.address)
        connection = self._stack.enter_context(socket.create_connection((url.host, url.port), 60))
        connection.sendall(sent)
        return connection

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


def head(api, length, more=""):
    """The headers of this client's call of /v1/score."""
    token = f"Authorization: {api.headers['authorization']}\r\n"
    lines = f"POST /v1/score HTTP/1.1\r\nHost: holue\r\n{token}Content-Length: {length}\r\n{more}"
    return f"{lines}\r\n".encode()


@contextmanager
def console(stream, clock=time.time, **settings):
    components = Components(stream.settings(port=0, **settings), stream.redis, clock)
    with ExitStack() as stack:
        yield Console(components, stack.enter_context(serving(components)), stack)
