"""A fit gives its memory back."""

import gc
import platform
import subprocess
import sys

import pytest

from holue_gallery.contents import Row
from holue_gallery.editing import editor as editing
from holue_gallery.errors import HolueError
from holue_gallery.fit.data import Data
from holue_gallery.policy import Policy
from worlds import Synthetic, rows, texts

# Every hundredth block stays, so the heap cannot shrink from its end.
FRAGMENTING = """
import psutil
from holue_gallery.memory import release_memory

blocks = [b"x" * 50_000 for _ in range(4000)]
blocks = blocks[99::100]
before = psutil.Process().memory_info().rss
release_memory()
print(before - psutil.Process().memory_info().rss)
"""
# Once glibc has seen a large block freed, it puts such blocks in the heap too.
LARGE_BLOCKS = """
import psutil
from holue_gallery.memory import keep_large_blocks_apart

blocks = b"x" * 30_000_000
del blocks
keep_large_blocks_apart()
blocks = [b"x" * 10_000_000 for _ in range(21)]
before = psutil.Process().memory_info().rss
blocks = blocks[-1]
print(before - psutil.Process().memory_info().rss)
"""
# Each thread stays alive, and frees all but the last of its blocks.
THREADS_IN_TURN = """
import psutil
from concurrent.futures import ThreadPoolExecutor
from holue_gallery.memory import share_one_heap

share_one_heap()
before = psutil.Process().memory_info().rss
threads = [ThreadPoolExecutor(1) for _ in range(5)]
work = lambda: [b"x" * 50_000 for _ in range(800)][-1]
kept = [each.submit(work).result() for each in threads]
print(psutil.Process().memory_info().rss - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc's allocator")
def test_five_threads_that_take_40_mb_in_turn_reuse_it(monkeypatch):
    monkeypatch.delenv("MALLOC_ARENA_MAX", raising=False)
    assert int(subprocess.check_output([sys.executable, "-c", THREADS_IN_TURN])) < 100e6


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc's allocator")
@pytest.mark.parametrize("program", [FRAGMENTING, LARGE_BLOCKS], ids=["small", "large"])
def test_200_mb_that_are_freed_in_the_middle_of_the_heap_are_returned(program):
    assert int(subprocess.check_output([sys.executable, "-c", program])) > 150e6


def test_an_edit_lets_go_of_its_data_and_then_releases_the_memory(store, monkeypatch):
    editor, held = editing.Editor(store.create("gallery", Policy()), Synthetic()), []

    def count():
        held.append(
            sum(type(each) is Data for each in gc.get_objects()) + len(editor._encoding._vectors)
        )

    monkeypatch.setattr(editing, "release_memory", count)
    gc.collect()
    gc.disable()  # so that a cycle would show
    try:
        count()
        editor.edit(lambda old: old.background(map(Row, texts("", 200))).add(rows("ab", 20)), "all")
        with pytest.raises(HolueError):
            editor.correct([Row("a text", "no such class")], "correct")
    finally:
        gc.enable()
    assert held == held[:1] * 3
