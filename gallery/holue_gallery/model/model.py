"""A fitted gallery, and what its policy makes of the evidence."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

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

    @cached_property
    def priority(self) -> Tensor:
        """Of an item's probes, the one whose outcome has the highest decides."""
        return self.severity.masked_fill(self.never_blocks, BLOCK + 1)

    def differ(self, one: Tensor, other: Tensor) -> Tensor:
        """Whether giving one outcome in place of the other counts as an error."""
        if self.by_action:
            return self.severity.take(one) != self.severity.take(other)
        return one != other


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

    @torch.inference_mode()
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
        seen = self.matcher.match(
            probes,
            actions.priority,
            kernel,
            shift=self.pools.shift(size) if self.pools else 0.0,
            watched=actions.watched,
            overlap=actions.overlap,
            allowances=allowances,
            wanted=self._features_read,
        )
        return seen, self.judge(seen.scores, seen.features, seen.tokens, actions, size)

    @torch.inference_mode()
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
        seen = self.matcher.match(
            probes, actions.priority, kernel, pools.shift(size), wanted=self._features_read
        )
        raised = pools.raised(posts, ever, self.matcher.null.scale)
        found = self.judge(seen.scores, seen.features, seen.tokens, actions, size, raised)
        return seen._replace(thresholds=seen.thresholds + raised[:, None]), found

    @property
    def _features_read(self) -> list[str]:
        """By the fuser, or in telling whether a match is familiar."""
        return [*self.fuser.inputs, *(["nearest_example"] if self.familiar > -1 else [])]

    def judge(
        self,
        scores: Scores,
        features: Features,
        tokens: Tensor,
        actions: ClassActions,
        size: Tensor | None = None,
        raised: Tensor | None = None,
    ) -> Outcomes:
        """What the policy makes of each item's evidence."""
        margin = features["margin"] if raised is None else features["margin"] - raised
        size = torch.ones_like(margin) if size is None else size
        best, accepted = scores.classes[:, 0], margin >= 0
        candidates = scores.classes + 1  # as outcomes
        outcome = candidates[:, 0] * accepted
        severity = actions.severity.take(outcome)

        always_review = actions.always_review.take(outcome)
        wrong = actions.differ(pad(candidates, (1, 0)), outcome[:, None])
        least_doubt = self._least_doubt(features, margin, accepted, best)
        also = torch.zeros_like(candidates, dtype=torch.bool)
        if actions.overlap is not None:  # a threat is no less a threat for being harassment too
            margins = self._margins(scores, margin)
            shares = actions.overlap.shares.take(scores.classes)
            also = (margins >= 0) & shares & shares[:, :1]
            wrong[:, 1:].masked_fill_(also, False)
            always_review |= (also & actions.always_review.take(candidates)).any(1)
            is_worse = actions.overlap.severity.take(scores.classes) > severity[:, None]
            overshadowed = self._overshadowed(scores.classes, margins, is_worse) * accepted
            least_doubt = least_doubt.maximum(overshadowed)

        if self.pools:
            p_error, beliefs = self.pools.judge(size, features, scores.posteriors, wrong)
            untried = self.pools.untried(size, POOL_REACH)
        else:
            p_error, beliefs = self.fuser.judge(features, scores.posteriors, wrong)
            untried = size > 1.001
        p_error = p_error.maximum(least_doubt)
        uncertain = p_error >= actions.review_above

        self_harm = actions.never_blocks.take(outcome)
        if "watched" in features:  # a post can be both an insult and a cry for help
            self_harm |= accepted & (features["watched"] >= -CLOSE)
        severity = torch.where(self_harm, severity.clamp(max=FLAG), severity)
        blocks = accepted & (severity == BLOCK)
        buried = blocks & (features["is_span"].bool() | (tokens > self.block_tokens.take(best)))
        may_block = actions.severity.take(candidates) == BLOCK
        strong = (may_block & (scores.cosines >= self.block_thresholds.take(scores.classes))).any(1)
        weak = blocks & ~(buried | uncertain | strong)
        return Outcomes(
            outcome=outcome,
            severity=severity.masked_fill(weak, FLAG),
            p_error=p_error,
            probabilities=_hedged(beliefs, accepted, least_doubt),
            uncertain=uncertain,
            always_review=always_review,
            buried=buried,
            pooled=accepted & untried,
            self_harm=self_harm,
            thin=uncertain & self.thin.take(best),
            below_block_threshold=weak,
            also=also,
        )

    def _margins(self, scores: Scores, margin: Tensor) -> Tensor:
        """Of every candidate, corrected as the first one's `margin` is."""
        excess = scores.cosines - self.matcher.thresholds.take(scores.classes)
        return excess - excess[:, :1] + margin[:, None]

    def _overshadowed(self, classes: Tensor, margins: Tensor, is_worse: Tensor) -> Tensor:
        """The doubt that is due if an admin's milder class matches a near miss of the starter's."""
        stacker = self.matcher.stacker
        if stacker is None:
            return margins.new_zeros(len(margins))
        pretrained = stacker.pretrained.take(classes)
        is_excused = stacker.is_excused(classes, by=classes[:, :1])
        rivals = pretrained & is_worse & ~(is_excused | pretrained[:, :1])
        return ((DOUBT_SLOPE * margins).sigmoid() * rivals).amax(1)

    def _least_doubt(
        self, features: Features, margin: Tensor, accepted: Tensor, best: Tensor
    ) -> Tensor:
        """What p_error is at least, where the fuser has had little to go by.

        Such a call is a toss-up at the threshold, and surer as it lies further off. That is all for
        an unusually long text. But a match stays a toss-up, however high it scores, if its class is
        thin or it is unlike every example.
        """
        blind = self.thin.take(best)
        if "nearest_example" in features:
            unlike = accepted & (features["nearest_example"] < self.familiar)
            if self.matcher.stacker:  # the packaged model has seen far more than the gallery holds
                unlike &= ~self.matcher.stacker.pretrained.take(best)
            blind |= unlike
        distance = margin.abs().masked_fill(blind & accepted, 0)
        return features["novelty"].masked_fill(blind, 1) * (-DOUBT_SLOPE * distance).sigmoid()


def _hedged(beliefs: Tensor, accepted: Tensor, least_doubt: Tensor) -> Tensor:
    """The candidates' probabilities, leaving at least `least_doubt` to the opposite decision."""
    candidates = beliefs[:, 1:] + 1e-30
    known = candidates.sum(1)
    hedged = torch.where(accepted, known.minimum(1 - least_doubt), known.maximum(least_doubt))
    return candidates / known[:, None] * hedged[:, None]
