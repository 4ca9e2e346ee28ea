"""ArcFace trains the paper's projection, and then the SCF loss trains its κ head."""

import math
from collections.abc import Callable

import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from holue_gallery.constants import Constants
from holue_gallery.errors import HolueError
from holue_gallery.space.arcface import Trained
from holue_kernels import vmf


class ArcFaceConfig(Constants):
    scale: float = 4.0
    margin: float = 0.5  # radians
    epochs: int = 4
    min_steps: int = 100
    batch: int = 128
    rate: float = 0.01  # the peak of one cycle
    kappa_rate: float = 0.001
    kappa_width: int = 128


def train_head(vectors: Tensor, labels: Tensor, device: str, config: ArcFaceConfig) -> Trained:
    """Seeded: the same texts on the same device give the same head."""
    names, labels = labels.unique(return_inverse=True)
    if len(names) < 2:
        raise HolueError("an arcface head needs two classes or more to train on")
    random, d = torch.Generator().manual_seed(0), vectors.shape[1]

    def weights(outputs: int, inputs: int) -> Tensor:
        drawn = torch.randn(outputs, inputs + 1, generator=random) / math.sqrt(inputs)
        return drawn.to(device).requires_grad_()

    vectors, labels = vectors.to(device), labels.to(device)
    width = config.kappa_width
    layers = weights(d, d), weights(d, d), weights(width, d), weights(1, width)
    head = Trained(vectors.mean(0), vectors.std(0).clamp(min=1e-3), *layers)
    centres = weights(len(names), d - 1)

    def arcface(rows: Tensor) -> Tensor:
        cosines = head.project(vectors[rows])[0] @ normalize(centres).T
        own = labels[rows, None]
        angle = cosines.gather(1, own).clamp(-0.9999, 0.9999).acos() + config.margin
        logits = cosines.scatter(1, own, angle.clamp(max=math.pi).cos())
        return cross_entropy(config.scale * logits, labels[rows])

    first = [head.bottleneck, head.direction, centres]
    _descend("ArcFace", arcface, first, config.rate, len(labels), random, config)

    with torch.no_grad():
        features = head.features(vectors)
        own = (head.project(vectors)[0] * normalize(centres)[labels]).sum(1)
        usual = float(own.mean().clamp(0.05, 0.98))
        head.kappa_out.zero_()[0, -1] = math.log(usual * d / (1 - usual**2))

    def scf(rows: Tensor) -> Tensor:
        kappa = head.kappa_of(features[rows])
        return (kappa * (1 - own[rows]) - vmf.log_peak(kappa, d)).mean()

    _descend(
        "SCF",
        scf,
        [head.kappa_hidden, head.kappa_out],
        config.kappa_rate,
        len(labels),
        random,
        config,
    )
    return Trained(*(tensor.detach().cpu() for tensor in vars(head).values()))


def _descend(
    stage: str,
    loss: Callable[[Tensor], Tensor],
    weights: list[Tensor],
    rate: float,
    count: int,
    random: torch.Generator,
    config: ArcFaceConfig,
) -> None:
    epochs = max(config.epochs, math.ceil(config.min_steps / math.ceil(count / config.batch)))
    orders = (torch.randperm(count, generator=random).to(weights[0].device) for _ in range(epochs))
    batches = [rows for order in orders for rows in order.split(config.batch)]
    optimiser = torch.optim.AdamW(weights, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, len(batches))
    console = Console(stderr=True)
    for rows in track(
        batches, stage, console=console, transient=True, disable=not console.is_terminal
    ):
        optimiser.zero_grad()
        loss(rows).backward()
        optimiser.step()
        schedule.step()
