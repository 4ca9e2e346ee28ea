"""From a gallery's texts and their vectors to the parts of a snapshot."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor

from holue_gallery.contents import Contents, Entry, text_id
from holue_gallery.corrections import Corrections
from holue_gallery.editing.languages import taught_languages
from holue_gallery.errors import HolueError
from holue_gallery.evidence.starter import Starter
from holue_gallery.fit.config import FitConfig
from holue_gallery.fit.data import Data, Labelled, UnsampledClasses, arrange
from holue_gallery.fit.estimates import estimate, suspects
from holue_gallery.fit.extending import take_sample
from holue_gallery.fit.fold_models import FoldModels, fit_fold_models
from holue_gallery.fit.whole import fit
from holue_gallery.policy import PROFANITY, Policy, View
from holue_gallery.probes import Probes
from holue_gallery.report import MIN_BACKGROUND, Suspect
from holue_gallery.storage.parts import pack_model
from holue_gallery.tensors import Parts
from holue_gallery.words import nearcopy
from holue_gallery.words.ngrams import Ngrams

AT_ONCE = 2048  # texts unpacked
MAIN = "-main"  # ends the name of the cache of main parts' vectors


class Embedder(Protocol):
    fingerprint: str
    int8_fingerprint: str  # of the galleries that an earlier release fitted with it in int8
    backbone: str
    device: str
    tuned_on: frozenset[str]  # the ids of the plain texts that the backbone has learned from

    def dimension(self, view: View) -> int: ...

    def plain(self, text: str) -> str:
        """The text as the encoder reads it."""

    def plain_texts(self, texts: Iterable[str]) -> list[str]:
        """The same for many, and sooner."""

    def main_parts(self, texts: Iterable[str], with_links: bool) -> list[str | None]:
        """Of each text, the part that workers score at the usual thresholds, unless that is all."""

    def foreign_language(self, plain: str) -> str | None:
        """The code of the text's language, if that is not English."""

    def targets(self, text: str) -> str:
        """Where its markup links to."""

    def cache(self, view: View) -> str:
        """What its vectors are kept under: the fingerprint, a dash, and what else shapes them."""

    def embed(self, texts: Sequence[str], view: View) -> Iterator[bytes]:
        """For each text, its probes as `Probes.pack` gives them."""

    def ngrams(self, plain: Sequence[str]) -> Ngrams:
        """A row for each probe of each of these texts, as the default view has them."""

    def fill_starter(self, contents: Contents) -> Contents:
        """With the starter's classes, and its packaged texts for this backbone."""

    def starter(self) -> Starter | None:
        """The packaged model that suits this backbone."""

    def default_background(self) -> Sequence[str]:
        """Ordinary texts, for a gallery with too little background of its own."""


class MainPart(NamedTuple):
    plain: str
    vectors: bytes


class EncodedText(NamedTuple):
    id: str
    entry: Entry
    plain: str
    vectors: bytes
    targets: str = ""  # of a corrected text's links
    main: MainPart | None = None  # of a background text that has a quote or links too


class Prepared(NamedTuple):
    data: Data
    texts: list[EncodedText]  # its rows
    copies: np.ndarray  # their groups of near-copies


class TooLittleBackground(HolueError):
    """An editor builds again, with the default background."""


def build_parts(
    policy: Policy, texts: Sequence[EncodedText], embedder: Embedder, config: FitConfig
) -> Parts:
    """Shadow classes get a model of their own, so that they change nothing in the live one."""

    def build(labels: list[str]) -> Parts:
        data, rows, copies = prepare(policy, labels, texts, embedder, config)
        fitted = fit(fold_models(data, policy, embedder, config), policy)
        report, ids = estimate(fitted, policy), [text.id for text in rows]
        entries, plain = [text.entry for text in rows], [text.plain for text in rows]
        swearing = {text.id for text in rows if _is_allowed_swearing(text.entry, policy)}
        misplaced = [each for each in suspects(fitted, ids) if each.id not in swearing]
        parts = pack_model(fitted.model)
        if sample := take_sample(fitted, report, ids):
            parts["reference"] = sample.model_dump_json().encode()
        return parts | {
            "corrections": Corrections.pack(entries, plain, [t.targets for t in rows], copies),
            "report": report.model_dump_json().encode(),
            "audit": TypeAdapter(list[Suspect]).dump_json(misplaced),
        }

    parts = build(policy.live) if policy.live else {}
    if policy.live != policy.fitted:
        parts |= {f"shadow/{name}": part for name, part in build(policy.fitted).items()}
    if parts:
        parts["languages"] = json.dumps(languages_of(policy, texts, embedder)).encode()
    return parts


