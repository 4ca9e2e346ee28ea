"""A fitted gallery, and what its policy makes of the evidence."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.model.fuser import Features, Fuser
from holue_gallery.model.matcher import Allowances, Matched, Matcher
from holue_gallery.model.pools import Pools
from holue_gallery.model.ranking import Overlap
from holue_gallery.policy import SEVERITY, Policy
from holue_gallery.probes import Probes
from holue_kernels import Kernel, Scores

BLOCK, FLAG = SEVERITY["block"], SEVERITY["flag"]
DOUBT_SLOPE = 15.0  # of an error's log-odds in the margin, where nothing calibrated it
CLOSE = 0.12  # under a threshold: such a score is no match, but a reason for care
POOL_REACH = 2.0  # times the largest pool tried: past that, a match goes to review


@dataclass(frozen=True)
class ClassActions:
    """A policy as tensors over the outcomes: unknown, then each class."""

    severity: Tensor
    always_review: Tensor
    never_blocks: Tensor
    overlap: Overlap | None
    watched: int | None  # the class that never blocks, from 0
    by_action: bool
    review_above: float

    @classmethod
    def of(cls, policy: Policy, labels: list[str], device: str = "cpu") -> ClassActions:
        classes = [policy.classes[label] for label in labels]
        each_action = [policy.unknown_action, *(each.action for each in classes)]
        severity = torch.tensor([SEVERITY[action] for action in each_action], device=device)
        shares = torch.tensor([*map(policy.overlaps, labels)], device=device)
        return cls(
            severity,
            torch.tensor([False, *(each.always_review for each in classes)], device=device),
            torch.tensor([False, *map(policy.never_blocks, labels)], device=device),
            Overlap(shares, severity[1:]) if policy.starter else None,
            next((n for n, label in enumerate(labels) if policy.never_blocks(label)), None),
            policy.review_on == "action",
            policy.review_above,
        )

    @property
    def priority(self) -> Tensor:
        """Of an item's probes, the one whose outcome has the highest decides."""
        return self.severity.masked_fill(self.never_blocks, BLOCK + 1)

    def differ(self, one: Tensor, other: Tensor) -> Tensor:
        """Whether giving one outcome in place of the other counts as an error."""
        return self.severity[one] != self.severity[other] if self.by_action else one != other


class Outcomes(NamedTuple):
    outcome: Tensor  # 0 for unknown, else the class from 1
    severity: Tensor
    p_error: Tensor
    probabilities: Tensor  # of each candidate
    # Reasons. The first five send an item to review.
    uncertain: Tensor
    always_review: Tensor
    buried: Tensor  # only part of the text would block, and the rest may be a warning about it
    pooled: Tensor  # of more texts than could be calibrated
    self_harm: Tensor  # it is the class, or may be
    thin: Tensor
    below_block_threshold: Tensor
    also: Tensor  # for each candidate: the item is in it, and it overlaps with the first

    @property
    def review(self) -> Tensor:
        return self.uncertain | self.always_review | self.buried | self.pooled | self.self_harm


