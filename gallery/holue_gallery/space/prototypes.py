"""What a text means: the cosine of its direction μ to each class's prototype."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from holue_gallery.probes import Probes
from holue_gallery.space.arcface import Trained
from holue_gallery.space.whitening import Whitening
from holue_gallery.tensors import Parts, ReadPart, read_tensors, tensors_of, write_tensors
from holue_kernels import served_type

Space = Whitening | Trained


@dataclass(frozen=True)
class Prototypes:
    space: Space
    directions: Tensor  # K × d

    def project(self, probes: Probes) -> tuple[Tensor, Tensor]:
        """μ and κ, which the kernel scores against the directions."""
        mu, length = self.space.project(probes.vectors)
        return mu, self.space.kappa(probes.vectors, length, probes.tokens)

    def pack(self) -> Parts:
        return {
            "space": write_tensors(tensors_of(self.space)),
            "prototypes": write_tensors({"prototypes": self.directions}),
        }

    @classmethod
    def unpack(cls, read: ReadPart, device: str) -> Prototypes:
        directions = read_tensors(read("prototypes"))["prototypes"].to(served_type(device))
        return cls(unpack_space(read("space"), device), directions.to(device))


def unpack_space(stored: bytes, device: str = "cpu") -> Space:
    tensors = read_tensors(stored, device)
    return Whitening(**tensors) if "whitener" in tensors else Trained(**tensors)
