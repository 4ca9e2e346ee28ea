"""The starter's texts and weights, and the default background. NOTICE.md gives their sources."""

import zlib
from importlib.resources import files

from holue_gallery.contents import Contents, Row
from holue_gallery.policy import STARTER_CLASSES

HELD_OUT = 7  # one text in so many
# It knows nothing of the platform yet, so it casts wider than other galleries, and asks sooner.
SETTINGS = {"fpir": 0.02, "review_above": 0.05}


def written(held_out: bool) -> list[Row]:
    """The model-written texts. Those held out of the weights go into galleries, to calibrate.

    A text's hash decides, so that later weights never train on what an older gallery holds.
    """
    found = []
    for file in sorted(files(__name__).joinpath("texts").iterdir(), key=lambda each: each.name):
        label = name if (name := file.name.removesuffix(".txt")) in STARTER_CLASSES else None
        for text in file.read_text("utf-8").splitlines():
            if (zlib.crc32(text.encode()) % HELD_OUT == 0) == held_out:
                found.append(Row(text, label))
    return found


def default_background() -> list[str]:
    return files(__name__).joinpath("default_background.txt").read_text("utf-8").splitlines()


def weights() -> bytes:
    return files(__name__).joinpath("weights.safetensors").read_bytes()


def fill(contents: Contents) -> Contents:
    return contents.start_from(written(held_out=True))
