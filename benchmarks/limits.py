"""The CPU time and memory that inputs at or past holue's limits cost. It needs Linux."""

import argparse
import gc
import gzip
import json
import os
import random
import subprocess
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import httpx
import psutil

from console import client, scam_queue
from holue.messages import Item
from holue.redis import connect
from holue.rules.definitions import Definitions
from holue.rules.ruleset import RuleSet
from holue.text.markup import Markup
from holue.text.posts import read_post
from holue_gallery.errors import HolueError
from rig import HOLUE, Installation, installation, until
from rules import item
from timing import machine

import costly  # isort: skip  # from tests/, which `rig` has put on the path

MARKS = "a" + "\u0301\uff9e\u0334" * 10666
CONTEXTS = 100
LONG, HUGE = 32_000, 1_000_000  # characters: all that is scored, and all that a topic takes
# What is repeated to fill a post.
REPEATED = {
    "none": ["a", "a ", "a.", "a-", "1 ", "1", "a\n", "-- \n", "'", "www.a", "#aB", "é", "中",
             "аa ", "a\u0301", "😊", "f r e e ", "fr33 ", "a dot ", "%41", "one", "\u202ea"],
    "html": ["<b></b>", "<b><p>", "<div>", "<a ", "<a href=x>", "<table>", "<li>", "<!--", "&#"],
    "markdown": [">!", "![", "[![", "[a](", "*", "_", "**a ", "`a``", "> ", ">", "|a\n", "- a\n  ",
                 "[a]: b\n", "<a "],
    "bbcode": ["[b]", "[*]", "[url=", "[quote]", "[a=:a", "[", "a\n"],
}  # fmt: skip
LISTS = {
    "sites": {"kind": "domains", "entries": ["prize.example", "spam.com"]},
    "phones": {"kind": "phones", "entries": ["+44 7700 900123"]},
    "phrases": {"kind": "phrases", "entries": ["free voucher"]},
}


@contextmanager
def cost(name: str, process: psutil.Process) -> Iterator[list[object]]:
    def peak() -> int:
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0])

    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # the peak starts again from here
    answers, memory, cpu = list[object](), peak(), sum(process.cpu_times()[:2])
    yield answers
    cpu = sum(process.cpu_times()[:2]) - cpu
    print(f"{name}: {cpu:.2f} s, {(peak() - memory) / 1000:.0f} MB more {answers}", flush=True)


def requests(redis: Any, admin: httpx.Client, service: psutil.Process) -> None:
    decision = admin.post("/v1/score", json={"text": "Hello"}).raise_for_status().json()
    with cost("13 texts of stacked marks, scored", service) as answers:
        answers.append(admin.post("/v1/score", json={"texts": [MARKS] * 13}).status_code)
    for id_, name, texts in [
        ("a" * 32, "2 MB of stacked marks", [MARKS] * 26),
        ("b" * 32, "500,000 texts", ["a"] * 500_000),
    ]:
        body = {"decision_id": id_, "record": decision | {"decision_id": id_, "texts": texts}}
        with cost(f"an appeal with {name}", service) as answers:
            answers.append(admin.post("/v1/appeals", json=body).status_code)
        with cost("  its examples", service) as answers:
            answers.append(admin.get(f"/v1/review/{id_}/examples").status_code)
    waiting = redis.zcard(deadlines := "holue:review:holue:deadlines")
    with cost(f"{CONTEXTS} review records with contexts of 900 kB", service):
        for number in range(CONTEXTS):
            own = {"decision_id": f"c{number:031x}", "text": "Hi", "context": "x" * 900_000}
            redis.xadd("holue.review", {"value": json.dumps(decision | own)})
        until(lambda: redis.zcard(deadlines) == waiting + CONTEXTS)


def files(holue: Installation) -> None:
    (holue.folder / "row.csv.gz").write_bytes(gzip.compress(b"text\n" + b"a" * 750_000_000))
    (holue.folder / "blank.csv.gz").write_bytes(gzip.compress(b"\n" * 1_000_000_000))
    holue("gallery", "export", "abuse", "good.zip")
    with (
        zipfile.ZipFile(holue.folder / "good.zip") as good,
        zipfile.ZipFile(holue.folder / "chunks.zip", "w") as bad,
    ):
        header = json.loads(good.read("gallery.json"))
        header["manifests"][0]["parts"]["space"] *= 500
        for name in good.namelist():
            bad.writestr(name, json.dumps(header) if name == "gallery.json" else good.read(name))
    add, load = ["add", "abuse", "--class", "scam"], ["import", "--name", "copy"]
    for command in [*add, "row.csv.gz"], [*add, "blank.csv.gz"], [*load, "chunks.zip"]:
        run(holue, "gallery", *command)


