"""The review service's memory, over ten edits of a starter with a background and corrections."""

import argparse
import time
from pathlib import Path

import psutil

from console import client
from holue.evaluation.cache import CachedEmbedder
from holue.settings import Settings
from holue_gallery.contents import Row
from holue_gallery.editing.editor import Editor
from holue_gallery.storage.store import Store
from posts import SOURCES, by_label, distinct_posts, read
from rig import installation
from throughput import peak_memory
from timing import machine

CORRECTIONS, EXAMPLES = 5000, 20
SETTLING_SECONDS = 2  # between a version's publication and the end of the job that made it


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--background", type=int, default=20_000)
    parser.add_argument("--edits", type=int, default=10)
    args = parser.parse_args()
    print(machine())
    spam = by_label(args.data / "sms_spam")["spam"]
    tests = (path for source in SOURCES for path in (args.data / source).glob("test.jsonl.gz"))
    left_out = {row["text"] for path in tests for row in read(path)} | set(spam)
    posts = [Row(text) for text in distinct_posts(args.data) if text not in left_out]
    corrections, background = posts[:CORRECTIONS], posts[CORRECTIONS:][: args.background]
    with installation() as holue, holue.redis() as redis:
        holue("gallery", "create", "abuse", "--starter")
        gallery = Store(redis).open("abuse")
        Editor(gallery, CachedEmbedder(Settings())).edit(
            lambda old: old.background(background).learn(corrections), "all", force=True
        )
        with holue.service() as (service, address), client(redis, address, "admin") as admin:

            def held() -> str:
                return f"{psutil.Process(service.pid).memory_info().rss / 1e9:.2f} GB"

            print(f"At the start: {held()}", flush=True)
            for number in range(args.edits):
                examples = spam[EXAMPLES * number :][:EXAMPLES]
                label = "spam" if number % 2 else f"scam {number}"
                body = {"texts": [{"text": x, "label": label} for x in examples], "force": True}
                started = time.perf_counter()
                admin.post("/v1/galleries/abuse/examples", json=body).raise_for_status()
                answered = time.perf_counter() - started
                while gallery.manifest().provisional:
                    time.sleep(0.2)
                fitted = time.perf_counter() - started
                time.sleep(SETTLING_SECONDS)
                print(
                    f"Edit {number + 1}: published after {answered:.1f} s, fitted whole after "
                    f"{fitted:.0f} s, {held()}",
                    flush=True,
                )
            print(f"At the peak: {peak_memory(service.pid) / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
