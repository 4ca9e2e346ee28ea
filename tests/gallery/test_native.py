"""Compiled code is kept where it can be, and is never the wrong code."""

import os
import subprocess
import sys

import pytest

CALLER = """
from holue_gallery.native import native
from callee import scaled

@native
def shifted(x):
    return scaled(x) + 1
"""
CALLEE = """
from holue_gallery.native import native

@native
def scaled(x):
    return x * {}
"""
PROGRAM = """
import sys
from caller import shifted
assert "numba" not in sys.modules
print(shifted({}), "loaded" if shifted.compiled.stats.cache_hits else "compiled")
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}

    def start(argument):
        command = [sys.executable, "-B", "-c", PROGRAM.format(argument)]
        return subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)

    return start


def said(*processes):
    return [each.communicate()[0].strip() for each in processes]


def test_processes_share_code_until_it_is_damaged_or_a_callee_changes(tmp_path, start):
    (tmp_path / "__pycache__").touch()  # no folder can be made there, even by root
    assert said(start(3), start(0.25)) == ["7 compiled", "1.5 compiled"]
    assert said(start(3), start(0.25)) == ["7 loaded", "1.5 loaded"]
    (tmp_path / "callee.py").write_text(CALLEE.format(5))
    assert said(start(3)) == ["16 compiled"]
    for path in (tmp_path / "cache").rglob("*.nbc"):
        os.truncate(path, 100)
    assert said(start(3)) == ["16 compiled"]


def test_code_is_compiled_when_no_folder_can_be_written(tmp_path, start):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "cache").touch()
    assert said(start(3)) == ["7 compiled"]
