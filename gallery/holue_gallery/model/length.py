"""Raises an item's thresholds with its number of probes, so that length buys no false alarms."""

from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.probes import Probes


class LengthConfig(Constants):
    span_share: float = 0.2  # of the target FPIR, that an item's spans may spend
    caution: float = 0.4  # of that, at lengths that the background lacks: the tail is a guess there
    unusual: float = 1.25  # times the usual length
    # Times it, where the exponential tail ends: more filler must not hide any message whatever.
    longest: float = 8.0


class Tails(NamedTuple):
    """What the background showed."""

    window_scale: float  # ordinary windows' scores have an exponential tail of this scale
    span_centre: float  # and their spans' a normal one, here measured from the shared threshold
    span_spread: float
    fpir: float
    usual_tokens: float  # few background texts are longer
    # Past that length, spans' scores have an exponential tail of this scale,
    span_scale: float = 0.0
    window_hold: float = 1.0  # and a window gets this part of their correction


class LengthCorrection(NamedTuple):
    tails: Tails
    config: LengthConfig

    def novelty(self, probes: Probes) -> Tensor:
        """From 0 for an item of usual length to 1 for an unusually long one."""
        excess = probes.text_tokens / self.tails.usual_tokens - 1
        return (excess / (self.config.unusual - 1)).clamp(0, 1)

    def rise(self, share: Tensor) -> Tensor:
        """Of a threshold, so that only this share of its false alarms remains."""
        return -self.tails.window_scale * share.log()

    def shift(self, probes: Probes) -> Tensor:
        """The background says nothing of unusually long windows, so they are held like spans."""
        (tails, config), is_window, novelty = self, ~probes.is_span, self.novelty(probes)
        windows = probes.total(is_window.float())
        spans = probes.total(probes.is_span.float()).clamp(min=1)
        share = tails.fpir * config.span_share * config.caution**novelty / spans
        window = tails.window_scale * windows.log()
        span = (tails.span_centre - tails.span_spread * torch.special.ndtri(share)).clamp(min=0)
        times = (probes.text_tokens / tails.usual_tokens).clamp(1, config.longest)
        span += tails.span_scale * times.log()
        window = window.lerp(span, tails.window_hold * novelty)
        return torch.where(is_window, window[probes.owner], span[probes.owner])