@dataclass(frozen=True)
class Model:
    matcher: Matcher
    fuser: Fuser
    block_thresholds: Tensor  # for each class: the score from which it may block
    block_tokens: Tensor  # for each class: a longer text may be quoting a campaign, not sending it
    thin: Tensor  # for each class: too little data to calibrate
    familiar: float  # few true matches have a lower cosine to their nearest example
    pools: Pools | None = None  # of an author gallery

    def decide(
        self,
        probes: Probes,
        actions: ClassActions,
        size: Tensor | None = None,
        kernel: Kernel = "torch",
        allowances: Allowances | None = None,
    ) -> tuple[Matched, Outcomes]:
        """`size` is how many texts each item's one probe is worth, if they are pooled.

        An item with a share under 1 gets higher thresholds, for that part of the target FPIR.
        """
        size = probes.vectors.new_ones(probes.count) if size is None else size
        shift = self.pools.shift(size) if self.pools else 0.0
        seen = self.matcher.match(
            probes, actions.priority, kernel, shift, actions.watched, actions.overlap, allowances
        )
        return seen, self.judge(seen.scores, seen.features, seen.tokens, actions, size)

    def follow(
        self,
        probes: Probes,
        actions: ClassActions,
        size: Tensor,
        posts: Tensor,
        ever: Tensor,
        kernel: Kernel,
    ) -> tuple[Matched, Outcomes]:
        """For accounts that are scored after each post: on `posts` of all they have `ever` had.

        The thresholds rise, so that the target FPIR is for each account. What the evidence says of
        an account does not depend on how often it was looked at, so the fuser is not told.
        """
        pools = self.pools or Pools(size.new_ones(1), size.new_zeros(1), [self.fuser])
        seen = self.matcher.match(probes, actions.priority, kernel, pools.shift(size))
        raised = pools.raised(posts, ever, self.matcher.null.scale)
        found = self.judge(seen.scores, seen.features, seen.tokens, actions, size, raised)
        return seen._replace(thresholds=seen.thresholds + raised[:, None]), found

    def judge(
        self,
        scores: Scores,
        features: Features,
        tokens: Tensor,
        actions: ClassActions,
        size: Tensor | None = None,
        raised: Tensor | float = 0.0,
    ) -> Outcomes:
        classes, posteriors = scores.classes, scores.posteriors
        margin, best = features["margin"] - raised, classes[:, 0]
        excess = scores.cosines - self.matcher.thresholds[classes]
        margins = excess - excess[:, :1] + margin[:, None]  # corrected, as the first one is
        accepted = margin >= 0
        outcome = (best + 1) * accepted
        severity = actions.severity[outcome]

        wrong = actions.differ(torch.nn.functional.pad(classes + 1, (1, 0)), outcome[:, None])
        also = torch.zeros_like(classes, dtype=torch.bool)
        if actions.overlap is not None:  # a threat is no less a threat for being harassment too
            shares = actions.overlap.shares[classes]
            also = (margins >= 0) & shares & shares[:, :1]
        wrong[:, 1:] &= ~also
        asked = (also & actions.always_review[classes + 1]).any(1)
        size = torch.ones_like(margin) if size is None else size
        if self.pools:
            p_error, beliefs = self.pools.judge(size, features, posteriors, wrong)
            untried = self.pools.untried(size, POOL_REACH)
        else:
            (p_error, beliefs), untried = (
                self.fuser.judge(features, posteriors, wrong),
                size > 1.001,
            )
        floor = self._least_doubt(features, margin, best)
        floor = floor.maximum(self._overshadowed(classes, margins, outcome, actions))
        uncertain = p_error.maximum(floor) >= actions.review_above

        self_harm = actions.never_blocks[outcome]
        if "watched" in features:  # a post can be both an insult and a cry for help
            self_harm = self_harm | (accepted & (features["watched"] >= -CLOSE))
        severity = torch.where(self_harm, severity.clamp(max=FLAG), severity)
        blocks = accepted & (severity == BLOCK)
        buried = blocks & ((features["is_span"] > 0) | (tokens > self.block_tokens[best]))
        may_block = actions.severity[classes + 1] == BLOCK
        strong = (may_block & (scores.cosines >= self.block_thresholds[classes])).any(1)
        weak = blocks & ~buried & ~uncertain & ~strong
        return Outcomes(
            outcome=outcome,
            severity=severity.masked_fill(weak, FLAG),
            p_error=p_error.maximum(floor),
            probabilities=_hedged(beliefs, accepted, floor),
            uncertain=uncertain,
            always_review=actions.always_review[outcome] | asked,
            buried=buried,
            pooled=accepted & untried,
            self_harm=self_harm,
            thin=uncertain & self.thin[best],
            below_block_threshold=weak,
            also=also,
        )

    def _overshadowed(
        self, classes: Tensor, margins: Tensor, outcome: Tensor, actions: ClassActions
    ) -> Tensor:
        """The doubt that is due if an admin's milder class matches a near miss of the starter's."""
        stacker, best = self.matcher.stacker, classes[:, :1]
        if stacker is None or actions.overlap is None:
            return margins.new_zeros(len(margins))
        is_worse = actions.severity[classes + 1] > actions.severity[outcome, None]
        rivals = stacker.pretrained[classes] & is_worse & ~stacker.is_excused(classes, by=best)
        rivals &= (outcome[:, None] > 0) & ~stacker.pretrained[best]
        return ((DOUBT_SLOPE * margins).sigmoid() * rivals).amax(1)

    def _least_doubt(self, features: Features, margin: Tensor, best: Tensor) -> Tensor:
        """What p_error is at least, where the fuser has had little to go by.

        Such a call is a toss-up at the threshold, and surer as it lies further off. That is all for
        an unusually long text. But a match stays a toss-up, however high it scores, if its class is
        thin or it is unlike every example.
        """
        blind = self.thin[best]
        if "nearest_example" in features:
            unlike = (margin >= 0) & (features["nearest_example"] < self.familiar)
            if self.matcher.stacker:  # the packaged model has seen far more than the gallery holds
                unlike &= ~self.matcher.stacker.pretrained[best]
            blind = blind | unlike
        distance = torch.where(blind, -margin.clamp(max=0), margin.abs())
        return features["novelty"].maximum(blind.float()) * (-DOUBT_SLOPE * distance).sigmoid()


def _hedged(beliefs: Tensor, accepted: Tensor, floor: Tensor) -> Tensor:
    """The candidates' probabilities, leaving at least `floor` to the opposite decision."""
    candidates = beliefs[:, 1:] + 1e-30
    known = candidates.sum(1)
    hedged = torch.where(accepted, known.minimum(1 - floor), known.maximum(floor))
    return candidates / known[:, None] * hedged[:, None]
