"""holue's own backbones. Each is a model of the hub's, plus a difference that ships with holue."""

import gzip
import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from platformdirs import user_cache_path
from safetensors.torch import load_file, save
from torch import Tensor

from holue.encoder.fingerprints import file_digest
from holue.encoder.hub import ENGLISH_BASE, PINNED, fetch
from holue_gallery.tensors import read_tensors, under

DIFFERENCES = Path(__file__).with_name("models")
MARK = "holue_model"  # a key of config.json, so a backbone that is tuned from one of ours keeps it
WORDS = "embeddings.word_embeddings.weight"
COPIED = (
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
)
FILES = *COPIED, "config.json", "tokenizer.json", "model.safetensors"


class PackagedBackbone(NamedTuple):
    base: str
    revision: str

    def fetch_base(self) -> Path:
        return fetch(f"{self.base}@{self.revision}")


PACKAGED = {
    "english": PackagedBackbone(ENGLISH_BASE, PINNED[ENGLISH_BASE]),
    "multilingual": PackagedBackbone(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
}


def family(name: str, config: Mapping[str, object]) -> str | None:
    """The packaged model that a backbone is, was tuned from, or is the base of."""
    for key, model in PACKAGED.items():
        if config.get(MARK) == key or name.partition("@")[0] == model.base:
            return key
    return None


def packaged_folder(name: str) -> Path:
    """It is put together in the user's cache, on first use and whenever it has been deleted."""
    path = DIFFERENCES / f"{name}.safetensors.gz"
    folder = user_cache_path("holue") / "models" / f"{name}-{file_digest(path).hex()[:16]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    if not _is_whole(folder):
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            assemble(name, path.read_bytes(), Path(draft))
            # Each file appears at once, and is the same from every process that is doing this.
            for file in FILES:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                Path(draft, file).replace(folder / file)
    return folder


def _is_whole(folder: Path) -> bool:
    return all((folder / file).exists() for file in FILES)


def assemble(name: str, difference: bytes, folder: Path) -> None:
    """Writes a model's folder, as transformers and sentence-transformers read one."""
    base, tensors = PACKAGED[name].fetch_base(), read_tensors(gzip.decompress(difference))
    weights = load_file(base / "model.safetensors")
    steps = under("step", tensors)
    for key, multiples in under("multiples", tensors).items():
        weights[key] = weights[key] + multiples * steps[key]

    config = json.loads((base / "config.json").read_bytes())
    tokenizer = json.loads((base / "tokenizer.json").read_bytes())
    if "emoji.rows" in tensors:
        emoji = tensors["emoji.tokens"].numpy().tobytes().decode().split()
        weights[WORDS] = with_emoji(tokenizer, weights[WORDS], emoji, tensors["emoji.rows"].float())
    config |= {MARK: name, "vocab_size": len(weights[WORDS])}

    for file in COPIED:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(base / file, folder / file)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "model.safetensors").write_bytes(save(weights, {"format": "pt"}))


def with_emoji(tokenizer: Any, words: Tensor, emoji: Sequence[str], rows: Tensor) -> Tensor:
    """Adds each to WordPiece's vocabulary twice: alone, and after another. Gives the embeddings."""
    vocabulary = tokenizer["model"]["vocab"]
    for token in [*emoji, *(f"##{each}" for each in emoji)]:
        vocabulary[token] = len(vocabulary)
    return torch.cat([words, rows, rows])
