"""The whitening projection and the prototypes.

The projection is closed-form: one trained on a gallery's few classes would be blind to the next.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from holue_gallery.fitting.data import Data
from holue_gallery.model.neighbours import MAX_BACKGROUND, MAX_EXAMPLES, Neighbours
from holue_gallery.model.space import Space

SHRINK = 0.3  # of the covariance toward the identity; more when there are few texts
STEPS = 4
SCALE = 20.0
BACKGROUND_PULL = 0.25  # the background's weight in the steps, against all examples'
FEW = 5  # examples: a class of this many takes half steps
MAX_CELLS = 1 << 22


@dataclass(frozen=True)
class Geometry:
    space: Space
    prototypes: Tensor
    mu: Tensor  # of every text, whether or not it was fitted on
    length: Tensor
    weight: Tensor  # that each text had in the fit


def fit_geometry(data: Data, weight: Tensor, *, sharpen: bool = True) -> Geometry:
    d = data.vectors.shape[1]
    ordinary = weight * ~data.is_example
    mean = ordinary @ data.vectors / ordinary.sum()

    rows = weight > 0
    vectors, source, mass = data.vectors[rows], data.source[rows], weight[rows, None]
    totals = torch.zeros(int(source.max()) + 1, 1).index_add_(0, source, mass)
    centres = torch.zeros(len(totals), d).index_add_(0, source, vectors * mass)
    residuals = (vectors - centres[source] / totals[source]) * mass.sqrt()
    scatter = residuals.T @ residuals
    freedom = max(float(mass.sum()) - int((totals > 0).sum()), 0.0)
    shrink = SHRINK + (1 - SHRINK) * d / (d + 10 * freedom)
    covariance = (1 - shrink) * d * scatter / scatter.trace().clamp(min=1e-6)
    covariance.diagonal().add_(shrink)
    root = torch.linalg.cholesky(covariance, upper=True)
    whitener = torch.linalg.solve_triangular(root, torch.eye(d), upper=True)

    space = Space(mean, whitener.contiguous(), torch.zeros(d + 3))
    mu, length = space.project(data.vectors)
    prototypes = normalize(data.per_class(mu * weight[:, None]))
    if sharpen and len(vectors) * data.classes <= MAX_CELLS:
        prototypes = _sharpen(prototypes, mu[rows], data.label[rows], weight[rows])
    return Geometry(space, prototypes, mu, length, weight)


def _sharpen(means: Tensor, mu: Tensor, label: Tensor, weight: Tensor) -> Tensor:
    """A few softmax steps away from whatever each class is confused with."""
    ordinary = label < 0
    count = torch.zeros(len(means)).index_add_(0, label[~ordinary], weight[~ordinary])
    pull = min(BACKGROUND_PULL * float(count.sum() / weight[ordinary].sum()), 1)
    weight = torch.where(ordinary, weight * pull, weight)
    prototypes, level = means, None
    for _ in range(STEPS):
        cosines = mu @ normalize(prototypes).T
        if level is None:
            level = cosines[ordinary].amax(1).quantile(0.95)
        error = pad(SCALE * (cosines - level), (1, 0)).softmax(1)
        error[torch.arange(len(label)), label + 1] -= 1
        prototypes = prototypes - (error[:, 1:].T * weight) @ mu / (count[:, None] + FEW)
    # Among few classes there is little to gain, and the steps would follow noise.
    return normalize(means.lerp(normalize(prototypes), (len(means) - 1) / (len(means) + 4)))


def neighbours(data: Data, geometry: Geometry) -> Neighbours:
    """One text of each group, and an even sample where there are too many."""
    used = (geometry.weight > 0).nonzero()[:, 0]
    first = used.new_full((len(data.group),), len(data.group))
    first.scatter_reduce_(0, data.group[used], used, "amin")
    used = used[first[data.group[used]] == used]
    examples, background = used[data.is_example[used]], used[~data.is_example[used]]
    examples = _sample(examples[data.label[examples].argsort(stable=True)], MAX_EXAMPLES)
    background = _sample(background, MAX_BACKGROUND)
    return Neighbours(geometry.mu[examples], data.label[examples], geometry.mu[background])


def _sample(rows: Tensor, most: int) -> Tensor:
    return rows if len(rows) <= most else rows[torch.arange(most) * len(rows) // most]
