"""The null model: what ordinary texts score, and so what a threshold lets through.

Their scores have an exponential tail. So one rule serves every probe: with n chances to match, and
a share s of the target FPIR to spend, its threshold rises by the tail's scale times log(n / s).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.probes import Probes

SPAN_SHARE = 0.4  # of the target FPIR, that the spans of an item may spend
UNUSUAL = 1.25  # times the usual length
LONGEST = 8.0  # times it: more filler buys no more room, or it could hide any message whatever


class NullModel(NamedTuple):
    scale: float  # of the tail
    span_offset: float  # the rise of a span's threshold, if its item has no other
    usual_tokens: float  # few ordinary texts are longer
    # An unusually long window is in part held as its spans are, since nothing like it was tried.
    window_hold: float = 1.0

    def rise(self, share: Tensor) -> Tensor:
        """Of a threshold, so that only this share of its false alarms remains."""
        return -self.scale * share.log()

    def novelty(self, probes: Probes) -> Tensor:
        """From 0 for an item of usual length to 1 for an unusually long one."""
        excess = probes.text_tokens / self.usual_tokens - 1
        return (excess / (UNUSUAL - 1)).clamp(0, 1)

    def shift(self, probes: Probes) -> Tensor:
        """For each probe, the rise that keeps its item's length from buying false alarms."""
        held = self.window_hold * self.novelty(probes)
        if probes.are_whole:  # each has a single chance
            return held * max(self.span_offset, 0)
        counted = (LONGEST * self.usual_tokens / probes.text_tokens.clamp(min=1)).clamp(max=1)
        counted = counted.minimum(probes.variety)  # what is repeated is no further chance
        kinds = torch.stack([~probes.is_span, probes.is_span], 1)
        chances = (probes.total(kinds.float()) * counted[:, None]).clamp(min=1)
        window, span = (self.scale * chances.log()).unbind(1)
        span = (span + self.span_offset).clamp(min=0)
        window = window.lerp(span, held)
        return torch.where(probes.is_span, span.take(probes.owner), window.take(probes.owner))
