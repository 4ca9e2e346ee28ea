"""Tokenises and windows normalised texts, and runs the backbone once over all of them."""

from collections.abc import Sequence
from copy import copy

import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue.encoder import Precision
from holue.encoder.backbone import Backbone
from holue.encoder.batch import Batch, Encoded
from holue.encoder.dense import load_dense
from holue.encoder.factory import load_backbone
from holue.encoder.files import BackboneFiles
from holue.encoder.recent import Recent
from holue.encoder.rows import Rows
from holue.encoder.tokenizer import load_tokenizer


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
        # Half precision moves a vector far less than int8 already has.
        kept_as = torch.float16 if self.backbone.arithmetic == "int8" else torch.float32
        self._recent = Recent(remembered, files.dimension, device, kept_as) if remembered else None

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

    def prepare(self, items: Sequence[Sequence[str]]) -> Batch:
        return Batch(self.tokenizer, items)

    def run(self, batch: Batch) -> Encoded:
        if self._recent:
            return Encoded(batch, self._recent.through(batch.rows, self._means))
        return Encoded(batch, self._means(batch.rows))

    def _means(self, rows: Rows) -> Tensor:
        return normalize(self._dense(self.backbone.means(rows)))
