"""Sends requests on connections that are kept, and gives each a deadline.

httpx's time-outs are for one read each, so an answer that drips would never meet them. Only an
asynchronous request can be ended from outside, so they run on an event loop of their own.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import NamedTuple

import anyio
import httpx
from anyio.from_thread import start_blocking_portal

from holue.consumers.webhooks.endpoints import Endpoint
from holue.consumers.webhooks.events import WebhookEvent

TIMEOUT_SECONDS = 15  # from connecting to the last of the answer's headers
BODY_SECONDS, BODY_BYTES = 1, 64 << 10  # past either, a new connection is cheaper than reading on
LONGEST_RETRY_AFTER = 3600  # seconds


class Reply(NamedTuple):
    status: int | str  # or why there is none
    retry_after: float = 0  # seconds

    @property
    def accepted(self) -> bool:
        return self.status in range(200, 300)


SendEvent = Callable[[WebhookEvent], Future[Reply]]


@contextmanager
def posting(endpoint: Endpoint) -> Iterator[SendEvent]:
    """No redirect is followed, so an event goes only where the admin said."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(httpx.AsyncClient(timeout=None)) as client,
    ):
        yield partial(portal.start_task_soon, _post, client, endpoint)


async def _post(client: httpx.AsyncClient, endpoint: Endpoint, event: WebhookEvent) -> Reply:
    now = datetime.now(UTC)
    headers = event.headers(endpoint.secrets_at(now.timestamp()), now)
    request = client.build_request("POST", endpoint.url, content=event.body, headers=headers)
    try:
        with anyio.fail_after(TIMEOUT_SECONDS):
            response = await client.send(request, stream=True)
    except (httpx.HTTPError, OSError) as error:  # a TimeoutError is an OSError
        return Reply(type(error).__name__)
    await _discard_body(response)
    return Reply(response.status_code, retry_after(response.headers.get("retry-after", "")))


async def _discard_body(response: httpx.Response) -> None:
    """A connection can be used again only once its answer has been read to the end."""
    with anyio.move_on_after(BODY_SECONDS), suppress(httpx.HTTPError, OSError):
        async for _ in response.aiter_raw():
            if response.num_bytes_downloaded > BODY_BYTES:
                break
    await response.aclose()


def retry_after(header: str) -> float:
    """The seconds that this header asks for, as a number or a date. 0 if it is neither."""
    seconds = 0.0
    if header.isdecimal():
        seconds = float(header)
    elif date := parsedate_tz(header):
        with suppress(ValueError, OverflowError):  # its year is out of range
            seconds = mktime_tz(date) - time.time()
    return min(max(seconds, 0), LONGEST_RETRY_AFTER)
