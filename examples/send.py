"""Sends an item to a worker on Redis Streams, or looks one up, and prints its decisions.

    python send.py SOCKET post-1 "Is the bike still for sale?"    # sends it
    python send.py SOCKET post-1 --until reviewed                 # waits for a verdict

SOCKET is the embedded Redis's, which `holue run` logs as it starts.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from typing import Any

from redis import Redis

PATIENCE = 60  # seconds without any decision


def decisions(redis: Redis, after: str) -> Iterator[dict[str, Any]]:
    """Those after a place in the stream, as they come."""
    while found := redis.xread({"holue.decisions": after}, block=PATIENCE * 1000):
        entries = found[0][1]
        yield from (json.loads(fields["value"]) for _, fields in entries)
        after = entries[-1][0]


def summary(decision: dict[str, Any]) -> str:
    labels = ",".join(match["label"] or "none" for match in decision["matches"])
    reasons = ",".join(decision["reasons"]) or "none"
    head = "{id} revision={revision} status={status} action={action}".format(**decision)
    return f"{head} class={labels} p_error={decision['p_error']:.2f} reasons={reasons}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Send an item, or look up its decisions.")
    parser.add_argument("socket")
    parser.add_argument("id")
    parser.add_argument("text", nargs="?", help="without it, nothing is sent")
    parser.add_argument("--until", metavar="STATUS", help="wait for a decision with this status")
    parser.add_argument("--json", action="store_true", help="print whole decisions")
    given = parser.parse_args()

    redis = Redis(unix_socket_path=given.socket, decode_responses=True, socket_timeout=None)
    after = "0"
    if given.text is not None:
        if latest := redis.xrevrange("holue.decisions", count=1):
            after = latest[0][0]
        redis.xadd("holue.items", {"value": json.dumps({"id": given.id, "text": given.text})})
    for decision in decisions(redis, after):
        if decision["id"] == given.id:
            print(json.dumps(decision) if given.json else summary(decision), flush=True)
            if given.until in (None, decision["status"]):
                return
    sys.exit(f"Nothing more came in {PATIENCE} seconds. Are holue run and holue serve running?")


if __name__ == "__main__":
    main()
