"""From 1,000 to 100,000 authors: adding one, a worker's memory, and its throughput.

The enrolled authors and the background are random vectors of the real size, since encoding 300,000
texts takes hours on a CPU. The author who is added, and the traffic, are real tweets, four to a
document. Short posts are timed too.
"""

import argparse
import hashlib
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import psutil
import torch
from torch.nn.functional import normalize

from holue.admin.embedder import TextEmbedder
from holue.messages import Item
from holue.pipeline.scorer import Scorer
from holue.redis import connect
from holue.settings import Settings
from holue_gallery.contents import Row
from holue_gallery.editing.editor import Editor
from holue_gallery.policy import Policy, View
from holue_gallery.probes import Probes
from holue_gallery.storage.store import Store
from posts import by_label, mixed_posts
from rig import installation
from throughput import peak_memory
from timing import interleaved, machine, seconds

SHOTS, OTHERS, DOCUMENTS = (
    3,
    200,
    6,
)  # texts of an enrolled author; the background's authors, and theirs


class RandomAuthors(TextEmbedder):
    """Each run of texts by one author gets one direction, plus noise."""

    def embed(self, texts: Sequence[str], view: View) -> Iterator[bytes]:
        d = self.dimension(view)
        for start in range(0, len(texts), 6000):
            names = [text.partition(" ")[0] for text in texts[start : start + 6000]]
            author = torch.tensor(
                [a != b for a, b in zip(names, names[:1] + names, strict=False)]
            ).cumsum(0)
            vectors = 0.6 * torch.randn(len(names), d)[author] + torch.randn(len(names), d)
            owner = torch.arange(len(names))
            yield from Probes(
                normalize(vectors), torch.full_like(owner, 100), owner < 0, owner, len(names)
            ).pack()


def rows(kind: str, authors: int, each: int) -> list[Row]:
    def letters(seed: str) -> str:
        return "".join(chr(97 + byte % 26) for byte in hashlib.sha256(seed.encode()).digest())

    names = (f"{kind}{number}" for number in range(authors))
    return [Row(f"{name} {letters(f'{name}/{n}')}", name) for name in names for n in range(each)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    args = parser.parse_args()
    print(machine())
    authors, now = by_label(args.data / "authors_pan18").values(), datetime.now(UTC)
    documents = [[" ".join(posts[n : n + 4]) for n in range(0, 20, 4)] for posts in authors]
    posts = next(mixed_posts(args.data, 512))
    with installation() as holue, connect(None, Path(holue.env["HOLUE_HOME"])) as redis:
        store, scorers = Store(redis), {}
        for size in args.sizes:
            gallery = store.create(
                name := f"authors-{size}", Policy(kind="author", style=True, fpir=0.1)
            )
            examples, background = rows("a", size, SHOTS), rows("b", OTHERS, DOCUMENTS)
            started = time.perf_counter()
            Editor(gallery, RandomAuthors(Settings())).edit(
                lambda old, b=background, e=examples: old.background(b).add(e), "all"
            )
            fitted = time.perf_counter() - started
            scorers[name] = scorer = Scorer(Settings(galleries=[name], repeat_cache=0), store)
            scorer.watcher.refresh()
            with holue.worker("--gallery", name) as worker:
                command = partial(
                    holue,
                    "gallery",
                    "add",
                    name,
                    "-",
                    "--class",
                    "new",
                    texts=documents[-1][:SHOTS],
                )
                added, loaded = seconds(command), seconds(scorer.watcher.refresh)
                assert "new" in scorer.watcher.refresh()[0].policy.classes
                how = "a quick fit" if gallery.manifest().provisional else "a whole fit"
                memory = psutil.Process(worker.pid).memory_info().rss, peak_memory(worker.pid)
            print(
                f"{size:>7,} authors: fitted in {fitted:.0f} s; `gallery add` {added:.1f} s, "
                f"by {how}; a "
                f"worker loads that in {loaded:.2f} s, and holds {memory[0] / 1e9:.2f} GB "
                f"({memory[1] / 1e9:.2f} at the peak)",
                flush=True,
            )
        for kind, texts in ("documents", [x[0] for x in documents[:128]]), ("posts", posts):
            items = [Item("0" * 32, "", now, [text]) for text in texts]
            jobs = {name: partial(each.decide, items) for name, each in scorers.items()}
            first = next(iter((times := interleaved(jobs, 3)).values()))
            for name, each in times.items():
                print(f"{name}: {len(items) / each:.1f} {kind}/s, ratio {first / each:.2f}")


if __name__ == "__main__":
    main()
