"""The starter's texts and weights, and the default background. NOTICE.md gives their sources.

Each packaged model has its own, which serve its family. Any other backbone gets the English ones.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from holue_gallery.contents import Contents, Row

if TYPE_CHECKING:  # it needs torch, which a command that only refuses a file should not wait for
    from holue_gallery.evidence.starter import Starter

FOLDER = Path(__file__).parent
TEXTS = {"english": ["english"], "multilingual": ["english", "other_languages"]}
# It knows nothing of the platform yet, so it casts wider than other galleries, and asks sooner.
SETTINGS = {"fpir": 0.02, "review_above": 0.05}


def texts(family: str | None) -> list[Row]:
    """Model-written texts that no model has learned from. They set a gallery's first thresholds."""
    found = []
    for name in TEXTS[family or "english"]:
        for line in (FOLDER / f"{name}.tsv").read_text("utf-8").splitlines():
            label, text = line.split("\t")
            found.append(Row(text, None if label == "none" else label))
    return found


def weights_path(family: str | None) -> Path:
    return FOLDER / f"{family or 'english'}.safetensors"


@cache
def model(family: str | None) -> "Starter":
    """A backbone of no known family gets the English words alone: no network knows its vectors."""
    from holue_gallery.evidence.starter import Starter
    from holue_gallery.tensors import read_tensors

    found = Starter.restore(Starter.names, read_tensors(weights_path(family).read_bytes()), "cpu")
    return found if family else replace(found, network=None)


def default_background() -> list[str]:
    return (FOLDER / "default_background.txt").read_text("utf-8").splitlines()


def fill(contents: Contents, family: str | None) -> Contents:
    return contents.start_from(texts(family))
