"""From a gallery's texts and their vectors to the parts of a snapshot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from holue_gallery import nearcopy
from holue_gallery.contents import Entry
from holue_gallery.corrections import Corrections
from holue_gallery.fitting.data import arrange
from holue_gallery.fitting.estimates import estimate, suspects
from holue_gallery.fitting.fit import fit
from holue_gallery.parts import pack_model
from holue_gallery.policy import Policy
from holue_gallery.probes import Probes
from holue_gallery.report import MIN_BACKGROUND, Suspect


class Text(NamedTuple):
    id: str
    entry: Entry
    plain: str
    vectors: bytes


class TooLittleBackground(Exception):
    """Build again, with stand-ins."""


def build_parts(
    policy: Policy, texts: Sequence[Text], stand_ins: Sequence[Text], dimension: int
) -> dict[str, bytes]:
    """Shadow classes get a model of their own, so that they change nothing in the live one."""
    parts: dict[str, bytes] = {}
    if policy.live:
        live = {None, *policy.live}
        acting = [text for text in texts if text.entry.label in live]
        parts |= _build(policy, policy.live, acting, stand_ins, dimension)
    if len(policy.live) < len(policy.classes):
        trial = _build(policy, sorted(policy.classes), texts, stand_ins, dimension)
        parts |= {f"shadow/{name}": part for name, part in trial.items()}
    return parts


def _build(
    policy: Policy, labels: list[str], own: Sequence[Text], stand_ins: Sequence[Text], d: int
) -> dict[str, bytes]:
    texts = [*own, *stand_ins]
    entries, plain = [text.entry for text in texts], [text.plain for text in texts]
    copies = nearcopy.groups([nearcopy.shingles(text) for text in plain])
    ordinary = copies[[entry.label is None and entry.typical for entry in entries]]
    enrolled = copies[[entry.label is not None for entry in entries]]
    if not stand_ins and len(np.setdiff1d(ordinary, enrolled)) < MIN_BACKGROUND:
        raise TooLittleBackground

    probes = Probes.unpack([text.vectors for text in texts], d)
    data = arrange(probes.pooled() if policy.kind == "author" else probes, entries, labels, copies)
    fitted = fit(data, policy.fpir, policy.unknown_share, stand_in=bool(stand_ins))
    audit = suspects(data, fitted, labels, [text.id for text in own])
    return pack_model(fitted.model) | {
        "corrections": Corrections.pack(entries, plain, copies),
        "report": estimate(data, fitted, policy, labels, len(stand_ins)).model_dump_json().encode(),
        "audit": TypeAdapter(list[Suspect]).dump_json(audit),
    }
