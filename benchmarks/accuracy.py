"""Accuracy figures that `holue evaluate` does not give: growth, few shots, ablations, peers."""

import argparse
import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
import torch
from sklearn.linear_model import LogisticRegressionCV

from holue.evaluation import metrics, protocols
from holue.evaluation.cache import CachedEmbedder
from holue.evaluation.protocols import Probe, Split
from holue.evaluation.runs import enroll
from holue.evaluation.trying import TestSet
from holue.redis import connect
from holue.settings import Settings
from holue_gallery.contents import Row
from holue_gallery.editing.build import fold_models, prepare
from holue_gallery.editing.editor import Editor
from holue_gallery.fit.config import FitConfig
from holue_gallery.fit.fusing import fit_fuser
from holue_gallery.fit.whole import fit
from holue_gallery.policy import Policy, View
from holue_gallery.probes import Probes
from holue_gallery.storage.snapshot import load_snapshot
from holue_gallery.storage.store import Store
from posts import by_label, read
from rig import print_means

Figures = dict[str, float]
SEEDS = range(3)
FPIR = 0.1
MULTILINGUAL = "multilingual"
# For each set: its unknown label, or how many of its labels to leave out.
FEW_SHOT = {"clinc150": "oos", "banking77": 19, "dbpedia": 7}
CONFIG = FitConfig()
FEATURES = CONFIG.fuser.inputs
WITHOUT = {
    "all inputs": [],
    "without κ": ["log_kappa"],
    "without KL1": ["kl1"],
    "without KL2": ["kl2"],
    "without all three": ["log_kappa", "kl1", "kl2"],
    "without the nearest texts": [name for name in FEATURES if "near" in name or "crowd" in name],
    "margin and gap alone": FEATURES[2:],
    **{
        f"margin, gap and {name}": [each for each in FEATURES[2:] if each != feature]
        for name, feature in [("κ", "log_kappa"), ("KL1", "kl1"), ("KL2", "kl2")]
    },
}


