"""When to try an event again, and how many requests a receiver gets at once."""

import random
import time
from http import HTTPStatus

from holue.consumers.webhooks.events import WebhookEvent
from holue.consumers.webhooks.posting import Reply

AT_ONCE = 8  # requests
FIRST_PAUSE, LONGEST_PAUSE, LONGEST_PROBE_PAUSE = 1.0, 300.0, 30.0  # seconds
OVERLOADED = {HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT}


def next_try(event: WebhookEvent, answer: Reply) -> float:
    """An event waits about as long as it has waited so far, so its pauses double."""
    now = time.time()
    pause = min(max(now - event.published, FIRST_PAUSE), LONGEST_PAUSE)
    jittered = pause * random.uniform(0.8, 1)
    return now + max(jittered, answer.retry_after)


class Throttle:
    """While a receiver keeps failing, one request at a time finds out whether it is back."""

    def __init__(self) -> None:
        self.failures = 0  # in a row
        self._quiet_until = self._next_probe = 0.0

    def allowed(self) -> int:
        """How many requests may be under way now."""
        now = time.monotonic()
        if now < self._quiet_until:
            return 0
        if self.failures < AT_ONCE:
            return AT_ONCE
        return 1 if now >= self._next_probe else 0

    def note(self, answer: Reply) -> None:
        if answer.accepted:
            self.failures = 0
            return
        now = time.monotonic()
        self.failures += 1
        doublings = min(self.failures - AT_ONCE, 20)
        self._next_probe = now + min(FIRST_PAUSE * 2**doublings, LONGEST_PROBE_PAUSE)
        asked = answer.retry_after or (FIRST_PAUSE if answer.status in OVERLOADED else 0)
        self._quiet_until = max(self._quiet_until, now + asked)
