"""A platform's end of a webhook, which can become slow."""

import json
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from servers import until

WEBHOOK = "platform"
SLOW_SECONDS = 4  # for each answer


class Receiver:
    def __init__(self, stack, rng):
        self.rng, self.slow_until = rng, 0
        self.received = set()  # each decision's id and revision
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                if time.monotonic() < receiver.slow_until:
                    time.sleep(SLOW_SECONDS)
                decision = json.loads(body)["data"]
                receiver.received.add((decision["decision_id"], decision["revision"]))
                self.send_response(204)
                self.end_headers()

            def handle(self):
                with suppress(OSError, ValueError):  # the service was killed in mid-request
                    super().handle()

            def log_message(self, *_):
                pass

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        self.url = f"http://127.0.0.1:{server.server_port}/"

    def until_whole(self):
        until(lambda: time.monotonic() > self.slow_until)

    def slow_webhook(self):
        """It lasts into the next fault."""
        self.slow_until = time.monotonic() + self.rng.uniform(4, 8)
