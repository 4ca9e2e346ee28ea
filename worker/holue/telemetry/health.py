"""A worker's liveness and readiness, and the small server that reports them with its metrics."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest


class Health:
    """Waiting for a broker or a gallery is alive but not ready: a restart would not help."""

    def __init__(self, hung_seconds: float) -> None:
        self.waiting_for: str | None = "the model"
        self._limit, self._moved = hung_seconds, time.monotonic()

    def beat(self, as_of: float | None = None) -> None:
        """The loop has turned. `as_of` is when the oldest unfinished batch began."""
        self._moved = time.monotonic() if as_of is None else as_of

    def dead(self) -> str | None:
        still = time.monotonic() - self._moved
        return f"nothing has moved for {still:.0f} s" if still > self._limit else None

    def unready(self) -> str | None:
        return self.dead() or (self.waiting_for and f"waiting for {self.waiting_for}")


@contextmanager
def monitoring(
    host: str, port: int | None, health: Health, registry: CollectorRegistry
) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path, status = self.path.partition("?")[0], 200
            if path == "/metrics":
                body = generate_latest(registry)
            elif probe := {"/healthz": health.dead, "/readyz": health.unready}.get(path):
                problem = probe()
                status, body = 503 if problem else 200, f"{problem or 'ok'}\n".encode()
            else:
                status, body = 404, b"try /metrics, /healthz or /readyz\n"
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    if port is None:
        yield
        return
    with ThreadingHTTPServer((host, port), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
