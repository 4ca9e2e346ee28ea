"""Raises an item's thresholds with its number of probes, so that length buys no false alarms."""

from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.probes import Probes


class Handicap(NamedTuple):
    """Ordinary scores have an exponential tail, so the largest of n grows with log n."""

    window_scale: float
    span_scale: float
    span_offset: float
    usual_tokens: float  # few background texts are longer

    def shift(self, probes: Probes) -> Tensor:
        is_window = ~probes.is_span
        windows = probes.total(is_window.float())
        spans = probes.total(probes.is_span.float()).clamp(min=1)
        window = self.window_scale * windows.log()
        span = (self.span_offset + self.span_scale * spans.log()).maximum(window)
        # The background says nothing of windows far longer than its own: from twice that length
        # they must meet the spans' threshold.
        tokens = probes.total(probes.tokens * is_window)
        window = window.lerp(span, (tokens / self.usual_tokens).log2().clamp(0, 1))
        return torch.where(is_window, window[probes.owner], span[probes.owner])
