"""Normalises, tokenises and windows items, and runs the backbone once over all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from holue.encoder import windows
from holue.encoder.backbone import load_backbone
from holue.encoder.files import BackboneFiles
from holue.encoder.tokenizer import load_tokenizer
from holue.text.normalise import normalise
from holue_gallery.probes import Probes

MAX_TEXTS = 64  # of one item


class Place(NamedTuple):
    """Where a probe lies: in which of its item's texts, and in that text's normalised form."""

    text: int
    start: int
    end: int


@dataclass(frozen=True)
class Encoded:
    probes: Probes
    places: list[Place]  # for each probe
    plain: list[list[str]]  # for each item, its texts as they were read
    problems: list[list[str]]  # for each item: empty, too_long, unknown_tokens


class Encoder:
    def __init__(self, files: BackboneFiles, device: str, backend: str = "auto") -> None:
        self.backbone = load_backbone(files, device, backend)
        self._tokenizer = load_tokenizer(files)

    def encode(self, items: Sequence[Sequence[str]]) -> Encoded:
        """Each item is one text, or several of one account. Its texts share one length limit."""
        plain, problems = zip(*map(_prepare, items), strict=True)
        flat = [text for texts in plain for text in texts]
        backend, prefix, suffix, width, _ = self._tokenizer
        tokenised = iter(backend.encode_batch(flat, add_special_tokens=False))
        rows, ranges, places, columns = [], [], [], []
        lead = len(prefix)
        for item, texts in enumerate(plain):
            encodings = [next(tokenised) for _ in texts]
            if self._mostly_unknown(texts, encodings):
                problems[item].append("unknown_tokens")
            room = windows.readable(width)
            if sum(map(len, encodings)) > room and "too_long" not in problems[item]:
                problems[item].append("too_long")
            for number, encoding in enumerate(encodings):
                ids, offsets = encoding.ids[:room], encoding.offsets or [(0, 0)]
                room -= len(ids)
                if not ids and (any(map(len, encodings)) or number):
                    continue  # only an item with nothing else gets a window with no text
                for start, end in windows.windows(len(ids), width):
                    rows.append(prefix + ids[start:end] + suffix)
                    spans = windows.spans(end - start)
                    ranges.append([(0, len(rows[-1])), *((lead + a, lead + b) for a, b in spans)])
                    for i, (a, b) in enumerate([(0, end - start), *spans]):
                        columns.append((b - a, i > 0, item))
                        places.append(
                            Place(number, offsets[start + a][0], offsets[start + b - 1][1])
                        )
        vectors = self.backbone.pool(rows, ranges)
        tokens, is_span, owner = torch.tensor(columns, device=vectors.device).T.contiguous()
        probes = Probes(vectors, tokens, is_span.bool(), owner, len(items))
        return Encoded(probes, places, list(plain), list(problems))

    def _mostly_unknown(self, texts: list[str], encodings: list[Any]) -> bool:
        """By letters, since one unknown token can hide a whole word, and emoji hide nothing."""
        hidden = sum(
            sum(map(str.isalpha, text[start:end]))
            for text, encoding in zip(texts, encodings, strict=True)
            if self._tokenizer.unknown in encoding.ids
            for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True)
            if token == self._tokenizer.unknown
        )
        return hidden > 0 and hidden * 2 > sum(sum(map(str.isalpha, text)) for text in texts)


def _prepare(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    room, plain = windows.MAX_CHARACTERS, []
    for text in texts[:MAX_TEXTS]:
        plain.append(normalise(text[: max(room, 0)]))
        room -= len(text)
    if room < 0 or len(texts) > MAX_TEXTS:
        return plain, ["too_long"]
    return plain or [""], [] if any(plain) else ["empty"]
