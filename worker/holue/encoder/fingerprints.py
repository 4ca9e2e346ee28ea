"""Names what a backbone computes: by the contents of its files, and by how it is read."""

import hashlib
from functools import cache
from pathlib import Path

from holue.encoder import Arithmetic, windows
from holue.encoder.hub import VOCABULARY, WEIGHTS
from holue.encoder.reading import Reading
from holue.text import normalise

# It ends every fingerprint. A gallery serves one version for each fingerprint, so raise it with
# the galleries' format: then a migration leaves the earlier release's workers their version.
EDITION = 2


def fingerprint(folder: Path, reading: Reading, fitted_in: Arithmetic = "float") -> str:
    """Galleries are fitted in float. Earlier releases could fit one in int8, which migrates."""
    weights = sorted(folder.glob(WEIGHTS))
    vocabulary = [path for pattern in VOCABULARY for path in sorted(folder.glob(pattern))]
    # Only the files that are loaded count, since a cache may or may not have the others.
    loaded = [
        folder / "config.json",
        *_preferring("model.safetensors", weights),
        *_preferring("tokenizer.json", vocabulary),
    ]
    unusual = [pair for pair in vars(reading).items() if pair not in vars(Reading()).items()]
    how = repr(("mean", fitted_in, normalise.VERSION, windows.LAYOUT, *unusual))
    digest = hashlib.sha256(b"".join([how.encode(), *map(file_digest, loaded)]))
    return f"{digest.hexdigest()[:16]}.{EDITION}"


def without_edition(fingerprint: str) -> str:
    """The part that is the same in every release that reads the backbone alike."""
    return fingerprint.partition(".")[0]


def file_digest(path: Path) -> bytes:
    return _hash_once(path.resolve(), path.stat().st_ctime_ns)


def _preferring(name: str, paths: list[Path]) -> list[Path]:
    return [path for path in paths if path.name == name] or paths


@cache
def _hash_once(path: Path, changed: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
