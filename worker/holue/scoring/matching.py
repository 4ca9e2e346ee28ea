"""One gallery's match for each item of a batch: a pure function of the batch and a snapshot."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor

from holue.encoder.batch import Encoded
from holue.encoder.views import pooled_texts, seen_as
from holue.messages import Item, Match, ShadowMatch, Span, unreviewed
from holue.text.limits import MAX_CHARACTERS
from holue.text.normalise import locate
from holue_gallery.corrections import Correction
from holue_gallery.policy import SEVERITY, Policy
from holue_gallery.storage.snapshot import Snapshot
from holue_kernels import Kernel

ACTIONS = list(SEVERITY)
REASONS = [
    "uncertain",
    "always_review",
    "buried",
    "pooled",
    "self_harm",
    "thin",
    "below_block_threshold",
]
DISPUTED = 0.5  # the p_error where the model and a correction disagree
Table = list[list[float]]


class _Figures(NamedTuple):
    """How a row of a table begins. The reasons follow, then five numbers for each candidate."""

    outcome: float
    severity: float
    p_error: float
    kappa: float
    kl1: float
    kl2: float
    probe: float  # the row of the one that decided
    partial: float  # it covers only part of the item


def score_items(
    items: Sequence[Item], encoded: Encoded, snapshot: Snapshot, kernel: Kernel
) -> list[Tensor]:
    """On the device: a table for the live classes, then the shadow's, for those that it has."""
    policy, texts, size, tables = snapshot.policy, [item.texts for item in items], None, []
    if policy.kind == "author":
        probes, size = pooled_texts(policy.view, encoded, texts)
    elif any(each and each.model.matcher.blend for each in (snapshot.live, snapshot.shadow)):
        probes = encoded.with_ngrams
    else:
        probes = seen_as(policy.view, encoded, texts)
    several = probes.total((~probes.is_span).long()) > 1
    for _, model, actions in filter(None, [snapshot.live, snapshot.shadow]):
        seen, found = model.decide(probes, actions, size, kernel)
        scores, partial = seen.scores, several | probes.is_span[seen.probe]
        figures = [*found[:3], seen.kappa, scores.kl1, scores.kl2, seen.probe, partial]
        figures += [getattr(found, reason) for reason in REASONS]
        ranked = (
            scores.classes.float(),
            scores.cosines,
            seen.thresholds,
            scores.log_likelihoods,
            found.probabilities,
        )
        columns = (
            torch.stack([each.float() for each in figures], 1),
            torch.stack(ranked, 2).flatten(1),
        )
        tables.append(torch.cat(columns, 1))
    return tables


def match_items(
    items: Sequence[Item], encoded: Encoded, snapshot: Snapshot, tables: Sequence[Table]
) -> list[Match]:
    policy, live, shadow, matches = snapshot.policy, snapshot.live, snapshot.shadow, []
    for item, plain, problems, *rows in zip(
        items, encoded.plain, encoded.problems, *tables, strict=True
    ):
        match = _match(rows[0], snapshot, live.labels) if live else blank_match(snapshot, None)
        matches.append(match)
        if "empty" in problems:
            _settle(match, None, 0.0, [], policy)
            continue
        if shadow:
            tried = _match(rows[-1], snapshot, shadow.labels)
            if tried.label and policy.classes[tried.label].shadow:
                match.shadow = ShadowMatch(
                    **tried.model_dump(include=set(ShadowMatch.model_fields))
                )
        correction = snapshot.corrections.find(plain[0]) if len(plain) == 1 else None
        if correction and _apply(correction, match, policy):
            continue
        if match.label and (figures := _Figures._make(rows[0][: len(_Figures._fields)])).partial:
            index, start, end = encoded.place(int(figures.probe), policy.pooling == "cls")
            start, end = locate(item.texts[index][:MAX_CHARACTERS], start, end)
            match.span = Span(index=index, start=start, end=end)
    return matches


def blank_match(snapshot: Snapshot, reason: str | None) -> Match:
    """With no reason, it is sure: the gallery has no class that acts."""
    return Match(
        gallery=snapshot.gallery, version=snapshot.version, label=None,
        action=snapshot.policy.unknown_action, score=0, threshold=0, kappa=0, kl1=0, kl2=0,
        p_error=1 if reason else 0, reasons=[reason] if reason else [], candidates=[],
    )  # fmt: skip


def _match(row: list[float], snapshot: Snapshot, labels: list[str]) -> Match:
    if not math.isfinite(sum(row)):
        return blank_match(snapshot, "non_finite")
    outcome, severity, p_error, kappa, kl1, kl2, _, _, *rest = row
    numbers = iter(rest[len(REASONS) :])
    candidates = [
        {
            "label": labels[int(number)],
            "score": score,
            "threshold": level,
            "log_likelihood": likelihood,
            "probability": probability,
        }
        for number, score, level, likelihood, probability in zip(*[numbers] * 5, strict=True)
    ]
    return Match.model_validate(  # in one call, which is quicker than one for each candidate
        {
            "gallery": snapshot.gallery,
            "version": snapshot.version,
            "label": labels[int(outcome) - 1] if outcome else None,
            "action": ACTIONS[int(severity)],
            "score": candidates[0]["score"],
            "threshold": candidates[0]["threshold"],
            "kappa": kappa,
            "kl1": kl1,
            "kl2": kl2,
            "p_error": p_error,
            "reasons": list(compress(REASONS, rest)),
            "candidates": candidates,
        }
    )


def _apply(correction: Correction, match: Match, policy: Policy) -> bool:
    """Whether it overrules the model. It vouches only for the words that a person saw."""
    theirs, ours = (SEVERITY[policy.action(each.label)] for each in (correction, match))
    if correction.new_link and theirs < SEVERITY[match.action]:
        return False  # a harmless message with another link in it is how phishing looks
    reasons, p_error = ["corrected"], (1 - correction.similarity) / 2
    if correction.new_words or correction.fewer_words:
        if theirs < ours or (theirs == ours and not match.label and "uncertain" in match.reasons):
            match.p_error = max(match.p_error, DISPUTED * (theirs < ours))
            match.reasons = list(dict.fromkeys(["uncertain", *match.reasons]))
            return False
        if theirs == SEVERITY["block"] and correction.new_words:
            if "self_harm" not in match.reasons:  # which holds the block back already
                reasons.append("buried")  # the new words may be a warning
        elif theirs > ours:
            reasons, p_error = [*reasons, "uncertain"], DISPUTED
    _settle(match, correction.label, p_error, reasons, policy)
    return True


def _settle(
    match: Match, label: str | None, p_error: float, reasons: list[str], policy: Policy
) -> None:
    """Overrule the model. Its scores stay, as evidence."""
    if p_error and p_error >= policy.review_above and "uncertain" not in reasons:
        reasons.append("uncertain")
    if label and policy.classes[label].always_review:
        reasons.append("always_review")
    # What a near-copy adds to the corrected text may be self-harm.
    if policy.never_blocks(label) or (p_error and "self_harm" in match.reasons):
        reasons.append("self_harm")
    match.label, match.action = label, unreviewed(policy.action(label), reasons)
    match.p_error, match.reasons = p_error, reasons
