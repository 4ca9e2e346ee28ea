"""Evaluates a protocol: a gallery that is built from part of a folder, on the rest."""

from collections.abc import Iterator, Sequence

from holue.evaluation.cache import CachedEmbedder
from holue.evaluation.findings import Summary, summarise
from holue.evaluation.protocols import Probe, Split
from holue.evaluation.trying import Refitting
from holue.settings import Settings
from holue_gallery.contents import Contents
from holue_gallery.editing.build import Embedder, EncodedText
from holue_gallery.policy import Policy


def run_protocol(
    split: Split, recipe: Policy, sizes: list[int], settings: Settings, targets: Sequence[float]
) -> Iterator[Summary]:
    """Pooled probes are scored as an author gallery scores an item's `texts`."""
    embedder = CachedEmbedder(settings)
    for probes in map(split.probes, sizes):
        policy, texts = enroll(split, recipe, probes, embedder)
        trials = Refitting(policy, texts, probes, embedder).trials(targets, policy.unknown_share)
        yield from (summarise(trial, probes) for trial in trials)


def enroll(
    split: Split, recipe: Policy, probes: Sequence[Probe], embedder: Embedder
) -> tuple[Policy, list[EncodedText]]:
    """A gallery that is told the test's unknown share, and is stored nowhere."""
    share = min(max(sum(probe.label is None for probe in probes) / len(probes), 0.01), 0.99)
    kind = "author" if any(len(probe.texts) > 1 for probe in probes) else recipe.kind
    contents = Contents(recipe).set(kind=kind, unknown_share=share, review_on="class")
    contents = contents.background(split.background).add(split.examples)
    texts = [contents.new_texts[key] for key in contents.entries]
    packed = embedder.embed(texts, recipe.view)
    return contents.policy, [
        EncodedText(*entry, embedder.plain(text), vectors)
        for entry, text, vectors in zip(contents.entries.items(), texts, packed, strict=True)
    ]
