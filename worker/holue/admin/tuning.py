"""Tunes the backbone on galleries' texts, and tries the result on texts that it never saw."""

import random
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from torch import Tensor

from holue import starter
from holue.admin.embedder import TextEmbedder
from holue.encoder.files import write_tuned_on
from holue.encoder.tuning import UNLABELLED, TrainingText, tune
from holue.settings import Settings
from holue_gallery.contents import text_id
from holue_gallery.editing.build import Prepared, TooLittleBackground, fold_models, prepare
from holue_gallery.editing.editor import Editor
from holue_gallery.errors import HolueError
from holue_gallery.fit.config import FitConfig
from holue_gallery.fit.whole import fit
from holue_gallery.model.model import ClassActions
from holue_gallery.storage.gallery import Gallery
from holue_gallery.tensors import evenly
from holue_gallery.words import nearcopy

LEAST_EXAMPLES, LEAST_BACKGROUND = 100, 200  # distinct texts of a gallery
LEAST_OF_A_CLASS = 10  # distinct examples: a smaller class has none to spare
MOST_TEXTS = 20_000  # of a gallery's examples, and of its background
HELD_OUT, MOST_HELD_OUT = 0.2, 0.5  # more is held out until it should hold `ALARMS` false alarms
ALARMS = 10
AROUND = (1, 0.5, 2, 4)  # times the target FPIR: one threshold alone is a noisy judge
GENERAL = 0.15  # packaged texts for each of the platform's, whose vectors are only held in place


class TuningEffect(NamedTuple):
    """Of a gallery's held-out examples, at its target FPIR."""

    gallery: str
    trained_on: int
    held_out: int
    before: float
    after: float
    helped: bool  # by more than the standard error, at this target and those around it


class _Subject:
    """A gallery as it was when tuning began."""

    def __init__(self, gallery: Gallery, embedder: TextEmbedder) -> None:
        self.gallery, self._contents = gallery, gallery.contents(gallery.manifest())
        self.policy = self._contents.policy
        if not self.policy.reads_words or not self.policy.live:
            raise HolueError(
                f"{gallery.name} cannot be tuned on: that takes a topic gallery with a class, "
                "mean pooling and the whitening head"
            )
        self.data, self.texts, _ = self._prepared(embedder)
        data = self.data
        own = data.weight * ~data.packaged
        self.teaches = ~data.packaged & (
            ~data.is_example | (data.own >= LEAST_OF_A_CLASS)[data.label]
        )
        examples = int(own[self.teaches & data.is_example].sum().round())
        self.background = int(own[~data.is_example & data.typical].sum())
        if examples < LEAST_EXAMPLES or self.background < LEAST_BACKGROUND:
            spent = (
                ", less those that tuned this backbone; start from an untuned one with --backbone"
                if embedder.tuned_on
                else ""
            )
            raise HolueError(
                f"tuning needs {LEAST_EXAMPLES} distinct examples of your own, in classes of "
                f"{LEAST_OF_A_CLASS} or more, and {LEAST_BACKGROUND} background texts; "
                f"{gallery.name} has {examples} and {self.background}{spent}"
            )
        self._set_aside = fold_models(data, self.policy, embedder, FitConfig()).set_aside

    def training(self, tuned_on: frozenset[str]) -> dict[str, int]:
        """The label of each text that it teaches, less the background's contamination."""
        data, chosen = self.data, torch.tensor([text_id(t.plain) in tuned_on for t in self.texts])
        usable = chosen & self.teaches & (data.weight > 0) & ~self._set_aside
        sides = (
            evenly((usable & side).nonzero()[:, 0], MOST_TEXTS)
            for side in (data.is_example, ~data.is_example)
        )
        return {
            self.texts[row].plain: int(data.label[row]) + 1
            for side in sides
            for row in side.tolist()
        }

    def caught(self, embedder: TextEmbedder) -> Tensor:
        """For each text and FPIR, whether it is caught out of fold; NaN if it is no trial."""
        data = self._prepared(embedder).data
        try:
            fitted = fit(fold_models(data, self.policy, embedder, FitConfig()), self.policy)
        except TooLittleBackground as error:
            raise HolueError(
                f"{self.gallery.name} has too little background to hold out"
            ) from error
        trials, actions = fitted.held_out, ClassActions.of(self.policy, data.labels)
        shares = (self.policy.fpir * torch.tensor(AROUND)).clamp(max=0.9)
        levels = trials.margin[fitted.models.ordinary].quantile(1 - shares)
        named = ~actions.differ(trials.best + 1, data.label + 1)
        caught = named[:, None] & (trials.margin[:, None] >= levels - levels[0])
        return caught.float().masked_fill((~fitted.tested | data.packaged)[:, None], torch.nan)

    def _prepared(self, embedder: TextEmbedder) -> Prepared:
        texts = Editor(self.gallery, embedder).texts(self._contents, None)
        return prepare(self.policy, self.policy.live, texts, embedder, FitConfig())