def languages_of(
    policy: Policy, texts: Sequence[EncodedText], embedder: Embedder
) -> dict[str, list[str]]:
    """The foreign languages of each class. An author is recognised in any, so has none."""
    entries = [(text.entry, text.plain) for text in texts if policy.kind == "topic"]
    return taught_languages(entries, embedder.foreign_language)


def fold_models(data: Data, policy: Policy, embedder: Embedder, config: FitConfig) -> FoldModels:
    """Packaged texts set the thresholds only while the platform has too little background."""
    background = data.typical & ~data.is_example & (data.weight > 0)
    if (background & ~data.enrolled & ~data.packaged).sum() >= MIN_BACKGROUND:
        data = replace(data, typical=data.typical & ~(data.packaged & ~data.is_example))
    elif (background & data.packaged).sum() < MIN_BACKGROUND:
        raise TooLittleBackground(
            f"this needs a background of {MIN_BACKGROUND} distinct texts or more"
        )
    starter = embedder.starter() if policy.reads_words else None
    return fit_fold_models(data, policy, config, starter, embedder.device)


def prepare(
    policy: Policy,
    labels: list[str],
    texts: Sequence[EncodedText],
    embedder: Embedder,
    config: FitConfig,
) -> Prepared:
    """Examples of other classes than `labels` are left out."""
    d = embedder.dimension(policy.view)
    tried = {None, *labels[:: -(-len(labels) // config.data.sampled_classes)]}
    tried |= {text.entry.label for text in texts if text.entry.corrected} & {*labels}
    if policy.allows_swearing:
        tried.add(PROFANITY)
    rows = [text for text in texts if text.entry.label in tried and not text.entry.training]
    copies = nearcopy.groups(nearcopy.shingles_of_each(text.plain for text in rows))
    probes = read_probes(policy, [text.vectors for text in rows], d)
    untried = {label: number for number, label in enumerate(labels) if label not in tried}
    if policy.reads_words and not untried:
        probes = replace(probes, ngrams=embedder.ngrams([text.plain for text in rows]))
    if policy.reads_vocabulary and not untried:
        probes = probes.with_words([text.plain for text in rows])
    tuned = [bool(embedder.tuned_on) and text_id(text.plain) in embedder.tuned_on for text in rows]
    entries = [_as_fitted(text.entry, policy) for text in rows]
    data = arrange(probes, entries, labels, copies, config.data, tuned, policy.kind == "author")
    if any(text.main for text in rows):  # it learns from whole texts, and is tried as it will serve
        mains = [text.main or text for text in rows]
        ngrams = probes.ngrams and embedder.ngrams([each.plain for each in mains])
        served = read_probes(policy, [each.vectors for each in mains], d)
        data = replace(data, probes=replace(served, ngrams=ngrams))
    training = [text for text in texts if text.entry.training]
    return Prepared(
        replace(
            data,
            training=_labelled(policy, training, d) if training else None,
            unsampled=_unsampled(policy, untried, texts, d) if untried else None,
        ),
        rows,
        copies,
    )


def _is_allowed_swearing(entry: Entry, policy: Policy) -> bool:
    return entry.label == PROFANITY and policy.allows_swearing


def _as_fitted(entry: Entry, policy: Policy) -> Entry:
    """Swearing that is allowed is harmless. An admin's examples of it are no sample of traffic."""
    if _is_allowed_swearing(entry, policy):
        return entry._replace(label=None, typical=entry.packaged)
    return entry


def read_probes(policy: Policy, packed: Sequence[bytes], d: int) -> Probes:
    probes = Probes.unpack(packed, d)
    return probes.pooled() if policy.kind == "author" else probes


def _whole(policy: Policy, texts: Sequence[EncodedText], d: int) -> Tensor:
    return read_probes(policy, [text.vectors for text in texts], d).pooled().vectors


def _labelled(policy: Policy, texts: Sequence[EncodedText], d: int) -> Labelled:
    labels = np.unique([text.entry.source or "" for text in texts], return_inverse=True)[1]
    return Labelled(_whole(policy, texts, d), torch.from_numpy(labels))


def _unsampled(
    policy: Policy, numbers: dict[str, int], texts: Sequence[EncodedText], d: int
) -> UnsampledClasses:
    places = {label: place for place, label in enumerate(numbers)}
    examples = [text for text in texts if text.entry.label in places]
    owner = torch.tensor([places[text.entry.label or ""] for text in examples])
    sums = torch.zeros(len(places), d)
    for start in range(0, len(examples), AT_ONCE):
        some = slice(start, start + AT_ONCE)
        sums.index_add_(0, owner[some], _whole(policy, examples[some], d))
    counts = owner.bincount()
    return UnsampledClasses(torch.tensor([*numbers.values()]), sums.div_(counts[:, None]), counts)
