"""How thresholds and the fuser change with the number of texts pooled into one probe."""

from dataclasses import dataclass

import torch
from torch import Tensor

from holue_gallery.model.fuser import Fuser

REACH = 2  # times the largest size tried: past that, a match is not calibrated


@dataclass(frozen=True)
class Pools:
    """One entry for each size that was tried, from 1 up."""

    sizes: Tensor
    shifts: Tensor  # of every threshold
    fusers: list[Fuser]

    def shift(self, size: Tensor) -> Tensor:
        """Past the largest size it goes on rising, if it was, as a mean's noise goes on falling."""
        if len(self.fusers) == 1:
            return self.shifts.expand_as(size)
        below, along = self._place(size)
        low, high = self.shifts[below], self.shifts[below + 1]
        return torch.where(high > low, low.lerp(high, along), low.lerp(high, along.clamp(max=1)))

    def p_error(self, size: Tensor, features: Tensor, posteriors: Tensor, wrong: Tensor) -> Tensor:
        each = torch.stack([fuser.p_error(features, posteriors, wrong) for fuser in self.fusers], 1)
        if len(self.fusers) == 1:
            return each[:, 0]
        below, along = self._place(size)
        low, high = each.gather(1, torch.stack([below, below + 1], 1)).T
        return low.lerp(high, along.clamp(max=1))

    def untried(self, size: Tensor) -> Tensor:
        return size > (REACH * self.sizes[-1] if len(self.fusers) > 1 else 1.001)

    def _place(self, size: Tensor) -> tuple[Tensor, Tensor]:
        """The entry below each size, and how far it lies toward the next, in 1/√size."""
        below = (torch.bucketize(size, self.sizes) - 1).clamp(0, len(self.sizes) - 2)
        noise = self.sizes.rsqrt()
        return below, ((noise[below] - size.rsqrt()) / -noise.diff()[below]).clamp(min=0)
