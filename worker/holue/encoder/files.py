"""Finds a backbone's files, and names what they compute, without loading the model."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from platformdirs import user_cache_path

from holue.encoder.fingerprints import file_digest, fingerprint
from holue.encoder.hub import WEIGHTS, fetch, is_model
from holue.encoder.packaged import PACKAGED, family, packaged_folder
from holue.encoder.reading import Reading, Unsupported, intended_reading
from holue_gallery.errors import HolueError

TUNED_ON, TUNED_ON_FORMAT = "holue-tuned-on.json", 1


@dataclass(frozen=True)
class BackboneFiles:
    name: str
    folder: Path
    hidden_size: int
    # Of the contents, not the name: a copy of the folder shares vectors, and new weights do not.
    fingerprint: str
    reading: Reading
    config: dict[str, Any]

    @property
    def dimension(self) -> int:
        return self.reading.dense[-1].width if self.reading.dense else self.hidden_size

    @property
    def family(self) -> str | None:
        return family(self.name, self.config)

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
        path = self._cache / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            content, draft = make(), path.with_name(uuid.uuid4().hex)
            draft.write_bytes(content)
            draft.replace(path)
        return path

    def derived_folder(self, name: str, fill: Callable[[Path], None]) -> Path:
        """The same for files that are made together. `fill` writes them in a folder."""
        folder = self._cache / name
        listing = folder / "contents.txt"
        if listing.exists() and all((folder / f).exists() for f in listing.read_text().split()):
            return folder
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self._cache) as draft:
            fill(Path(draft))
            made = [path.name for path in Path(draft).iterdir()]
            Path(draft, listing.name).write_text("\n".join(made))
            # Each file appears at once, and is the same from every process that is doing this.
            for file in [*made, listing.name]:
                Path(draft, file).replace(folder / file)
        return folder

    @property
    def _cache(self) -> Path:
        return user_cache_path("holue") / "backbones" / self.fingerprint


def find_backbone(name: str) -> BackboneFiles:
    """From a folder, the packaged models, the Hugging Face cache or, failing those, the hub."""
    folder = Path(name).expanduser()
    if name in PACKAGED and not is_model(folder):
        folder = packaged_folder(name)
    elif not folder.is_dir():
        folder = fetch(name)
    if not is_model(folder):
        raise HolueError(f"the backbone {name} needs config.json, a tokenizer and {WEIGHTS}")
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError) as error:
        raise HolueError(f"{folder / 'config.json'} is damaged") from error
    hidden_size = config.get("hidden_size") or config.get("dim")
    if not hidden_size:
        raise HolueError(f"the backbone {name} is not a BERT-like text encoder")
    try:
        reading = intended_reading(folder, file_digest)
    except Unsupported as error:
        raise HolueError(
            f"holue cannot read the backbone {name} as sentence-transformers does: {error}"
        ) from error
    return BackboneFiles(name, folder, hidden_size, fingerprint(folder, reading), reading, config)


def write_tuned_on(folder: Path, ids: frozenset[str]) -> None:
    (folder / TUNED_ON).write_text(json.dumps({"format": TUNED_ON_FORMAT, "texts": sorted(ids)}))