def packed() -> None:
    with installation() as holue:
        (holue.folder / "empty.toml").touch()
        for name, (make, _) in costly.FILES.items():
            (holue.folder / name).write_bytes(make())
            run(holue, "rules", "test", "--rules", "empty.toml", name)


def run(holue: Installation, *command: str) -> None:
    child = subprocess.Popen([HOLUE, *command], env=holue.env, cwd=holue.folder)
    process, peak = psutil.Process(child.pid), 0
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    cpu = ended[2].ru_utime + ended[2].ru_stime
    print(f"{command[-1]}: {cpu:.2f} s, {peak / 1e6:.0f} MB in all", flush=True)


def measure(name: str, work: Callable[[], object]) -> None:
    """In a copy of this process, so that no case finds memory that an earlier one has freed."""

    def measured() -> None:
        with cost(name, psutil.Process()) as answers:
            try:
                answers.append(work())
            except HolueError:
                answers.append("refused")

    (child := get_context("fork").Process(target=measured)).start()
    child.join()


def definitions(whens: list[str]) -> Definitions:
    rules = [{"name": f"r{n}", "when": when, "at_least": "flag"} for n, when in enumerate(whens)]
    return Definitions(rules=rules, lists=LISTS)


def slow_posts() -> dict[str, str]:
    """Each in its own way, for conditions."""
    letters = "".join(random.Random(0).choices("ab", k=HUGE))
    links = " ".join(f"www.{n}" for n in range(HUGE // 10))
    posts = {"letters": letters, "words": "it " * HUGE, "links": links}
    return {f"{size:,} of {x}": text[:size] for x, text in posts.items() for size in (LONG, HUGE)}


def conditions() -> None:
    """Refused ones are run too, since rules that were stored earlier are never refused."""
    context = {"hosts": ["shop.example"], "pattern": "a[ab]{150}c"}
    items = {x: replace(item(text), context=context) for x, text in slow_posts().items()}
    alone = [[when] for when in (*costly.REFUSED, *costly.ACCEPTED)]
    for whens in *alone, *([when] * 200 for when in costly.ACCEPTED):
        name, written = f"{len(whens)} of {whens[0][:60]}", definitions(whens)
        measure(f"applying {name}", partial(applied, written))
        rules = RuleSet(written, 1)
        for post, sent in items.items():
            measure(f"  {post}", partial(failures, rules, sent))


def applied(written: Definitions) -> str:
    RuleSet.proposed(written, [])
    return "accepted"


def failures(rules: RuleSet, sent: Item) -> str:
    return f"{sum(rule.failed for rule in rules.apply_unscored(sent, 'none'))} failed"


def repeated_markup() -> None:
    """Reading for scoring, and then rules with three lists, which read to the end."""
    rules = RuleSet(definitions([f"lists.{name}" for name in LISTS]), 1)

    def read(text: str, markup: Markup) -> str:
        sent = item(text)
        return f"{len(rules.apply(sent, read_post(sent, markup)))} rules act"

    for markup, units in REPEATED.items():
        read("<b>a</b> *a* [b]a[/b] a.com é 07700 900123", markup)  # it loads the parser
        for unit in units:
            for size in LONG, HUGE:
                text = (unit * size)[:size] + " prize.example"
                measure(f"{markup}, {size:,} of {unit!r}", partial(read, text, markup))


def service() -> None:
    with installation() as holue, connect(None, Path(holue.env["HOLUE_HOME"])) as redis:
        with holue.service() as (running, address), client(redis, address, "admin") as admin:
            scam_queue(redis, admin)
            requests(redis, admin, psutil.Process(running.pid))
        files(holue)


def main() -> None:
    parts = {part.__name__: part for part in (conditions, repeated_markup, packed, service)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    print(machine(), flush=True)
    gc.freeze()  # as a worker does
    gc.set_threshold(100_000)
    for name in [only] if only else parts:
        parts[name]()


if __name__ == "__main__":
    main()