class Run:
    def __init__(self, data: Path, seed: int, store: Store, embedder: CachedEmbedder) -> None:
        self.data, self.rng, self.store, self.embedder = data, random.Random(seed), store, embedder

    def shuffled(self, groups: dict[str, list[str]]) -> dict[str, list[str]]:
        names = self.rng.sample(sorted(groups), len(groups))
        return {name: self.rng.sample(groups[name], len(groups[name])) for name in names}

    def probes(self, texts: Sequence[str], embedder: CachedEmbedder | None = None) -> Probes:
        embedder = embedder or self.embedder
        probes = Probes.unpack(list(embedder.embed(texts, View())), embedder.dimension(View()))
        return replace(probes, ngrams=embedder.ngrams([*map(embedder.plain, texts)]))

    def editor(self, embedder: CachedEmbedder | None = None, fpir: float = FPIR) -> Editor:
        """Of a new gallery, in place of the last."""
        for name in self.store.names():
            self.store.open(name).delete()
        self.gallery = self.store.create("trial", Policy(fpir=fpir, unknown_share=0.5))
        return Editor(self.gallery, embedder or self.embedder)

    def label(
        self, texts: Sequence[str], embedder: CachedEmbedder | None = None
    ) -> list[tuple[str, bool]]:
        """Each text's best class, and whether it is accepted."""
        labels, model, actions = load_snapshot(
            self.gallery, (embedder or self.embedder).fingerprint
        ).live
        seen, found = model.decide(self.probes(texts, embedder), actions)
        pairs = zip(seen.scores.classes[:, 0].tolist(), found.outcome.tolist(), strict=True)
        return [(labels[best], outcome > 0) for best, outcome in pairs]

    def few_shot(self, source: str) -> Split:
        """20 examples a class, a background of up to 1,000, and a test that is a third unknown."""
        groups, unknown = self.shuffled(by_label(self.data / source)), FEW_SHOT[source]
        left_out = [unknown] if isinstance(unknown, str) else list(groups)[:unknown]
        split, known, strangers = Split([], [], []), [], []
        for label, texts in groups.items():
            cut = min(len(texts) // 2, 1000 // len(left_out) if label in left_out else 20)
            first, rest = (
                [Row(text, label) for text in part] for part in (texts[:cut], texts[cut:])
            )
            if label in left_out:
                split.background.extend(Row(row.text) for row in first)
            else:
                split.examples.extend(first)
            (strangers if label in left_out else known).extend(rest)
        count = min(len(strangers), 1000)
        split.test.extend(self.rng.sample(strangers, count) + self.rng.sample(known, 2 * count))
        self.rng.shuffle(split.test)
        return split


def growth(run: Run) -> Figures:
    """FPIR as CLINC150's classes are enrolled, 20 examples each; the target is 0.1."""
    groups = run.shuffled(by_label(run.data / "clinc150"))
    unknown, editor, figures = groups.pop("oos"), run.editor(), {}
    editor.edit(lambda old: old.background(map(Row, unknown[:600])), "background")
    names, enrolled = list(groups), 0
    for size in 10, 20, 40, 70, 100, 125, 150:
        rows = [Row(text, name) for name in names[enrolled:size] for text in groups[name][:20]]
        editor.add(rows, {}, "add", force=True)
        enrolled = size
        figures[f"{size} classes"] = fmean(accepted for _, accepted in run.label(unknown[600:]))
    return figures


def related(run: Run) -> Figures:
    """FPIR over its target, as classes are added to a background of other intents."""
    figures = {}
    # With 4,000 texts, the classes after the 30th join by quick fits, while those have room.
    backgrounds = {"clinc150": 4000, "banking77": 2000}
    for (source, count), fpir in itertools.product(backgrounds.items(), [0.01, 0.05]):
        groups = run.shuffled(by_label(run.data / source))
        groups.pop("oos", None)
        names, editor = list(groups), run.editor(fpir=fpir)
        others = [text for name in names[50:] for text in groups[name]]
        run.rng.shuffle(others)
        background = [*map(Row, others[:count])]
        editor.edit(lambda old, rows=background: old.background(rows), "background")
        for enrolled, size in itertools.pairwise([0, 10, 15, 20, 25, 30, *range(32, 51, 2)]):
            rows = [Row(text, name) for name in names[enrolled:size] for text in groups[name][:20]]
            editor.add(rows, {}, "add", force=True)
            if size <= 30:
                editor.complete()
            if size in (20, 50):
                alarms = fmean(accepted for _, accepted in run.label(others[count:]))
                figures[f"{source}, {fpir}, {size} classes"] = alarms / fpir
    return figures


def ten_shot(run: Run) -> Figures:
    """Top-1 on BANKING77's official test: all classes, ten examples each, no background."""
    train, test = (read(run.data / f"banking77/{name}.jsonl.gz") for name in ("train", "test"))
    groups = run.shuffled(protocols.by_label([Row(row["text"], row["label"]) for row in train]))
    rows = [Row(text, name) for name, texts in groups.items() for text in texts[:10]]
    run.editor().add(rows, {}, "add")
    found = run.label([row["text"] for row in test])
    return {
        "top-1": fmean(best == row["label"] for (best, _), row in zip(found, test, strict=True))
    }


def _fitted(run: Run) -> Iterator[tuple]:
    for source in FEW_SHOT:
        split = run.few_shot(source)
        enrolled = {row.label for row in split.examples}
        probes = [Probe([text], label if label in enrolled else None) for text, label in split.test]
        policy, texts = enroll(split, Policy(fpir=FPIR), probes, run.embedder)
        data = prepare(policy, policy.live, texts, run.embedder, CONFIG).data
        fitted = fit(fold_models(data, policy, run.embedder, CONFIG), policy)
        yield source, policy, data, fitted, TestSet(probes, policy, run.embedder)


def ablation(run: Run) -> Figures:
    """PRR when the fuser is trained without some of its inputs. The decisions are the same."""
    figures = {}
    for source, policy, data, fitted, test in _fitted(run):
        seen = [fitted.model.matcher.match(probes) for probes, _ in test.pieces]
        weight = data.weight * (fitted.tested | fitted.models.ordinary)
        trials = fitted.held_out.labelled(data.label, weight), fitted.strangers.unknown(data.weight)
        for name, dropped in WITHOUT.items():
            config = CONFIG.fuser.model_copy(
                update={"inputs": [x for x in FEATURES if x not in dropped]}
            )
            model = replace(
                fitted.model,
                fuser=fit_fuser(*trials, data.classes, policy.unknown_share, config),
            )
            found = [model.judge(s.scores, s.features, s.tokens, test.actions) for s in seen]
            outcome, p_error = (
                torch.cat([getattr(f, x) for f in found]) for x in ("outcome", "p_error")
            )
            table = metrics.figures(test.results(outcome), {"": p_error.numpy()}, {})
            figures[f"{source}: {name}"] = table["prr", ""]
    return figures


def peers(run: Run) -> Figures:
    """Other methods on the same vectors. Every threshold is set on the test, for an FPIR of 0.1."""
    figures = {}
    for source, _, data, fitted, test in _fitted(run):
        vectors = torch.cat([probes.pooled().vectors for probes, _ in test.pieces])

        def level(scores: torch.Tensor, unknown: torch.Tensor = test.truth == 0) -> float:
            return float(scores[unknown].quantile(1 - FPIR))

        matcher = fitted.model.matcher
        thresholds = matcher.thresholds + level(test.decide(fitted.model)["margin"])
        ours = test.decide(replace(fitted.model, matcher=replace(matcher, thresholds=thresholds)))

        # The background is one more class, and the penalty is chosen by cross-validation.
        regression = LogisticRegressionCV(
            Cs=[10, 100, 1000], cv=3, class_weight="balanced", max_iter=200
        )
        regression.fit(data.vectors.numpy(), data.label.numpy() + 1)
        chances = torch.from_numpy(regression.predict_proba(vectors.numpy()))
        top, best = chances[:, 1:].max(1)
        accepted = top >= level(top)
        unsure = torch.where(accepted, 1 - top, 1 - chances[:, 0])

        cosines, nearest = (vectors @ data.vectors[data.is_example].T).max(1)
        margin = cosines - level(cosines)
        routed = (data.label[data.is_example][nearest] + 1) * (margin >= 0)
        for name, outcome, doubt, claims in [
            ("holue", ours["outcome"], ours["p_error"], True),
            ("logistic regression", (best + 1) * accepted, unsure, True),
            ("nearest example", routed, -margin.abs(), False),
        ]:
            doubts = {"": doubt.numpy()}
            table = metrics.figures(test.results(outcome), doubts, doubts if claims else {})
            keys = {"F1": ("f1",), "PRR": ("prr", ""), "ECE": ("ece", "")}
            figures |= {f"{source}: {name}: {k}": table.get(v, np.nan) for k, v in keys.items()}
    return figures


def languages(run: Run) -> Figures:
    """SIB-200: four topics with 20 English examples each, and three as an English background."""
    train, test = (read(run.data / f"sib200/{name}.jsonl.gz") for name in ("train", "test"))
    english = [Row(row["text"], row["label"]) for row in train if row["lang"] == "eng_Latn"]
    groups, figures = run.shuffled(protocols.by_label(english)), {}
    enrolled, others = list(groups)[:4], list(groups)[4:]
    examples = [Row(text, name) for name in enrolled for text in groups[name][:20]]
    background = [Row(text) for name in others for text in groups[name]]
    several = CachedEmbedder(Settings(backbone=MULTILINGUAL))
    for name, embedder in ("default", run.embedder), ("multilingual", several):
        run.editor(embedder).edit(lambda old: old.background(background).add(examples), "all")
        found = run.label([row["text"] for row in test], embedder)
        for language in dict.fromkeys(row["lang"] for row in test):
            pairs = [
                (r["label"], *f) for r, f in zip(test, found, strict=True) if r["lang"] == language
            ]
            known = [best == truth and taken for truth, best, taken in pairs if truth in enrolled]
            figures[f"{name}: {language}: recall"] = fmean(known)
            figures[f"{name}: {language}: FPIR"] = fmean(
                t for truth, _, t in pairs if truth in others
            )
    return figures


CASES = {case.__name__: case for case in (growth, related, ten_shot, ablation, peers, languages)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    args = parser.parse_args()
    with TemporaryDirectory() as home, connect(None, Path(home)) as redis:
        embedder = CachedEmbedder(Settings())
        for name in args.cases or CASES:
            print(f"{name}: {CASES[name].__doc__}")
            print_means(
                [CASES[name](Run(args.data, seed, Store(redis), embedder)) for seed in SEEDS]
            )


if __name__ == "__main__":
    main()
