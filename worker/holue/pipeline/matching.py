"""One gallery's match for each post of a batch: a pure function of the batch and a snapshot."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from holue.encoder.backbone import upload
from holue.encoder.batch import Encoded
from holue.encoder.views import pooled_texts, seen_as
from holue.messages import IN_DOUBT, TOSS_UP, Match, ShadowMatch, Span
from holue.pipeline.overruling import apply_correction, settle
from holue.text.posts import SENTENCE_SHARE, Part, Post
from holue.text.rendering import Role
from holue.text.structure import is_program_text
from holue_gallery.model.matcher import Allowances, Matched
from holue_gallery.model.model import CLOSE, Model, Outcomes
from holue_gallery.policy import PROFANITY, SEVERITY, Policy
from holue_gallery.probes import Probes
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
    swearing: float  # the chance of it, or -1 without the starter
    log_odds: float  # of any class, at the share that the fit presumed


LOG_ODDS = _Figures._fields.index("log_odds")


class _Tried(NamedTuple):
    """One part of a post, and what the gallery made of it."""

    part: Part
    match: Match
    probe: int | None  # the row of the one that decided, if that covers only some of the part


def score_parts(
    posts: Sequence[Post], encoded: Encoded, snapshot: Snapshot, kernel: Kernel
) -> list[Tensor]:
    """On the device: a table for the live classes, then the shadow's, with a row for each part."""
    policy, size, share, tables = snapshot.policy, None, None, []
    texts = [typed for post in posts for typed in post.typed] if policy.style else []
    if len(encoded.plain) > len(posts) and policy.reads_parts:
        share = _allowances(posts, encoded.probes.vectors.device)
    if policy.kind == "author":
        probes, size = pooled_texts(policy.view, encoded, texts)
    elif any(each and each.model.matcher.stacker for each in (snapshot.live, snapshot.shadow)):
        probes = encoded.with_ngrams
    else:
        probes = seen_as(policy.view, encoded, texts)
    several = probes.total((~probes.is_span).long()) > 1
    for _, model, actions in filter(None, [snapshot.live, snapshot.shadow]):
        seen, found = model.decide(probes, actions, size, kernel, share)
        partial = several | probes.is_span[seen.probe]
        tables.append(_table(model, seen, found, partial))
    return tables


def _allowances(posts: Sequence[Post], device: torch.device) -> Allowances:
    parts = [part for post in posts for part in post.parts]
    usual = np.array([part.share for part in parts], np.float32)
    adds_links = np.array([part.adds_links for part in parts])
    with_links = np.where(adds_links, usual.clip(min=SENTENCE_SHARE), usual)
    return Allowances(upload(usual, device), upload(with_links, device))


def match_accounts(
    probes: Probes, size: Tensor, posts: Tensor, ever: Tensor, snapshot: Snapshot, kernel: Kernel
) -> list[Match]:
    """For tracked accounts: each a pool of so many `posts`, out of those that it has `ever` had."""
    tables = [
        _table(model, *model.follow(probes, actions, size, posts, ever, kernel), size < 0).tolist()
        for _, model, actions in filter(None, [snapshot.live, snapshot.shadow])
    ]
    return [_with_shadow(snapshot, rows) for rows in zip(*tables, strict=True)]


def _table(model: Model, seen: Matched, found: Outcomes, partial: Tensor) -> Tensor:
    scores = seen.scores
    swearing = seen.features.get("swearing", torch.full_like(seen.kappa, -1))
    figures = [*found[:3], seen.kappa, scores.kl1, scores.kl2, seen.probe, partial, swearing]
    figures.append(model.fuser.log_odds(seen.features))
    figures += [getattr(found, reason) for reason in REASONS]
    ranked = (
        scores.classes.float(),
        scores.cosines,
        seen.thresholds,
        scores.log_likelihoods,
        found.probabilities,
    )
    columns = torch.stack([each.float() for each in figures], 1), torch.stack(ranked, 2).flatten(1)
    return torch.cat(columns, 1)


def match_posts(
    posts: Sequence[Post], encoded: Encoded, snapshot: Snapshot, tables: Sequence[Table]
) -> list[Match]:
    rows = zip(encoded.problems, *tables, strict=True)
    tried = ([_try(part, snapshot, *next(rows)) for part in post.parts] for post in posts)
    return [_match_post(*each, encoded, snapshot) for each in zip(posts, tried, strict=True)]


def _match_post(post: Post, tried: list[_Tried], encoded: Encoded, snapshot: Snapshot) -> Match:
    reads_parts = snapshot.policy.reads_parts
    whole, *parts = tried if reads_parts else tried[:1]
    for each in parts:
        if not _correct(each, each.part, post, snapshot) and _is_spared(each, snapshot):
            _doubt(each.match, snapshot.policy)
    chosen = _deciding(whole, parts) if parts else whole
    match = chosen.match
    if snapshot.shadow:
        match.shadow = next(filter(None, (t.match.shadow for t in (chosen, whole, *parts))), None)
    if parts and snapshot.policy.starter:
        _join_classes(match, [each.match for each in tried], snapshot.policy)
    # A correction vouches for what a person saw, so not for hidden text.
    corrected = chosen.part.role != Role.HIDDEN and _correct(chosen, whole.part, post, snapshot)
    if match.label and not corrected:
        match.span = _span(post, chosen, encoded, snapshot.policy)
    seen_by_a_person = corrected and not match.p_error and post.markup == "none"
    if reads_parts and not seen_by_a_person:
        if match.label and (chosen.part.borrowed or any(map(_is_suspect_quote, parts))):
            _hold(match)
        if not (match.label or corrected) and match.candidates and post.is_disguised:
            _doubt(match, snapshot.policy, "disguised")
    return match


