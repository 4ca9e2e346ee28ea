"""Tokenises and windows normalised texts, and runs the backbone once over all of them."""

from collections.abc import Sequence
from copy import copy

from torch import Tensor
from torch.nn.functional import normalize

from holue.encoder import Precision, windows
from holue.encoder.backbone import Backbone
from holue.encoder.batch import Batch, Encoded
from holue.encoder.dense import load_dense
from holue.encoder.factory import load_backbone
from holue.encoder.files import BackboneFiles
from holue.encoder.recent import Recent
from holue.encoder.tokenizer import load_tokenizer
from holue.encoder.tokens import Tokens


class Encoder:
    """`remembered` is how many of the backbone's vectors are kept for repeated texts."""

    def __init__(
        self,
        files: BackboneFiles,
        device: str,
        backend: str = "auto",
        remembered: int = 0,
        precision: Precision = "float",
    ) -> None:
        self.files = files
        self.backbone: Backbone = load_backbone(files, device, backend, precision)
        self.tokenizer = load_tokenizer(files)
        self._dense = load_dense(files, self.backbone.device)
        self._recent = Recent(remembered, files.dimension, device) if remembered else None

    def in_float(self) -> "Encoder":
        """For the vectors that galleries keep, which must not depend on who computed them."""
        if self.backbone.arithmetic == "float":
            return self
        exact = copy(self)
        exact.backbone = load_backbone(self.files, self.backbone.device, "auto", "float")
        exact._recent = None  # it holds this encoder's vectors
        return exact

    def encode(self, items: Sequence[Sequence[str]]) -> Encoded:
        """Each item is one text, or several of one account. Its texts share one length limit."""
        return self.run(self.prepare(items))

    def run(self, batch: Batch) -> Encoded:
        def pool(rows: Sequence[int]) -> Tensor:
            ids, ranges = [batch.rows[n] for n in rows], [batch.ranges[n] for n in rows]
            return normalize(self._dense(self.backbone.pool(ids, ranges)))

        if self._recent:
            means = self._recent.through([*map(bytes, batch.rows)], [*map(len, batch.ranges)], pool)
        else:
            means = pool(range(len(batch.rows)))
        return Encoded(batch, means)

    def prepare(self, items: Sequence[Sequence[str]]) -> Batch:
        batch = Batch(self.tokenizer, [[*texts] or [""] for texts in items])
        ids, hidden, end = batch.tokens.ids, self._unknown_letters(batch.tokens), 0
        for item, texts in enumerate(batch.plain):
            first, end, room = end, end + len(texts), windows.MAX_TOKENS
            tokens = ids[first:end]
            if (unknown := sum(hidden[first:end])) and 2 * unknown > _letters("".join(texts)):
                batch.problems[item].append("unknown_tokens")
            if (length := sum(map(len, tokens))) > room:
                batch.problems[item].append("too_long")
            for number, whole in enumerate(tokens):
                # Only an item with nothing else gets a window with no text.
                if (read := min(len(whole), room)) or not (length or number):
                    batch.add(item, number, first + number, read)
                    room -= read
        return batch

    def _unknown_letters(self, tokens: Tokens) -> list[int]:
        """Of each text. One unknown token can hide a whole word, and emoji hide nothing."""
        found, unknown = [0] * len(tokens.ids), self.tokenizer.unknown
        for text, word in tokens.words_with(unknown) if unknown is not None else ():
            for token, (start, end) in self.tokenizer.placed(word) if _letters(word) else ():
                found[text] += _letters(word[start:end]) * (token == unknown)
        return found


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))
