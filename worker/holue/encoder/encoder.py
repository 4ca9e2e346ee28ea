"""Normalises, tokenises and windows items, and runs the backbone once over all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue.encoder import windows
from holue.encoder.backbone import load_backbone
from holue.encoder.files import BackboneFiles
from holue.encoder.recent import Recent
from holue.encoder.tokenizer import Tokenization, load_tokenizer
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
    probes: Probes  # means of token states
    first_tokens: Probes  # the same windows and passages, from the state of [CLS]
    places: list[Place]  # for each probe
    whole_passes: list[int]  # the probes that `first_tokens` has too
    plain: list[list[str]]  # for each item, its texts as they were read
    problems: list[list[str]]  # for each item: empty, too_long, unknown_tokens


class Batch:
    """Collects the texts' plans: what the backbone is to average, and how that becomes probes."""

    def __init__(
        self, tokenizer: Tokenization, plain: list[list[str]], problems: list[list[str]]
    ) -> None:
        self.plain, self.problems = plain, problems
        self.rows: list[list[int]] = []
        self.ranges: list[list[windows.Range]] = []
        self.places: list[Place] = []
        self.whole_passes: list[int] = []
        self._prefix, self._suffix = tokenizer.prefix, tokenizer.suffix
        self._columns: list[tuple[int, bool, int]] = []
        self._terms: list[tuple[int, int, float]] = []
        self._means = 0

    def add(self, item: int, text: int, ids: list[int], offsets: list[windows.Range]) -> None:
        plan, lead = windows.plan(len(ids)), len(self._prefix)
        for (start, end), spans in plan.passes:
            self.rows.append(self._prefix + ids[start:end] + self._suffix)
            inner = ((lead + a, lead + b) for a, b in spans)
            self.ranges.append([(0, len(self.rows[-1])), (0, 1), *inner])
        self.whole_passes += (len(self.places) + number for number in plan.whole_passes)
        for start, end, is_span, terms in plan.probes:
            self._terms += [(len(self.places), self._means + n, weight) for n, weight in terms]
            self._columns.append((end - start, is_span, item))
            self.places.append(Place(text, offsets[start][0], offsets[end - 1][1]))
        self._means += plan.means

    def probes(self, means: Tensor, count: int) -> tuple[Probes, Probes]:
        """By the mean, and by the first token, whose state follows each pass's mean."""
        target, source, weight = (
            torch.tensor(x, device=means.device) for x in zip(*self._terms, strict=True)
        )
        tokens, kind, owner = torch.tensor(self._columns, device=means.device).T.contiguous()
        is_span = kind.bool()

        def combine(rows: Tensor) -> Probes:
            vectors = means.new_zeros((len(owner), means.shape[1]))
            vectors.index_add_(0, target, means[rows] * weight[:, None])
            vectors = torch.where(is_span[:, None], vectors, normalize(vectors))
            return Probes(vectors, tokens, is_span, owner, count)

        first = combine((source + 1).clamp(max=len(means) - 1))
        return combine(source), first.where(torch.tensor(self.whole_passes, device=means.device))


class Encoder:
    """`remembered` is how many of the backbone's vectors are kept for repeated texts."""

    def __init__(
        self, files: BackboneFiles, device: str, backend: str = "auto", remembered: int = 0
    ) -> None:
        self.backbone = load_backbone(files, device, backend)
        self._tokenizer = load_tokenizer(files)
        self._recent = Recent(remembered) if remembered else None

    def encode(self, items: Sequence[Sequence[str]]) -> Encoded:
        """Each item is one text, or several of one account. Its texts share one length limit."""
        return self.run(self.prepare(items))

    def run(self, batch: Batch) -> Encoded:
        def pool(rows: Sequence[int]) -> Tensor:
            return self.backbone.pool(
                [batch.rows[n] for n in rows], [batch.ranges[n] for n in rows]
            )

        if self._recent:
            means = self._recent.through([*map(tuple, batch.rows)], [*map(len, batch.ranges)], pool)
        else:
            means = pool(range(len(batch.rows)))
        probes = batch.probes(means, len(batch.plain))
        return Encoded(*probes, batch.places, batch.whole_passes, batch.plain, batch.problems)

    def prepare(self, items: Sequence[Sequence[str]]) -> Batch:
        plain, problems = zip(*map(_prepare, items), strict=True)
        flat = [text for texts in plain for text in texts]
        tokenised = iter(self._tokenizer.backend.encode_batch(flat, add_special_tokens=False))
        batch = Batch(self._tokenizer, list(plain), list(problems))
        for item, texts in enumerate(plain):
            encodings = [next(tokenised) for _ in texts]
            if self._mostly_unknown(texts, encodings):
                problems[item].append("unknown_tokens")
            room, length = windows.MAX_TOKENS, sum(map(len, encodings))
            if length > room and "too_long" not in problems[item]:
                problems[item].append("too_long")
            for number, encoding in enumerate(encodings):
                # Only an item with nothing else gets a window with no text.
                if (ids := encoding.ids[:room]) or not (length or number):
                    batch.add(item, number, ids, encoding.offsets or [(0, 0)])
                    room -= len(ids)
        return batch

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
