"""`/v1/score` with one short post, and `holue score` on a large file, without the backbone.

An earlier commit takes turns with this code, in both set-ups.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from holue.web.accounts import Accounts
from posts import distinct_posts
from rig import Installation
from timing import machine
from versions import NO_BACKBONE, compare, installations
from workloads import as_items

PROGRAM = [sys.executable, "-c", NO_BACKBONE]
WARM_UP, CALLS, SHORT = 200, 500, 140  # calls, and a post's characters


def one_post(holue: Installation, items: list[dict]) -> float:
    """The median seconds of a call, with one at a time."""
    with holue.redis() as redis, holue.service(program=PROGRAM) as (_, address):
        token = Accounts(redis).add_token(f"caller-{time.time_ns()}", "scorer")
        headers, times = {"Authorization": f"Bearer {token}"}, []
        with closing(HTTPConnection(address.removeprefix("http://"))) as connection:
            for item in items[: WARM_UP + CALLS]:
                began = time.perf_counter()
                connection.request("POST", "/v1/score", json.dumps(item).encode(), headers)
                assert "action" in json.load(connection.getresponse())
                times.append(time.perf_counter() - began)
    return median(times[WARM_UP:])


def a_file(holue: Installation, flags: list[str], items: list[dict]) -> float:
    """The seconds of the whole command, with its start-up."""
    path, output = holue.folder / "posts.jsonl", holue.folder / "decisions.jsonl"
    path.write_text("".join(json.dumps(item) + "\n" for item in items))
    command = [*PROGRAM, "score", path, *(each for each in flags if each != "--track-waves")]
    began = time.perf_counter()
    with output.open("wb") as out:
        subprocess.run(command, env=holue.env, stdout=out, stderr=subprocess.DEVNULL, check=True)
    elapsed = time.perf_counter() - began
    assert output.read_bytes().count(b"\n") == len(items)
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--against", default="fe2d344", help="a commit")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--posts", type=int, default=100_000, help="in the file")
    args = parser.parse_args()
    print(machine())
    posts = distinct_posts(args.data)
    short = as_items(post for post in posts if len(post) <= SHORT)
    many = as_items(islice(cycle(posts), args.posts))
    with installations(args.data, args.against) as each:
        for holue, _ in each.values():
            holue.env["HOLUE_REPEAT_CACHE"] = "0"
        print("/v1/score with one short post")
        compare(each, args.rounds, lambda holue, _: {"ms": 1000 * one_post(holue, short)})
        print(f"holue score on {args.posts:,} posts")
        compare(each, args.rounds, lambda holue, flags: {"s": a_file(holue, flags, many)})


if __name__ == "__main__":
    main()
