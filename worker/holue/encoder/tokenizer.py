"""The backbone's tokenizer, kept in a form that loads without importing transformers."""

import json
from typing import NamedTuple

from tokenizers import Tokenizer

from holue.encoder.files import BackboneFiles
from holue.encoder.windows import WINDOW


class Tokenization(NamedTuple):
    backend: Tokenizer
    prefix: list[int]  # the markers around a window, such as [CLS]
    suffix: list[int]
    width: int  # tokens of text in a window
    unknown: int | None


def load_tokenizer(files: BackboneFiles) -> Tokenization:
    saved = json.loads(files.derived("tokenizer-1.json", lambda: _convert(files)).read_bytes())
    backend = Tokenizer.from_str(saved["backend"])
    backend.no_truncation()
    backend.no_padding()
    backend.encode_special_tokens = True  # a typed "[SEP]" is text
    sample = backend.encode("a")
    inner = [i for i, special in enumerate(sample.special_tokens_mask) if not special]
    prefix, suffix = sample.ids[: inner[0]], sample.ids[inner[-1] + 1 :]
    longest = min(WINDOW, saved["longest"], files.config.get("max_position_embeddings", WINDOW))
    return Tokenization(backend, prefix, suffix, longest - len(prefix + suffix), saved["unknown"])


def _convert(files: BackboneFiles) -> bytes:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(files.folder)
    saved = {
        "backend": tokenizer.backend_tokenizer.to_str(),
        "longest": tokenizer.model_max_length,
        "unknown": tokenizer.unk_token_id,
    }
    return json.dumps(saved).encode()
