"""Chooses the kernel for each gallery. Triton serves a dimension once it agrees with torch."""

import logging

from holue_gallery.errors import HolueError
from holue_gallery.storage.snapshot import Snapshot
from holue_kernels import Kernel, check_triton, choose_kernel

log = logging.getLogger(__name__)


class Kernels:
    def __init__(self, wanted: str, device: str) -> None:
        try:
            self.preferred = choose_kernel(wanted, device)
        except RuntimeError as error:
            raise HolueError(str(error)) from error
        self._device, self._sound = device, dict[int, bool]()

    def for_snapshot(self, snapshot: Snapshot) -> Kernel:
        sizes = (each.model.matcher.prototypes.directions.shape[1] for each in snapshot.models)
        return "triton" if self.preferred == "triton" and all(map(self._passes, sizes)) else "torch"

    def _passes(self, d: int) -> bool:
        if d not in self._sound:
            fault = check_triton(self._device, d)
            if fault:
                log.warning("not using Triton in %d dimensions (%s); using torch", d, fault)
            self._sound[d] = not fault
        return self._sound[d]
