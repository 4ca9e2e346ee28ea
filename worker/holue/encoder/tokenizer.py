"""The backbone's tokenizer, kept in a form that loads without importing transformers."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from more_itertools import chunked
from tokenizers import Tokenizer

from holue.encoder.files import BackboneFiles
from holue.encoder.tokens import Tokens, WordTokenizer
from holue.encoder.windows import PASSAGE, SPANS, WHOLE, Cutting, Plan, Range, plan
from holue_gallery.errors import HolueError
from holue_gallery.ragged import Ragged, ranges_of

AT_ONCE = 512  # texts of a corpus


class Tokenization(NamedTuple):
    words: WordTokenizer
    prefix: list[int]  # the markers around a pass, such as [CLS], and any prompt
    suffix: list[int]
    unknown: int | None
    cutting: Cutting

    @property
    def backend(self) -> Tokenizer:
        return self.words.backend

    def tokens(self, texts: Sequence[str]) -> Tokens:
        return Tokens(self.words, texts)

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        return [ids.tolist() for some in chunked(texts, AT_ONCE) for ids in self.tokens(some).ids]

    def plan(self, lengths: np.ndarray) -> Plan:
        """For texts of so many tokens."""
        return plan(lengths, self.cutting, len(self.prefix), len(self.suffix))

    def marked(self, ids: np.ndarray, first: np.ndarray, sizes: np.ndarray) -> Ragged:
        """A row for each of these ranges of tokens, with the markers around it."""
        before, after = len(self.prefix), len(self.suffix)
        markers = np.array(self.prefix + self.suffix, ids.dtype)
        firsts, lengths = np.empty((2, len(first), 3), np.int64)  # of each row's three pieces
        firsts[:] = 0, 0, before
        lengths[:] = before, 0, after
        firsts[:, 1], lengths[:, 1] = len(markers) + first, sizes
        pieces = ranges_of(np.concatenate([markers, ids]), firsts.ravel(), lengths.ravel())
        return Ragged(pieces.values, pieces.starts[::3])

    def placed(self, text: str) -> list[tuple[int, Range]]:
        """Each token, with the characters that it covers."""
        found = self.backend.encode(text, add_special_tokens=False)
        return list(zip(found.ids, found.offsets, strict=True))

    def for_reading(self, files: BackboneFiles) -> "Tokenization":
        """With the prompt, length and pooling that the backbone's files ask for."""
        reading, sample = files.reading, "Any Text"
        prompt, text, joined, lower = self.ids(
            [reading.prompt.rstrip(), sample, reading.prompt + sample, sample.lower()]
        )
        prefix = self.prefix + prompt
        positions = files.config.get("max_position_embeddings", reading.length)
        whole = min(reading.length, positions) - len(prefix + self.suffix)
        markers = self.backend.get_added_tokens_decoder().values()
        marked = any(each.special and each.content in reading.prompt for each in markers)
        causes = [
            (joined != prompt + text, "its prompt runs into the text's first token"),
            (marked, "its prompt has a marker token"),
            (reading.lower_case and text != lower, "it lowers case outside its tokenizer"),
            (whole < PASSAGE, f"it takes {whole} tokens of text, and a passage has {PASSAGE}"),
        ]
        cause = next((cause for holds, cause in causes if holds), None)
        if cause:
            raise HolueError(
                f"holue cannot read the backbone {files.name} as sentence-transformers does: "
                f"{cause}"
            )
        first = reading.pooling == "cls"  # then means are not what it was trained on, so no spans
        cutting = Cutting(min(whole, WHOLE), () if first else SPANS, first)
        return self._replace(prefix=prefix, cutting=cutting)


def load_tokenizer(files: BackboneFiles) -> Tokenization:
    saved = json.loads(files.derived("tokenizer-1.json", lambda: _convert(files)).read_bytes())
    backend = Tokenizer.from_str(saved["backend"])
    backend.no_truncation()
    backend.no_padding()
    backend.encode_special_tokens = True  # a typed "[SEP]" is text
    sample = backend.encode("a")
    inner = [i for i, special in enumerate(sample.special_tokens_mask) if not special]
    prefix, suffix = sample.ids[: inner[0]], sample.ids[inner[-1] + 1 :]
    needed = WHOLE + len(prefix + suffix)
    if files.config.get("max_position_embeddings", 512) < needed:
        raise HolueError(f"the backbone {files.name} must take at least {needed} tokens")
    plain = Tokenization(WordTokenizer(backend), prefix, suffix, saved["unknown"], Cutting())
    return plain.for_reading(files)


def _convert(files: BackboneFiles) -> bytes:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(files.folder, trust_remote_code=False)
    saved = {
        "backend": tokenizer.backend_tokenizer.to_str(),
        "unknown": tokenizer.unk_token_id,
    }
    return json.dumps(saved).encode()
