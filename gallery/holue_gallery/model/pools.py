"""How thresholds and the fuser change with the number of texts pooled into one probe."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from holue_gallery.model.fuser import Features, Fuser, Logistic

# An account that is followed is looked at after each post from the first of these numbers. Until
# the second, its thresholds are higher: such looks raise many false alarms, and find few authors.
FIRST_LOOK, SETTLED, LAST_CALIBRATED = 3, 20, 64
EARLY = 0.06  # times the logarithm of how many times too few its posts are
LOOKS = 0.05  # a cautious `Pools.looks`, for a fit that could not measure it
UNNAMED = 0.17  # in its place, if the background names no authors and no pool could be tried


@dataclass(frozen=True)
class Pools:
    """One entry for each size that was tried, from 1 up."""

    sizes: Tensor
    shifts: Tensor  # of every threshold
    fusers: list[Fuser]
    # A further shift for an account that is looked at after each post, which has many chances.
    looks: float = LOOKS

    def shift(self, size: Tensor) -> Tensor:
        """Past the largest size it goes on rising, if it was, as a mean's noise goes on falling."""
        if len(self.fusers) == 1:
            return self.shifts.expand_as(size)
        below, along = self._place(size)
        low, high = self.shifts[below], self.shifts[below + 1]
        return torch.where(high > low, low.lerp(high, along), low.lerp(high, along.clamp(max=1)))

    def raised(self, posts: Tensor, ever: Tensor, tail: float) -> Tensor:
        """The further shift for an account's look. Its scores have an exponential `tail`.

        Once its earlier posts have given way to others, it has had more chances than were tried.
        """
        early, turns = SETTLED / posts, ever / (2 * posts).clamp(max=LAST_CALIBRATED)
        looks = self.looks if len(self.fusers) > 1 else UNNAMED
        return looks + EARLY * early.clamp(min=1).log() + tail * turns.clamp(min=1).log()

    def judge(
        self, size: Tensor, features: Features, posteriors: Tensor, wrong: Tensor
    ) -> tuple[Tensor, Tensor]:
        """As a fuser's, between those of the two nearest sizes."""
        if len(self.fusers) == 1:
            return self.fusers[0].judge(features, posteriors, wrong)
        p_errors, beliefs = self._every_size.judge(features, posteriors, wrong)
        networks = [fuser.kl for fuser in self.fusers if fuser.kl]
        if networks:
            p_errors = torch.stack([each.logits(features) for each in networks]).sigmoid()
        table = torch.cat([p_errors[..., None], beliefs], -1)  # sizes × items × figures
        below, along = self._place(size)
        items = torch.arange(len(size), device=size.device)
        found = table[below, items].lerp(table[below + 1, items], along.clamp(max=1)[:, None])
        return found[:, 0], found[:, 1:]

    @cached_property
    def _every_size(self) -> Fuser:
        known = Logistic.side_by_side([fuser.known for fuser in self.fusers])
        named = Logistic.side_by_side([fuser.named for fuser in self.fusers])
        return Fuser(self.fusers[0].inputs, known, named)

    def untried(self, size: Tensor, reach: float) -> Tensor:
        return size > (reach * self.sizes[-1] if len(self.fusers) > 1 else 1.001)

    def _place(self, size: Tensor) -> tuple[Tensor, Tensor]:
        """The entry below each size, and how far it lies toward the next, in 1/√size."""
        below = (torch.bucketize(size, self.sizes) - 1).clamp(0, len(self.sizes) - 2)
        noise = self.sizes.rsqrt()
        return below, ((noise[below] - size.rsqrt()) / -noise.diff()[below]).clamp(min=0)