def _join_classes(match: Match, of_parts: Sequence[Match], policy: Policy) -> None:
    """A post is in the starter's classes that any of its parts is in."""
    named = (name for each in of_parts for name in each.classes if policy.overlaps(name))
    match.also = [name for name in dict.fromkeys(named) if name != match.label] or None
    match.profanity = max(filter(None, (each.profanity for each in of_parts)), default=None)


def _try(part: Part, snapshot: Snapshot, problems: list[str], *rows: list[float]) -> _Tried:
    match = _with_shadow(snapshot, rows)
    if "empty" in problems:
        settle(match, None, 0.0, [], snapshot.policy)
        match.shadow = None
    figures = _Figures._make(rows[0][: len(_Figures._fields)]) if match.label else None
    return _Tried(part, match, int(figures.probe) if figures and figures.partial else None)


def _with_shadow(snapshot: Snapshot, rows: Sequence[list[float]]) -> Match:
    policy, live, shadow = snapshot.policy, snapshot.live, snapshot.shadow
    match = _match(rows[0], snapshot, live.labels) if live else blank_match(snapshot, None)
    if shadow:
        other = _match(rows[-1], snapshot, shadow.labels)
        if other.label and policy.classes[other.label].shadow:
            match.shadow = ShadowMatch(**other.model_dump(include=set(ShadowMatch.model_fields)))
    return match


def _deciding(whole: _Tried, parts: Sequence[_Tried]) -> _Tried:
    """The most severe match, and the main part's among equals. With none, the nearest miss."""

    def rank(tried: _Tried) -> tuple[float, ...]:
        match = tried.match
        doubt = 0 if match.label or tried is whole else match.p_error
        urgent = not {"self_harm", "non_finite"}.isdisjoint(match.reasons)
        sure = bool(match.label) and not tried.part.borrowed and IN_DOUBT.isdisjoint(match.reasons)
        return urgent, SEVERITY[match.action], bool(match.label), sure, doubt

    main, *others = [*parts, whole]
    # Where unknown texts are acted on, a title or a footer is not an unknown text.
    rivals = (t for t in others if t.match.label or t.match.action == "allow")
    return max([main, *rivals], key=rank)


def _correct(tried: _Tried, part: Part, post: Post, snapshot: Snapshot) -> bool:
    """Whether a correction of this part's text overrules that match."""
    if not snapshot.corrections or len(part.texts) != 1 or not part.texts[0]:
        return False
    links = " ".join([*post.parts[0].texts, *post.targets])
    if part.role == Role.FOOTER:
        links = ""  # it is the same footer, whatever the post above it links to
    found = snapshot.corrections.find(part.texts[0], links)
    return bool(found and apply_correction(found, tried.match, snapshot.policy))


def _is_suspect_quote(tried: _Tried) -> bool:
    """Then the post's own words may be a warning, which resembles what it warns of."""
    close = tried.match.score >= tried.match.threshold - CLOSE and not _is_program(tried.part)
    return tried.part.role in (Role.QUOTE, Role.CODE) and (close or bool(tried.match.label))


def _is_program(part: Part) -> bool:
    """It is like nothing in the background, so a score short of a match says little."""
    return part.role == Role.CODE and any(map(is_program_text, part.texts))


def _hold(match: Match) -> None:
    """Words that may be someone else's are blocked only by a person."""
    if match.action == "block" and "buried" not in match.reasons:
        match.reasons.append("buried")


def _is_spared(tried: _Tried, snapshot: Snapshot) -> bool:
    """Whether borrowed words would have matched as the post's own."""
    if tried.match.label or not (tried.part.borrowed and tried.match.candidates and snapshot.live):
        return False
    rise = -snapshot.live.model.matcher.null.scale * math.log(tried.part.share)
    return tried.match.score >= tried.match.threshold - rise and not _is_program(tried.part)


def _doubt(match: Match, policy: Policy, *reasons: str) -> None:
    match.p_error = max(match.p_error, TOSS_UP)
    uncertain = ["uncertain"] * (match.p_error >= policy.review_above)
    match.reasons = list(dict.fromkeys([*match.reasons, *uncertain, *reasons]))


def _span(post: Post, tried: _Tried, encoded: Encoded, policy: Policy) -> Span | None:
    if tried.probe is not None:
        number, start, end = encoded.place(tried.probe, policy.pooling == "cls")
        return post.span(tried.part.passages[number], start, end)
    if tried.part.role is None:
        return None
    return post.span(tried.part.passages[0], 0, len(tried.part.texts[0]))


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
    outcome, severity, p_error, kappa, kl1, kl2, _, _, swearing, _, *rest = row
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
    match = Match.model_validate(  # in one call, which is quicker than one for each candidate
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
            "candidates": _one_for_each_class(candidates),
        }
    )
    if swearing >= 0:
        _add_overlapping(match, swearing, snapshot.policy)
    return match


def _one_for_each_class(candidates: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """After a quick fit, a class may have two prototypes. The better one stands for both."""
    merged: dict[str, dict[str, Any]] = {}
    for each in candidates:
        first = merged.setdefault(each["label"], each)
        if first is not each:
            first["probability"] = min(first["probability"] + each["probability"], 1.0)
    return list(merged.values())


def _add_overlapping(match: Match, swearing: float, policy: Policy) -> None:
    """Names the starter's other classes that the item is in."""
    others = match.candidates[1:] if match.label else []
    also = [c.label for c in others if c.score >= c.threshold and policy.overlaps(c.label)]
    if policy.allows_swearing:
        match.profanity = swearing
        if swearing >= TOSS_UP:
            also.append(PROFANITY)
    match.also = also or None
