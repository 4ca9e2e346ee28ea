"""Gets one revision of a model from the Hugging Face cache, or from the hub."""

import logging
from contextlib import suppress
from functools import cache
from pathlib import Path

import huggingface_hub  # it loads its functions on first use, which saves most processes 10 MB
from platformdirs import user_cache_path

from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

WEIGHTS = "model*.safetensors"
VOCABULARY = ["tokenizer.json", "vocab.*", "merges.txt", "*.model"]
ENGLISH_BASE = "sentence-transformers/all-MiniLM-L6-v2"
PINNED = {ENGLISH_BASE: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"}
PATIENCE = 10  # seconds, for the hub's first answer


def is_model(folder: Path) -> bool:
    needs = [["config.json"], [WEIGHTS], VOCABULARY]
    return all(any(any(folder.glob(pattern)) for pattern in need) for need in needs)


@cache
def fetch(name: str) -> Path:
    """`name` may end in @REVISION. Without the hub, the files that are cached have to do."""
    model, _, asked = name.partition("@")
    revision = asked or PINNED.get(model)
    if (cached := _cached(model, revision)) and _is_whole(cached):
        return cached
    try:
        # A cached commit is completed and never replaced, so an update on the hub changes nothing.
        return _download(model, cached.name if cached else revision)
    except Exception as error:  # the hub's errors have no common base
        reason = str(error).strip().partition("\n")[0]
        if not (cached := cached or _cached(model, asked or None)):
            raise HolueError(
                f"the backbone {name} is not a folder and could not be downloaded: {reason}"
            ) from error
        log.info("using the cached files of %s@%s (%s)", model, cached.name, reason)
        return cached


def _download(model: str, revision: str | None) -> Path:
    # A download would retry for far longer.
    huggingface_hub.model_info(model, revision=revision, timeout=PATIENCE)
    found = huggingface_hub.snapshot_download(
        model,
        revision=revision,
        # Of the folders, only sentence-transformers' modules, such as 1_Pooling.
        allow_patterns=["*.json", WEIGHTS, f"*/{WEIGHTS}", *VOCABULARY],
        ignore_patterns="[!0-9]*/*",
    )
    folder = Path(found)
    with suppress(OSError):  # then the hub is asked again next time
        _receipt(folder).parent.mkdir(parents=True, exist_ok=True)
        _receipt(folder).write_text("\n".join(_contents(folder)))
    return folder


def _is_whole(folder: Path) -> bool:
    """Another program may have cached only the files that it needs."""
    receipt = _receipt(folder)
    return receipt.exists() and _contents(folder).issuperset(receipt.read_text().splitlines())


def _receipt(folder: Path) -> Path:
    return user_cache_path("holue") / "downloads" / folder.name


def _contents(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def _cached(model: str, revision: str | None) -> Path | None:
    try:
        config = huggingface_hub.try_to_load_from_cache(model, "config.json", revision=revision)
    except ValueError:  # not a model's name, as the download will say
        return None
    return folder if isinstance(config, str) and is_model(folder := Path(config).parent) else None
