"""Raises an item's thresholds with its number of probes, so that length buys no false alarms."""

from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.probes import Probes

SPAN_SHARE = 0.4  # of the target FPIR, that an item's spans may spend
CAUTION = 0.4  # of that, at lengths that the background lacks: the tail is extrapolated there
UNUSUAL = 1.25  # times the usual length


class Handicap(NamedTuple):
    window_scale: float  # ordinary windows' scores have an exponential tail of this scale
    span_centre: float  # and their spans' a normal one, here measured from the shared threshold
    span_spread: float
    fpir: float
    usual_tokens: float  # few background texts are longer

    def novelty(self, probes: Probes) -> Tensor:
        """From 0 for an item of usual length to 1 for one a quarter longer, or more."""
        tokens = probes.total(probes.tokens * ~probes.is_span)
        return ((tokens / self.usual_tokens - 1) / (UNUSUAL - 1)).clamp(0, 1)

    def shift(self, probes: Probes) -> Tensor:
        """The background says nothing of unusually long windows, so they are held like spans."""
        is_window, novelty = ~probes.is_span, self.novelty(probes)
        windows = probes.total(is_window.float())
        spans = probes.total(probes.is_span.float()).clamp(min=1)
        share = self.fpir * SPAN_SHARE * CAUTION**novelty / spans
        window = self.window_scale * windows.log()
        span = (self.span_centre - self.span_spread * torch.special.ndtri(share)).clamp(min=0)
        window = window.lerp(span, novelty)
        return torch.where(is_window, window[probes.owner], span[probes.owner])
