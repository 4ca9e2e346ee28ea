"""Adds examples to a large gallery as one block: it reads little, and fits only their classes."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from holue_gallery.blocks import Block
from holue_gallery.contents import Contents, Entry, Row, spelling
from holue_gallery.corrections import Corrections
from holue_gallery.fitting.build import Text, prepare, read_probes
from holue_gallery.fitting.extending import Earlier, extend
from holue_gallery.fitting.reference import Reference
from holue_gallery.manifest import Added, Manifest, block_names
from holue_gallery.parts import read_tensors, unpack_space
from holue_gallery.policy import Policy, View
from holue_gallery.report import Report
from holue_gallery.store import Gallery

READ_PROTOTYPES = 8  # chunks: from more, new classes are not compared with the old

Encode = Callable[[Mapping[str, str], Mapping[str, Entry], View], list[Text]]


class Enrollment(NamedTuple):
    contents: Contents  # of these classes alone
    parts: dict[str, bytes]
    before: Report
    after: Report


def enroll(
    gallery: Gallery,
    base: Manifest,
    rows: Sequence[Row],
    rules: Mapping[str, Any],
    encode: Encode,
    dimension: Callable[[View], int],
) -> Enrollment | None:
    """None if it needs a whole fit: it moves texts that are there, or the gallery is small."""
    if "reference" not in base.parts or "shadow/report" in base.parts or rules.get("shadow"):
        return None
    stored = json.loads(gallery.part(base, "policy"))
    taken = sorted(stored.pop("classes"))  # in the order of the prototypes
    taken += [name for each in gallery.added(base) for name in sorted(each.classes)]
    contents = Contents(Policy(**stored)).add(rows, **rules)
    names, fresh = contents.policy.live, dict(contents.entries)
    growing, reference = (
        {*names} & {*taken},
        Reference.model_validate_json(gallery.part(base, "reference")),
    )
    twins = {*map(spelling, {*names} - growing)}.intersection(map(spelling, taken))
    if len(names) > reference.room or twins or gallery.holds_any(base, list(fresh)):
        return None
    if growing:
        whole = gallery.contents(base)
        others = [key for key, entry in whole.entries.items() if entry.label not in growing]
        contents = whole.without(others).add(rows, **rules)
    policy, old = contents.policy, [key for key in contents.entries if key not in fresh]
    texts = encode({**gallery.texts(old), **contents.new_texts}, contents.entries, policy.view)
    corrections = Corrections(gallery.part(base, "corrections"))
    cached = gallery.vectors(policy.view.key(base.fingerprint or ""), reference.ids)
    if len(cached) < len(reference.ids) or any(
        corrections.find(text.plain) for text in texts[len(old) :]
    ):
        return None

    prototypes, d = None, dimension(policy.view)
    if len(base.parts["prototypes"]) <= READ_PROTOTYPES:
        blocks = (
            Block.unpack(gallery.part(base, f"{name}/model")) for name in block_names(base.parts)
        )
        first = read_tensors(gallery.part(base, "prototypes"))["prototypes"]
        prototypes = torch.cat([first, *(block.prototypes for block in blocks)])
        prototypes = prototypes[[name not in growing for name in taken]]
    earlier = Earlier(
        reference,
        read_probes(policy, list(cached.values()), d),
        unpack_space(gallery.part(base, "space")),
        prototypes,
        sharpen=prototypes is not None and (policy.kind, policy.head) == ("topic", "whitening"),
    )
    found = extend(earlier, prepare(policy, names, texts, d).data, names, policy.fpir)
    if found is None:
        return None
    block, later = found
    added = Added(classes=policy.classes, examples={k: e.label for k, e in fresh.items()})
    name = f"added/{len(block_names(base.parts))}"
    parts = {
        f"{name}/classes": added.model_dump_json().encode(),
        f"{name}/model": block.pack(),
        "added/report": later.report.model_dump_json().encode(),
        "reference": later.model_dump_json().encode(),
    }
    return Enrollment(contents, parts, reference.report, later.report)
