"""A fitted gallery, and what its policy makes of the evidence."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.model.fuser import IS_SPAN, MARGIN, NOVELTY, Fuser
from holue_gallery.model.matcher import Evidence, Matcher
from holue_gallery.model.pools import Pools
from holue_gallery.policy import SEVERITY, Policy
from holue_gallery.probes import Probes
from holue_kernels import Kernel, Scores

# Of the log-odds of an error in the margin, where it could not be calibrated.
THIN_SLOPE, LONG_SLOPE = 15.0, 10.0
BLOCK, FLAG = SEVERITY["block"], SEVERITY["flag"]


@dataclass(frozen=True)
class Rules:
    """A policy as tensors over the outcomes: unknown, then each class."""

    severity: Tensor
    always_review: Tensor
    by_action: bool
    review_above: float

    @classmethod
    def of(cls, policy: Policy, labels: list[str], device: str = "cpu") -> Rules:
        classes = [policy.classes[label] for label in labels]
        actions = [policy.unknown_action, *(each.action for each in classes)]
        return cls(
            torch.tensor([SEVERITY[action] for action in actions], device=device),
            torch.tensor([False, *(each.always_review for each in classes)], device=device),
            policy.review_on == "action",
            policy.review_above,
        )

    def differ(self, one: Tensor, other: Tensor) -> Tensor:
        """Whether giving one outcome in place of the other counts as an error."""
        return self.severity[one] != self.severity[other] if self.by_action else one != other


class Outcomes(NamedTuple):
    outcome: Tensor  # 0 for unknown, else the class from 1
    severity: Tensor
    p_error: Tensor
    # Reasons. The first four send an item to review.
    uncertain: Tensor
    always_review: Tensor
    buried: Tensor  # only part of the text would block, and the rest may be a warning about it
    pooled: Tensor  # of more texts than could be calibrated
    thin: Tensor
    below_block_threshold: Tensor

    @property
    def review(self) -> Tensor:
        return self.uncertain | self.always_review | self.buried | self.pooled


@dataclass(frozen=True)
class Model:
    matcher: Matcher
    fuser: Fuser
    block_thresholds: Tensor  # for each class: the score from which it may block
    block_tokens: Tensor  # for each class: a longer text may be quoting a campaign, not sending it
    thin: Tensor  # for each class: too little data to calibrate
    pools: Pools | None = None  # of an author gallery

    def decide(
        self, probes: Probes, rules: Rules, size: Tensor | None = None, kernel: Kernel = "torch"
    ) -> tuple[Evidence, Outcomes]:
        """`size` is how many texts each item's one probe is worth, if they are pooled."""
        size = probes.vectors.new_ones(probes.count) if size is None else size
        shift = self.pools.shift(size) if self.pools else 0.0
        seen = self.matcher.match(probes, rules.severity, kernel, shift)
        return seen, self.judge(seen.scores, seen.features, seen.tokens, rules, size)

    def judge(
        self,
        scores: Scores,
        features: Tensor,
        tokens: Tensor,
        rules: Rules,
        size: Tensor | None = None,
    ) -> Outcomes:
        classes, posteriors = scores.classes, scores.posteriors
        margin, best, score = features[:, MARGIN], classes[:, 0], scores.cosines[:, 0]
        accepted = margin >= 0
        outcome = (best + 1) * accepted
        severity = rules.severity[outcome]

        wrong = rules.differ(torch.nn.functional.pad(classes + 1, (1, 0)), outcome[:, None])
        size = torch.ones_like(margin) if size is None else size
        if self.pools:
            p_error = self.pools.p_error(size, features, posteriors, wrong)
            untried = self.pools.untried(size)
        else:
            p_error, untried = self.fuser.p_error(features, posteriors, wrong), size > 1.001
        # What could not be calibrated is a toss-up from the threshold on, and doubtful near it.
        p_error = p_error.maximum((THIN_SLOPE * margin.clamp(max=0)).sigmoid() * self.thin[best])
        # Nor has the fuser seen a text far longer than the background's: a close call is in doubt.
        p_error = p_error.maximum((-LONG_SLOPE * margin.abs()).sigmoid() * features[:, NOVELTY])
        uncertain = p_error >= rules.review_above

        blocks = accepted & (severity == BLOCK)
        buried = blocks & ((features[:, IS_SPAN] > 0) | (tokens > self.block_tokens[best]))
        weak = blocks & ~buried & ~uncertain & (score < self.block_thresholds[best])
        return Outcomes(
            outcome=outcome,
            severity=severity.masked_fill(weak, FLAG),
            p_error=p_error,
            uncertain=uncertain,
            always_review=rules.always_review[outcome],
            buried=buried,
            pooled=accepted & untried,
            thin=uncertain & self.thin[best],
            below_block_threshold=weak,
        )
