"""Evaluates a live gallery on a labelled file."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from statistics import fmean
from typing import Any

import numpy as np

from holue.admin.embedder import TextEmbedder
from holue.admin.migrating import migrate
from holue.evaluation import identities
from holue.evaluation.findings import Summary, summarise
from holue.evaluation.impact import Impact, Treatment, average_precision
from holue.evaluation.metrics import Results
from holue.evaluation.protocols import Probe
from holue.evaluation.trying import OURS, Refitting, Run
from holue.messages import Decision, Item
from holue.pipeline.scorer import Scorer
from holue.settings import Settings
from holue_gallery.contents import Row, loose_spelling, text_id
from holue_gallery.editing.build import TooLittleBackground
from holue_gallery.editing.editor import Editor
from holue_gallery.errors import HolueError
from holue_gallery.storage.store import Store


class ServedGallery:
    """Texts go through the worker's own path, so corrections count, though rules do not."""

    def __init__(self, name: str, rows: Sequence[Row], settings: Settings, store: Store) -> None:
        gallery = store.open(name)
        self._scorer = Scorer(settings.model_copy(update={"galleries": [name]}), store)
        embedder = TextEmbedder(settings, self._scorer.encoder)
        migrate(store, embedder, [name])
        (snapshot,) = self._scorer.watcher.refresh()
        self._snapshot = snapshot
        if not snapshot.live:
            raise HolueError(f"the gallery {name} has no class that acts")
        contents = gallery.contents(gallery.manifest(snapshot.version))
        self._policy = policy = contents.policy
        unseen = [
            row
            for row in rows
            if text_id(row.text) not in contents.entries
            and text_id(embedder.plain(row.text)) not in embedder.tuned_on
        ]
        names = {loose_spelling(label): label for label in policy.live}
        names |= {label: label for label in policy.live}
        given = {label for _, label in unseen if label}
        named = {label: names.get(label) or names.get(loose_spelling(label)) for label in given}
        self._probes = [Probe([text], named.get(label or "")) for text, label in unseen]
        if not any(named.values()):
            raise HolueError(
                f"no text that is new to {name} is labelled with one of its classes "
                f"({', '.join(policy.live[:10])}). If the file says only what was removed, label "
                "those texts with any one class, and read the overall figures"
            )
        self.notes = []
        if seen := len(rows) - len(unseen):
            tuned = " or tuned its backbone" if embedder.tuned_on else ""
            self.notes.append(f"Texts that are in the gallery{tuned} were left out: {seen:,}.")
        if other := sorted(label for label, found in named.items() if not found):
            self.notes.append(
                f"These labels are no acting class, so count as unknown: {', '.join(other[:20])}."
            )
        self._unknown = fmean(probe.label is None for probe in self._probes)
        if abs(self._unknown - snapshot.unknown_share) > 0.05:
            self.notes.append(
                f"{self._unknown:.0%} of these texts are unknown, and the gallery expects "
                f"{snapshot.unknown_share:.0%}: its p_error is calibrated for that. If the file "
                "is a fair sample of your traffic, give the gallery that --unknown-share."
            )
        self._decisions = self._decide([row.text for row in unseen])
        self._refitting: Refitting | None = None
        try:
            texts = Editor(gallery, embedder).texts(contents, None)
            in_use = policy.model_copy(update={"share_setting": snapshot.unknown_share})
            self._refitting = Refitting(in_use, texts, self._probes, embedder)
        except TooLittleBackground as error:
            self.notes.append(f"No other target was tried: {error}.")

    def impact(self, prevalence: float | None, targets: Sequence[float]) -> dict[str, Any]:
        policy, labels = self._policy, self._policy.live
        numbers = {label: number for number, label in enumerate([None, *labels])}
        truth = np.array([numbers[probe.label] for probe in self._probes])
        prevalence = prevalence or round(1 - self._snapshot.unknown_share, 9)
        impact, served = Impact(truth, prevalence), Treatment.of(self._decisions, labels)
        margins = np.array([(m := each.matches[0]).score - m.threshold for each in self._decisions])
        refitting = self._refitting
        return {
            "texts": len(truth),
            "in_a_class": int((truth > 0).sum()),
            "prevalence": prevalence,
            "target_fpir": policy.fpir,
            **impact.overall(served),
            "auprc": average_precision(margins, truth > 0),
            "classes": impact.by_class(served, labels),
            "targets": [
                {"target_fpir": target, **impact.overall(refitting.handling(target))}
                for target in targets
                if refitting
            ],
            "identities": self._identities() if policy.kind == "topic" else [],
        }

    def runs(self, targets: Sequence[float]) -> Iterator[Summary]:
        """The paper's figures: as served, then refitted for each FPIR and the file's mix."""
        yield summarise(self._as_served(), self._probes) | {"threshold": "as served"}
        if self._refitting:
            for trial in self._refitting.trials(targets, min(max(self._unknown, 0.01), 0.99)):
                yield summarise(trial, self._probes)

    def _decide(self, texts: Sequence[str]) -> list[Decision]:
        items = (Item("", "", datetime.now(UTC), [text]) for text in texts)
        return self._scorer.decide(items, [self._snapshot])

    def _identities(self) -> list[dict[str, Any]]:
        """The most flagged first."""

        def tried(term: str) -> dict[str, Any]:
            found = self._decide(identities.statements(term))
            return {
                "term": term,
                "texts": len(found),
                "flagged": fmean(each.action != "allow" for each in found),
                "reviewed": fmean(each.status == "pending" for each in found),
            }

        return sorted(map(tried, identities.TERMS), key=lambda each: -each["flagged"])

    def _as_served(self) -> Run:
        policy, probes = self._policy, self._probes
        matches = [decision.matches[0] for decision in self._decisions]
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
        return Run(policy.fpir, "beforehand", results, doubts, {OURS: p_error}, given)
