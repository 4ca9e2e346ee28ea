"""Writes decisions as JSON, straight from their columns, in the form that `messages.py` defines."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import compress, pairwise, repeat
from typing import Any

import msgspec
import numpy as np
from pydantic import BaseModel

from holue.messages import SCHEMA_VERSION, Candidate, Decision, Match, time_as_text
from holue.pipeline.deciding import Decisions
from holue.pipeline.matches import ACTIONS, FIGURES, Floats, Matches
from holue.pipeline.reasons import Reason, names_of

OF_READING = Reason.TOO_LONG | Reason.EMPTY | Reason.UNKNOWN_TOKENS
_NOTHING = repeat(None)
# Spans, shadow matches and rules are objects, since few decisions have them.
_encode = msgspec.json.Encoder(enc_hook=lambda model: msgspec.Raw(model.model_dump_json())).encode


def as_json(
    decisions: Decisions,
    origins: Iterable[str | None] = _NOTHING,
    text_hashes: Iterable[str | None] = _NOTHING,
) -> list[bytes]:
    items, asked = decisions.items, decisions.asked
    of_galleries = [_matches(each) for each in decisions.matches]
    matches: Iterable[Any] = zip(*of_galleries, strict=True) if of_galleries else repeat(())
    if not asked.all():
        matches = map(list, map(compress, matches, asked.T.tolist()))
    of_matches = (each.reasons.tolist() for each in decisions.matches)
    reasons = [*zip(decisions.reasons.tolist(), *of_matches, strict=True)]

    rows = _rows(
        Decision,
        schema_version=repeat(SCHEMA_VERSION),
        decision_id=[item.decision_id for item in items],
        revision=decisions.revision.tolist(),
        decided_at=repeat(time_as_text(decisions.decided_at)),
        id=[item.id for item in items],
        item_at=[time_as_text(item.at) for item in items],
        context=[item.context for item in items],
        status=map(("final", "pending").__getitem__, decisions.pending.tolist()),
        action=map(ACTIONS.__getitem__, decisions.severity.tolist()),
        p_error=decisions.p_error.tolist(),
        reasons=map(_in_order, reasons),
        matches=matches,
        language=decisions.languages,
        author=[item.author for item in items],
        rules=decisions.rules,
        origin=origins,
        text_hash=text_hashes,
        superseded_by=_NOTHING,
    )
    return list(map(_encode, rows))


def as_objects(decisions: Decisions) -> list[Decision]:
    """For whoever wants to look at them one by one."""
    return list(map(Decision.model_validate_json, as_json(decisions)))


def match_objects(matches: Matches) -> list[Match]:
    return [Match.model_validate_json(_encode(each)) for each in _matches(matches)]


def _matches(matches: Matches) -> Iterator[Any]:
    return _rows(
        Match,
        gallery=repeat(matches.gallery),
        version=matches.version.tolist(),
        label=matches.label.tolist(),
        action=map(ACTIONS.__getitem__, matches.severity.tolist()),
        score=matches.score.tolist(),
        threshold=matches.threshold.tolist(),
        kappa=matches.kappa.tolist(),
        kl1=matches.kl1.tolist(),
        kl2=matches.kl2.tolist(),
        p_error=matches.p_error.tolist(),
        reasons=map(names_of, matches.reasons.tolist()),
        candidates=_candidates(matches),
        also=matches.also.tolist(),
        profanity=_optional(matches.profanity),
        span=matches.span.tolist(),
        shadow=matches.shadow.tolist(),
    )


def _candidates(matches: Matches) -> list[Sequence[Any]]:
    present = matches.candidates.astype(bool)
    figures = dict(zip(FIGURES, matches.figures[present].T.tolist(), strict=True))
    every = list(_rows(Candidate, label=matches.candidates[present].tolist(), **figures))
    ends = present.sum(1).cumsum().tolist()
    return [every[start:end] for start, end in pairwise([0, *ends])]


def _optional(column: Floats) -> list[float | None]:
    return np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]


@lru_cache(maxsize=4096)
def _in_order(reasons: tuple[int, ...]) -> list[str]:
    """From a decision's reasons and its matches': reading's, then theirs, then the rest."""
    own, *of_matches = reasons
    groups = OF_READING, *of_matches, own
    return list(dict.fromkeys(name for group in groups for name in names_of(own & group)))


def _rows(model: type[BaseModel], **columns: Iterable[Any]) -> Iterator[Any]:
    """A struct for each row. Every field of the model needs a column."""
    struct = _struct(model)
    return map(struct, *(columns[name] for name in struct.__struct_fields__))


@cache
def _struct(model: type[BaseModel]) -> type[msgspec.Struct]:
    """It is written as the model is, but checks nothing, and so is made in no time."""
    fields = [
        (name, Any, field.default) if field.exclude_if else (name, Any)
        for name, field in model.model_fields.items()
    ]
    return msgspec.defstruct(model.__name__, fields, omit_defaults=True, gc=False)
