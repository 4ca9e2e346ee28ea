"""The whitening projection and the prototypes.

The projection is closed-form: one trained on a gallery's few classes would be blind to the next.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from holue_gallery.fitting.data import Data
from holue_gallery.model.neighbours import MAX_BACKGROUND, MAX_EXAMPLES, Neighbours
from holue_gallery.model.space import Space, Whitening

# Of the covariance toward the identity, by the number of classes; more when there are few texts.
SHRINK_FEW, SHRINK_MANY, FEW_CLASSES = 0.7, 0.45, 10
SHRINK_STAND_IN, STAND_IN_WEIGHT = 0.75, 0.3
STEPS = 15
SCALE = 16.0
FEW = 5  # examples: a class of this many takes half steps
TIGHT = 0.85  # the mean cosine within a class, from which it stays as it is
HALF_WAY = 4  # classes: among so many, prototypes move half of the way
MAX_CELLS = 1 << 22
AT_ONCE = 8192


@dataclass(frozen=True)
class Geometry:
    space: Space
    prototypes: Tensor
    mu: Tensor  # of every text, whether or not it was fitted on
    length: Tensor
    weight: Tensor  # that each text had in the fit
    sharp: bool  # the prototypes have moved from their classes' means


MakeGeometry = Callable[[Tensor], Geometry]  # from a weight for each text


def whiten(data: Data, weight: Tensor, *, stand_in: bool = False) -> Whitening:
    """Stand-ins are not this gallery's traffic, so they neither set its centre nor weigh much."""
    d, rows = data.vectors.shape[1], weight > 0
    ordinary = weight if stand_in else weight * ~data.is_example
    weight = torch.where(data.is_example, weight, weight * (STAND_IN_WEIGHT if stand_in else 1))
    scatter, freedom = _within(data.vectors[rows], data.source[rows], weight[rows])
    if data.training:
        more, extra = _within(*data.training, torch.ones(len(data.training.labels)))
        scatter, freedom = scatter + more, freedom + extra
    # Among few classes, the covariance is the background's alone, and says less of theirs.
    least = SHRINK_MANY + (SHRINK_FEW - SHRINK_MANY) * FEW_CLASSES / (FEW_CLASSES + data.classes)
    least = SHRINK_STAND_IN if stand_in else least
    shrink = least + (1 - least) * d / (d + 10 * freedom)
    covariance = (1 - shrink) * d * scatter / scatter.trace().clamp(min=1e-6)
    covariance.diagonal().add_(shrink)
    root = torch.linalg.cholesky(covariance, upper=True)
    whitener = torch.linalg.solve_triangular(root, torch.eye(d), upper=True)
    mean = ordinary @ data.vectors / ordinary.sum()
    return Whitening(mean, whitener.contiguous(), torch.zeros(d + 3))


def _within(vectors: Tensor, source: Tensor, weight: Tensor) -> tuple[Tensor, float]:
    """The scatter around each source's mean, and its degrees of freedom."""
    sources, source = source.unique(return_inverse=True)
    mass = weight[:, None]
    totals = torch.zeros(len(sources), 1).index_add_(0, source, mass)
    centres = torch.zeros(len(sources), vectors.shape[1]).index_add_(0, source, vectors * mass)
    residuals = (vectors - (centres / totals)[source]) * mass.sqrt()
    return residuals.T @ residuals, max(float(mass.sum()) - len(sources), 0.0)


def place(data: Data, space: Space, weight: Tensor, *, sharpen: bool = False) -> Geometry:
    """The texts and the prototypes in a space."""
    mu, length = space.project(data.vectors)
    prototypes, rows = normalize(data.per_class(mu * weight[:, None])), weight > 0
    if data.rest:
        for classes, means in zip(*(x.split(AT_ONCE) for x in data.rest[:2]), strict=True):
            prototypes[classes] = space.project(means)[0]
    if sharp := sharpen and not data.rest and int(rows.sum()) * data.classes <= MAX_CELLS:
        prototypes = _sharpen(prototypes, mu[rows], data.label[rows], weight[rows])
    return Geometry(space, prototypes, mu, length, weight, sharp)


def among(data: Data, geometry: Geometry, keep: Tensor) -> Tensor:
    """The prototypes of some classes, as they would be had the others never been enrolled."""
    if not geometry.sharp:
        return geometry.prototypes[keep]
    rows = (geometry.weight > 0) & (~data.is_example | keep[data.label])
    label = torch.where(data.is_example, (keep.cumsum(0) - 1)[data.label], -1)
    means = normalize(data.per_class(geometry.mu * geometry.weight[:, None]))[keep]
    return _sharpen(means, geometry.mu[rows], label[rows], geometry.weight[rows])


def _sharpen(means: Tensor, mu: Tensor, label: Tensor, weight: Tensor) -> Tensor:
    ordinary = label < 0
    pull = min(float(weight[~ordinary].sum() / weight[ordinary].sum()), 1)
    level = float((mu[ordinary] @ means.T).amax(1).quantile(0.95))
    moved = sharpened(means, mu, label, torch.where(ordinary, weight * pull, weight), level)
    # Among few classes there is little to gain, and the steps would follow noise.
    return normalize(means.lerp(moved, (len(means) - 1) / (len(means) + HALF_WAY - 2)))


def sharpened(
    means: Tensor,
    mu: Tensor,
    label: Tensor,
    weight: Tensor,
    level: float,
    rival: Tensor | None = None,
) -> Tensor:
    """A few softmax steps away from whatever each class is confused with.

    Unknown scores `level`. `rival` is each text's best score among classes that stay as they are.
    """
    count = torch.zeros(len(means) + 1).index_add_(0, label + 1, weight)[1:]
    other = torch.zeros(len(mu)) if rival is None else softplus(SCALE * (rival - level))
    prototypes = means
    for _ in range(STEPS):
        logits = SCALE * (mu @ normalize(prototypes).T - level)
        error = torch.cat([other[:, None], logits], 1).softmax(1)
        error[torch.arange(len(label)), label + 1] -= 1
        prototypes = prototypes - (error[:, 1:].T * weight) @ mu / (count[:, None] + FEW)
    # A campaign's thresholds are set from its variants' scores against their plain mean.
    own = torch.zeros(len(means) + 1).index_add_(0, label + 1, weight * (mu * means[label]).sum(1))
    return torch.where((own[1:] > TIGHT * count)[:, None], means, normalize(prototypes))


def neighbours(data: Data, geometry: Geometry) -> Neighbours:
    """One text of each group, and an even sample where there are too many."""
    used = (geometry.weight > 0).nonzero()[:, 0]
    first = used.new_full((len(data.group),), len(data.group))
    first.scatter_reduce_(0, data.group[used], used, "amin")
    used = used[first[data.group[used]] == used]
    examples, background = used[data.is_example[used]], used[~data.is_example[used]]
    examples = evenly(examples[data.label[examples].argsort(stable=True)], MAX_EXAMPLES)
    if data.rest:  # the fuser must not rely on evidence that only the tried classes have
        examples = examples[:0]
    background = evenly(background, MAX_BACKGROUND)
    return Neighbours(geometry.mu[examples], data.label[examples], geometry.mu[background])


def evenly(rows: Tensor, most: int) -> Tensor:
    return rows if len(rows) <= most else rows[torch.arange(most) * len(rows) // most]