def tune_backbone(
    galleries: Sequence[Gallery], folder: Path, settings: Settings, epochs: int, seed: int
) -> list[TuningEffect]:
    """The folder appears whole or not at all, and no gallery changes."""
    with TemporaryDirectory(dir=folder.parent, prefix=".tuning-") as scratch:
        embedder, draft = TextEmbedder(settings), Path(scratch, "backbone")
        subjects = [_Subject(gallery, embedder) for gallery in galleries]
        embedder.tuned_on |= _choose(subjects, seed)
        before = [subject.caught(embedder) for subject in subjects]
        labels = [subject.training(embedder.tuned_on) for subject in subjects]
        own = dict.fromkeys(text for each in labels for text in each)
        general = [embedder.plain(row.text) for row in starter.texts(embedder.files.family)]
        general = random.Random(seed).sample(general, min(round(GENERAL * len(own)), len(general)))
        texts = [
            TrainingText(t, [each.get(t, UNLABELLED) for each in labels]) for t in [*own, *general]
        ]
        tune(embedder.files, texts, draft, embedder.device, epochs, seed)
        write_tuned_on(draft, embedder.tuned_on)
        draft.replace(folder)
    tuned = TextEmbedder(settings.model_copy(update={"backbone": str(folder)}))
    return [
        _compare(subject.gallery.name, len(taught), old, subject.caught(tuned))
        for subject, taught, old in zip(subjects, labels, before, strict=True)
    ]


def _choose(subjects: Sequence[_Subject], seed: int) -> frozenset[str]:
    """The texts that may teach. Near-copies go the same way, whichever gallery holds them.

    They are drawn before any is judged, so the rest stay a fair sample of the traffic.
    """
    wanted = max(ALARMS / subject.policy.fpir / subject.background for subject in subjects)
    share = min(max(wanted, HELD_OUT), MOST_HELD_OUT)
    rows = [
        (t.plain, teaches)
        for s in subjects
        for t, teaches in zip(s.texts, s.teaches.tolist(), strict=True)
    ]
    groups = nearcopy.groups(nearcopy.shingles_of_each(plain for plain, _ in rows)).tolist()
    held = {group for group, (_, teaches) in zip(groups, rows, strict=True) if not teaches}
    # By its text, so that tuning again with the same seed holds the same ones out.
    held |= {
        group for group in {*groups} if random.Random(f"{seed} {rows[group][0]}").random() < share
    }
    return frozenset(
        text_id(row[0]) for row, group in zip(rows, groups, strict=True) if group not in held
    )


def _compare(name: str, trained_on: int, before: Tensor, after: Tensor) -> TuningEffect:
    tried = (before + after)[:, 0].isfinite()
    gains = (after - before)[tried].mean(1)
    old, new = (float(each[tried, 0].mean()) for each in (before, after))
    helped = new > old and bool(gains.mean() > gains.std() / len(gains) ** 0.5)
    return TuningEffect(name, trained_on, len(gains), old, new, helped)
