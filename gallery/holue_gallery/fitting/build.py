"""From a gallery's texts and their vectors to the parts of a snapshot."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor

from holue_gallery import nearcopy
from holue_gallery.contents import Entry
from holue_gallery.corrections import Corrections
from holue_gallery.fitting.data import Data, Labelled, Rest, arrange
from holue_gallery.fitting.estimates import estimate, suspects
from holue_gallery.fitting.fit import fit
from holue_gallery.fitting.groundwork import lay_groundwork
from holue_gallery.fitting.reference import reference
from holue_gallery.parts import pack_model
from holue_gallery.policy import Policy
from holue_gallery.probes import Probes
from holue_gallery.report import MIN_BACKGROUND, Suspect

TRIED_CLASSES = 2000  # of a larger gallery: the rest get a prototype, and take no part in trials
AT_ONCE = 2048  # texts unpacked


class Text(NamedTuple):
    id: str
    entry: Entry
    plain: str
    vectors: bytes


class Prepared(NamedTuple):
    data: Data
    texts: list[Text]  # its rows
    copies: np.ndarray  # their groups of near-copies


class TooLittleBackground(Exception):
    """Build again, with stand-ins."""


def build_parts(
    policy: Policy, texts: Sequence[Text], stand_ins: Sequence[Text], d: int, device: str
) -> dict[str, bytes]:
    """Shadow classes get a model of their own, so that they change nothing in the live one."""

    def build(labels: list[str]) -> dict[str, bytes]:
        data, rows, copies = prepare(policy, labels, [*texts, *stand_ins], d)
        ordinary = data.typical & ~data.is_example & ~data.enrolled
        if not stand_ins and len(np.unique(copies[ordinary.numpy()])) < MIN_BACKGROUND:
            raise TooLittleBackground
        ground = lay_groundwork(data, policy, stand_in=bool(stand_ins), device=device)
        fitted = fit(ground, policy, labels)
        report = estimate(data, fitted, policy, labels, len(stand_ins))
        ids = [text.id for text in rows[: len(rows) - len(stand_ins)]]
        entries, plain = [text.entry for text in rows], [text.plain for text in rows]
        parts = pack_model(fitted.model)
        trials = (
            None
            if stand_ins
            else reference(data, fitted, report, labels, ids, policy.head == "arcface")
        )
        if trials:
            parts["reference"] = trials.model_dump_json().encode()
        return parts | {
            "corrections": Corrections.pack(entries, plain, copies),
            "report": report.model_dump_json().encode(),
            "audit": TypeAdapter(list[Suspect]).dump_json(suspects(data, fitted, labels, ids)),
        }

    parts = build(policy.live) if policy.live else {}
    if len(policy.live) < len(policy.classes):
        parts |= {f"shadow/{name}": part for name, part in build(sorted(policy.classes)).items()}
    return parts


def prepare(policy: Policy, labels: list[str], texts: Sequence[Text], d: int) -> Prepared:
    """Examples of other classes than `labels` are left out."""
    tried = {None, *labels[:: -(-len(labels) // TRIED_CLASSES)]}
    tried |= {text.entry.label for text in texts if text.entry.corrected} & {*labels}
    rows = [text for text in texts if text.entry.label in tried and not text.entry.training]
    copies = nearcopy.groups([nearcopy.shingles(text.plain) for text in rows])
    probes = read_probes(policy, [text.vectors for text in rows], d)
    data = arrange(probes, [text.entry for text in rows], labels, copies)
    untried = {label: number for number, label in enumerate(labels) if label not in tried}
    training = [text for text in texts if text.entry.training]
    return Prepared(
        replace(
            data,
            training=_labelled(policy, training, d) if training else None,
            rest=_rest(policy, untried, texts, d) if untried else None,
        ),
        rows,
        copies,
    )


def read_probes(policy: Policy, packed: Sequence[bytes], d: int) -> Probes:
    probes = Probes.unpack(packed, d)
    return probes.pooled() if policy.kind == "author" else probes


def _whole(policy: Policy, texts: Sequence[Text], d: int) -> Tensor:
    return read_probes(policy, [text.vectors for text in texts], d).pooled().vectors


def _labelled(policy: Policy, texts: Sequence[Text], d: int) -> Labelled:
    labels = np.unique([text.entry.source or "" for text in texts], return_inverse=True)[1]
    return Labelled(_whole(policy, texts, d), torch.from_numpy(labels))


def _rest(policy: Policy, numbers: dict[str, int], texts: Sequence[Text], d: int) -> Rest:
    places = {label: place for place, label in enumerate(numbers)}
    examples = [text for text in texts if text.entry.label in places]
    owner = torch.tensor([places[text.entry.label or ""] for text in examples])
    sums = torch.zeros(len(places), d)
    for start in range(0, len(examples), AT_ONCE):
        some = slice(start, start + AT_ONCE)
        sums.index_add_(0, owner[some], _whole(policy, examples[some], d))
    counts = owner.bincount()
    return Rest(torch.tensor([*numbers.values()]), sums.div_(counts[:, None]), counts)
