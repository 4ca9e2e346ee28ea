"""The two kinds of evaluation: a protocol on a folder, and a live gallery on a labelled file."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from holue.batching import batched
from holue.embedder import TextEmbedder
from holue.evaluation.findings import summarise
from holue.evaluation.metrics import Results
from holue.evaluation.protocols import Probe, Split
from holue.evaluation.trying import OURS, Trial, try_gallery
from holue.messages import Item
from holue.scorer import Scorer
from holue.settings import Settings
from holue_gallery.contents import Contents, Row, spelling, text_id
from holue_gallery.editing.build import Embedder, Text
from holue_gallery.editing.editor import Editor
from holue_gallery.errors import HolueError
from holue_gallery.policy import Policy
from holue_gallery.storage.store import Store

Summary = dict[str, Any]


def run_protocol(
    split: Split, recipe: Policy, size: int, embedder: Embedder, targets: Sequence[float]
) -> Iterator[Summary]:
    """Pooled probes are scored as an author gallery scores an item's `texts`."""
    probes = split.probes(size)
    policy, texts = enroll(split, recipe, probes, embedder)
    for trial in try_gallery(policy, texts, probes, embedder, targets):
        yield summarise(trial, probes)


def enroll(
    split: Split, recipe: Policy, probes: Sequence[Probe], embedder: Embedder
) -> tuple[Policy, list[Text]]:
    """A gallery that is told the test's unknown share, and is stored nowhere."""
    share = min(max(sum(probe.label is None for probe in probes) / len(probes), 0.01), 0.99)
    kind = "author" if any(len(probe.texts) > 1 for probe in probes) else recipe.kind
    contents = Contents(recipe).set(kind=kind, unknown_share=share, review_on="class")
    contents = contents.background(split.background).add(split.examples)
    texts = [contents.new_texts[key] for key in contents.entries]
    packed = embedder.embed(texts, recipe.view)
    return contents.policy, [
        Text(*entry, embedder.plain(text), vectors)
        for entry, text, vectors in zip(contents.entries.items(), texts, packed, strict=True)
    ]


def run_gallery(
    name: str, rows: Sequence[Row], settings: Settings, store: Store, targets: Sequence[float]
) -> tuple[list[str], Iterator[Summary]]:
    """Notes on the file; then the gallery as it is served, and as it would be at each FPIR."""
    gallery, scorer = (
        store.open(name),
        Scorer(settings.model_copy(update={"galleries": [name]}), store),
    )
    (snapshot,) = scorer.watcher.refresh()
    contents = gallery.contents(gallery.manifest(snapshot.version))
    policy, spelled = contents.policy, {spelling(label): label for label in contents.policy.live}
    unseen = [row for row in rows if text_id(row.text) not in contents.entries]
    probes = [Probe([text], spelled.get(spelling(label or ""))) for text, label in unseen]
    if not any(probe.label for probe in probes):
        raise HolueError(
            f"no text that is new to {name} is labelled with one of its classes "
            f"({', '.join(policy.live[:10])})"
        )
    notes = []
    if seen := len(rows) - len(unseen):
        notes.append(f"{seen} texts are in the gallery, and were left out.")
    if other := sorted({r.label for r in unseen if r.label and spelling(r.label) not in spelled}):
        notes.append(f"These labels are no class, so count as unknown: {', '.join(other[:20])}.")
    share = sum(probe.label is None for probe in probes) / len(probes)
    if abs(share - policy.unknown_share) > 0.05:
        notes.append(
            f"{share:.0%} of these texts are unknown, and the gallery expects "
            f"{policy.unknown_share:.0%}: its p_error is calibrated for that. The refitted "
            "galleries are told the file's share."
        )

    def summaries() -> Iterator[Summary]:
        yield summarise(_as_served(probes, policy, scorer), probes) | {"threshold": "as served"}
        embedder = TextEmbedder(settings)
        texts = Editor(gallery, embedder).texts(contents, None)
        told = policy.model_copy(update={"unknown_share": min(max(share, 0.01), 0.99)})
        for trial in try_gallery(told, texts, probes, embedder, targets):
            yield summarise(trial, probes)

    return notes, summaries()


def _as_served(probes: Sequence[Probe], policy: Policy, scorer: Scorer) -> Trial:
    """Through the worker's own path, so corrections count."""
    items = (Item("", "", datetime.now(UTC), probe.texts) for probe in probes)
    batches = batched(items, lambda item: item.texts, 256, scorer.batch_characters)
    matches = [decision.matches[0] for batch in batches for decision in scorer.decide(batch)]
    given, p_error = [m.label for m in matches], np.array([m.p_error for m in matches])
    meaning = policy.action if policy.review_on == "action" else lambda label: label
    results = Results(
        np.array([probe.label is not None for probe in probes]),
        np.array([label is not None for label in given]),
        np.array([meaning(p.label) != meaning(g) for p, g in zip(probes, given, strict=True)]),
    )
    doubts = {
        "AccScr": np.array([-abs(match.score - match.threshold) for match in matches]),
        "SCF": np.array([-match.kappa for match in matches]),
        OURS: p_error,
    }
    return Trial(policy.fpir, "beforehand", results, doubts, {OURS: p_error}, given)
