"""One gallery's match for each item of a batch: a pure function of the batch and a snapshot."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from holue.encoder.encoder import Encoded
from holue.encoder.windows import MAX_CHARACTERS
from holue.messages import Candidate, Item, Match, ShadowMatch, Span
from holue.text.normalise import locate
from holue.views import pooled_texts, seen_as
from holue_gallery.corrections import Correction
from holue_gallery.policy import SEVERITY, Policy
from holue_gallery.probes import Probes
from holue_gallery.snapshot import Classifier, Snapshot
from holue_kernels import Kernel

ACTIONS = list(SEVERITY)
REASONS = ["uncertain", "always_review", "buried", "pooled", "thin", "below_block_threshold"]


def match_items(
    items: Sequence[Item], encoded: Encoded, snapshot: Snapshot, kernel: Kernel
) -> list[Match]:
    policy = snapshot.policy
    texts, size = [item.texts for item in items], None
    if policy.kind == "author":
        probes, size = pooled_texts(policy.view, encoded, texts)
    else:
        probes = seen_as(policy.view, encoded, texts)
    matches, rows = _classify(probes, size, snapshot, snapshot.live, kernel)
    trials = snapshot.shadow and _classify(probes, size, snapshot, snapshot.shadow, kernel)[0]
    windows = probes.total((~probes.is_span).long()).tolist()
    is_span = probes.is_span[rows].tolist()
    for number, (item, match) in enumerate(zip(items, matches, strict=True)):
        plain = encoded.plain[number]
        if "empty" in encoded.problems[number]:
            _settle(match, None, 0.0, [], policy)
            continue
        if trials and (trial := trials[number]).label and policy.classes[trial.label].shadow:
            match.shadow = ShadowMatch(**trial.model_dump(include=set(ShadowMatch.model_fields)))
        correction = snapshot.corrections.find(plain[0]) if len(plain) == 1 else None
        if correction and _apply(correction, match, policy):
            continue
        if match.label and (is_span[number] or windows[number] > 1):
            row = encoded.whole_passes[rows[number]] if policy.pooling == "cls" else rows[number]
            index, start, end = encoded.places[row]
            start, end = locate(item.texts[index][:MAX_CHARACTERS], start, end)
            match.span = Span(index=index, start=start, end=end)
    return matches


def _classify(
    probes: Probes, size: Tensor | None, snapshot: Snapshot, classifier: Classifier, kernel: Kernel
) -> tuple[list[Match], list[int]]:
    """Each item's match, and the row of the probe that decided it."""
    labels, model, rules = classifier
    evidence, outcomes = model.decide(probes, rules, size, kernel)
    tensors = evidence.scores._asdict() | outcomes._asdict()
    tensors |= {"kappa": evidence.kappa, "thresholds": evidence.thresholds}
    columns = (tensor.tolist() for tensor in tensors.values())
    rows = (dict(zip(tensors, values, strict=True)) for values in zip(*columns, strict=True))
    return [_match(row, snapshot, labels) for row in rows], evidence.probe.tolist()


def blank_match(snapshot: Snapshot, reason: str) -> Match:
    return Match(
        gallery=snapshot.gallery, version=snapshot.version, label=None,
        action=snapshot.policy.unknown_action, score=0, threshold=0, kappa=0, kl1=0, kl2=0,
        p_error=1, reasons=[reason], candidates=[],
    )  # fmt: skip


def _match(row: dict[str, Any], snapshot: Snapshot, labels: list[str]) -> Match:
    if not math.isfinite(sum(row["cosines"]) + row["kappa"] + row["kl2"] + row["p_error"]):
        return blank_match(snapshot, "non_finite")
    ranked = zip(
        row["classes"], row["cosines"], row["thresholds"], row["log_likelihoods"], strict=True
    )
    candidates = [
        Candidate(label=labels[number], score=score, threshold=level, log_likelihood=likelihood)
        for number, score, level, likelihood in ranked
    ]
    return Match(
        gallery=snapshot.gallery,
        version=snapshot.version,
        label=labels[row["outcome"] - 1] if row["outcome"] else None,
        action=ACTIONS[row["severity"]],
        score=candidates[0].score,
        threshold=candidates[0].threshold,
        kappa=row["kappa"],
        kl1=row["kl1"],
        kl2=row["kl2"],
        p_error=row["p_error"],
        reasons=[reason for reason in REASONS if row[reason]],
        candidates=candidates,
    )


def _apply(correction: Correction, match: Match, policy: Policy) -> bool:
    """A harmless message with another link in it is how phishing looks, so that is not excused."""
    action = policy.action(correction.label)
    if correction.new_link and SEVERITY[action] < SEVERITY[match.action]:
        return False
    _settle(match, correction.label, (1 - correction.similarity) / 2, ["corrected"], policy)
    return True


def _settle(
    match: Match, label: str | None, p_error: float, reasons: list[str], policy: Policy
) -> None:
    """Overrule the model. Its scores stay, as evidence."""
    if p_error and p_error >= policy.review_above:
        reasons.append("uncertain")
    if label and policy.classes[label].always_review:
        reasons.append("always_review")
    match.label, match.action = label, policy.action(label)
    match.p_error, match.reasons = p_error, reasons
