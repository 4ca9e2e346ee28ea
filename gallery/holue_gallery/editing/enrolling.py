"""Adds examples to a large gallery as an increment: it reads little, and fits their classes."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from holue_gallery.calibration.config import FitConfig
from holue_gallery.calibration.extending import Earlier, extend
from holue_gallery.calibration.sample import CalibrationSample
from holue_gallery.contents import Contents, Entry, Row, loose_spelling
from holue_gallery.corrections import Corrections
from holue_gallery.editing.build import Embedder, EncodedText, languages_of, prepare, read_probes
from holue_gallery.model.increments import Increment
from holue_gallery.policy import PROFANITY, Policy, View
from holue_gallery.report import Report
from holue_gallery.space.prototypes import unpack_space
from holue_gallery.storage.manifest import Added, Manifest, increment_names
from holue_gallery.storage.store import Gallery
from holue_gallery.tensors import read_tensors

READ_PROTOTYPES = 8  # chunks: from more, new classes are not compared with the old

Encode = Callable[[Mapping[str, str], Mapping[str, Entry], View], list[EncodedText]]


class Enrollment(NamedTuple):
    contents: Contents  # of these classes alone
    parts: dict[str, bytes]
    before: Report
    after: Report


def enroll(
    gallery: Gallery,
    base: Manifest,
    rows: Sequence[Row],
    of_classes: Mapping[str, Any],
    encode: Encode,
    embedder: Embedder,
) -> Enrollment | None:
    """None if it needs a whole fit: it moves texts that are there, or the gallery is small."""
    if "reference" not in base.parts or "shadow/report" in base.parts or of_classes.get("shadow"):
        return None
    stored = json.loads(gallery.part(base, "policy"))
    taken = sorted(stored.pop("classes"))  # in the order of the prototypes
    if stored["starter"]:  # whether `profanity` has a prototype depends on its settings
        if any(loose_spelling(row.label or "") == PROFANITY for row in rows):
            return None
        taken = Policy.model_validate_json(gallery.part(base, "policy")).live
    taken += [name for each in gallery.added(base) for name in sorted(each.classes)]
    contents = Contents(Policy(**stored)).add(rows, **of_classes)
    names, fresh = contents.policy.live, dict(contents.entries)
    growing = {*names} & {*taken}
    sample = CalibrationSample.model_validate_json(gallery.part(base, "reference"))
    twins = {*map(loose_spelling, {*names} - growing)}.intersection(map(loose_spelling, taken))
    if len(names) > sample.room or twins or gallery.holds_any(base, list(fresh)):
        return None
    if growing.intersection(sample.stacked):
        return None
    if growing:
        whole = gallery.contents(base)
        others = [key for key, entry in whole.entries.items() if entry.label not in growing]
        contents = whole.without(others).add(rows, **of_classes)
    policy, old = contents.policy, [key for key in contents.entries if key not in fresh]
    texts = encode({**gallery.texts(old), **contents.new_texts}, contents.entries, policy.view)
    corrections = Corrections(gallery.part(base, "corrections"))
    cached = gallery.vectors(embedder.cache(policy.view), sample.ids)
    if len(cached) < len(sample.ids) or any(
        corrections.find(text.plain) for text in texts[len(old) :]
    ):
        return None

    prototypes, d = None, embedder.dimension(policy.view)
    if len(base.parts["prototypes"]) <= READ_PROTOTYPES:
        increments = (
            Increment.unpack(gallery.part(base, f"{name}/model"))
            for name in increment_names(base.parts)
        )
        first = read_tensors(gallery.part(base, "prototypes"))["prototypes"]
        prototypes = torch.cat([first, *(each.prototypes for each in increments)])
        prototypes = prototypes[[name not in growing for name in taken]]
    earlier = Earlier(
        sample,
        read_probes(policy, list(cached.values()), d),
        unpack_space(gallery.part(base, "space")),
        prototypes,
        sharpen=prototypes is not None and (policy.kind, policy.head) == ("topic", "whitening"),
        config=FitConfig(),
    )
    new = prepare(policy, names, texts, embedder, earlier.config).data
    found = extend(earlier, new, policy)
    if found is None:
        return None
    increment, later = found
    added = Added(
        classes=policy.classes,
        examples={key: entry.label for key, entry in fresh.items()},
        languages=languages_of(policy, texts, embedder),
    )
    name = f"added/{len(increment_names(base.parts))}"
    parts = {
        f"{name}/classes": added.model_dump_json().encode(),
        f"{name}/model": increment.pack(),
        "added/report": later.report.model_dump_json().encode(),
        "reference": later.model_dump_json().encode(),
    }
    return Enrollment(contents, parts, sample.report, later.report)
