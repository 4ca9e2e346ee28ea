"""Finds a backbone's files, and names what they compute, without loading the model."""

import hashlib
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from platformdirs import user_cache_path

from holue.encoder import Precision, windows
from holue.text import normalise
from holue_gallery.errors import HolueError

WEIGHTS = "model*.safetensors"
VOCABULARY = ["tokenizer.json", "vocab.*", "merges.txt", "*.model"]
TUNED_ON, TUNED_ON_FORMAT = "holue-tuned-on.json", 1


@dataclass(frozen=True)
class BackboneFiles:
    name: str
    folder: Path
    dimension: int
    # Of the contents, not the name: a copy of the folder shares vectors, and new weights do not.
    fingerprint: str
    config: dict[str, Any]
    precision: Precision = "float"

    def tuned_on(self) -> frozenset[str]:
        """The ids of the normalised texts that `holue tune` kept for training, if it made this."""
        if not (path := self.folder / TUNED_ON).exists():
            return frozenset()
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] <= TUNED_ON_FORMAT:
                return frozenset(stored["texts"])
        except (ValueError, TypeError, KeyError) as error:
            raise HolueError(f"{path} is damaged") from error
        raise HolueError(f"{path} has the newer format {stored['format']}; upgrade holue")

    def derived(self, name: str, make: Callable[[], bytes]) -> Path:
        """A file made from the backbone on first use, and kept in the user's cache."""
        path = user_cache_path("holue") / "backbones" / self.fingerprint / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            content, draft = make(), path.with_name(uuid.uuid4().hex)
            draft.write_bytes(content)
            draft.replace(path)
        return path


def find_backbone(name: str, precision: Precision = "float") -> BackboneFiles:
    """From a folder, the Hugging Face cache or, failing those, the hub."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _fetch(name)
    if not _complete(folder):
        raise HolueError(f"the backbone {name} needs config.json, a tokenizer and {WEIGHTS}")
    digest = hashlib.sha256(repr(("mean", precision, normalise.VERSION, windows.LAYOUT)).encode())
    for pattern in ["config.json", WEIGHTS, *VOCABULARY]:
        for path in sorted(folder.glob(pattern)):
            digest.update(_sha256(path.resolve(), path.stat().st_ctime_ns))
    config = json.loads((folder / "config.json").read_bytes())
    dimension = config.get("hidden_size") or config.get("dim")
    if not dimension:
        raise HolueError(f"the backbone {name} is not a BERT-like text encoder")
    return BackboneFiles(name, folder, dimension, digest.hexdigest()[:16], config, precision)


def write_tuned_on(folder: Path, ids: frozenset[str]) -> None:
    (folder / TUNED_ON).write_text(json.dumps({"format": TUNED_ON_FORMAT, "texts": sorted(ids)}))


@cache
def _sha256(path: Path, changed: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _complete(folder: Path) -> bool:
    needs = [["config.json"], [WEIGHTS], VOCABULARY]
    return all(any(any(folder.glob(pattern)) for pattern in need) for need in needs)


def _fetch(name: str) -> Path:
    # The cache comes first, so an update on the hub never changes a running system's fingerprint.
    for offline in True, False:
        try:
            folder = snapshot_download(
                name,
                allow_patterns=["*.json", WEIGHTS, *VOCABULARY],
                ignore_patterns="*/*",
                local_files_only=offline,
            )
        except Exception as error:  # the hub's errors have no common base
            if not offline:
                reason = str(error).strip().splitlines()[0]
                raise HolueError(
                    f"the backbone {name} is not a folder and could not be downloaded: {reason}"
                ) from error
        else:
            if _complete(Path(folder)):
                break
    return Path(folder)
