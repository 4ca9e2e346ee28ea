"""Trains a packaged model: the backbone's difference from the hub's, and the starter's weights.

It is seeded, and goes on from its last checkpoint. docs/training.md has the method.
"""

import argparse
import json
import logging
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from tokenizers import Tokenizer

from holue import starter
from holue.encoder.files import find_backbone
from holue.encoder.packaged import DIFFERENCES, PACKAGED, with_emoji
from holue.encoder.tokenizer import load_tokenizer
from holue.encoder.tokens import WordTokenizer
from holue.encoder.torch_backbone import load_model
from holue.text.posts import read_whole
from holue_gallery.contents import text_id
from holue_gallery.evidence.starter import HARMFUL, Starter
from holue_gallery.probes import Probes
from holue_gallery.tensors import write_tensors
from training import corpus
from training.corpus import Example
from training.difference import pack_difference
from training.emoji_tokens import emoji_tokens
from training.passes import Passes, passes_of
from training.sources import ENGLISH, OTHER_LANGUAGES
from training.teacher import opinions
from training.tuning import Recipe, Student, Targets, tune
from training.wording import ngrams_of, train_words

log = logging.getLogger("train")

RECIPES = {"english": Recipe(), "multilingual": Recipe(epochs=1.0)}
ENGLISH_SHARE = 0.33  # of the public English texts, that the multilingual model learns from
# The last stage: the share of the first's texts that it revises, and the repeats of its own.
REVISED = {"english": 0.2, "multilingual": 0.1}
HARD_REPEATS = {"english": 3, "multilingual": 1}
ADVERSARIAL = {"hatemoji", "gahd"}
EVENING = 0.5  # the part of the gap between the classes' prior log-odds that is closed
MOST_TRIED = 1500  # texts of a set that was left out


class Trainee:
    """A packaged model's base, with tokens for emoji, and the student that tunes it."""

    def __init__(self, name: str, dtype: torch.dtype) -> None:
        files = find_backbone(str(PACKAGED[name].fetch_base()))
        tokenizer = load_tokenizer(files)
        self._base = load_model(files, torch.float32)
        words = self._base.get_input_embeddings().weight.detach()
        self._emoji, rows = emoji_tokens(tokenizer.backend, words)
        if self._emoji:
            described = json.loads(tokenizer.backend.to_str())
            with_emoji(described, words, self._emoji, rows)
            backend = Tokenizer.from_str(json.dumps(described))
            tokenizer = tokenizer._replace(words=WordTokenizer(backend))
        self._tokenizer = tokenizer
        self.student = Student(self._base, rows, len(words), dtype)

    def passes(self, plain: Sequence[str]) -> list[Passes]:
        return [passes_of(ids, self._tokenizer) for ids in self._tokenizer.ids(plain)]

    def learn(self, examples: Sequence[Example], recipe: Recipe, after: str, work: Path) -> str:
        """One stage of training. It gives the name of its checkpoint, for the stage `after` it."""
        plain, labels = plain_texts(examples), [each.label for each in examples]
        epoch = [row for row, each in enumerate(examples) for _ in range(each.repeats)]
        passes = self.passes(plain)
        tokens = sum(len(ids) for row in epoch for ids in passes[row])
        log.info("%s: %d texts, and %d tokens an epoch", recipe, len(plain), tokens)
        name = text_id(repr((after, recipe, plain, labels, epoch)))
        tune(self.student, passes, Targets.of(labels), epoch, recipe, work / f"{name}.pt")
        return name

    def difference(self) -> bytes:
        tuned = self.student.layers.state_dict(prefix="encoder.")
        emoji = self.student.emoji.detach()
        return pack_difference(self._base.state_dict(), tuned, self._emoji, emoji)


def gather(model: str, data: Path, ask: corpus.Ask) -> list[Example]:
    english = corpus.civil_remainders(data, ask)
    for name, source in ENGLISH.items():
        english += corpus.public(data, name, source, ask)
    others = []
    if model == "multilingual":
        english = random.Random(0).sample(english, round(ENGLISH_SHARE * len(english)))
        for name, source in OTHER_LANGUAGES.items():
            others += corpus.public(data, name, source, ask)
    english += corpus.written("english", repeats=2 if model == "english" else 1)
    found = [each._replace(label=each.label.with_swearing(each.text)) for each in english]
    found += (each._replace(label=each.label.without_swearing()) for each in others)
    if model == "multilingual":
        found += corpus.written("other_languages", repeats=3)
    return found


def finishing(examples: Sequence[Example], share: float) -> list[Example]:
    """What the last stage goes over again: the adversarial sets, and a sample of the rest."""
    others = [each for each in examples if each.source not in ADVERSARIAL]
    sample = random.Random(1).sample(others, round(share * len(others)))
    return sample + [each for each in examples if each.source in ADVERSARIAL]


def evened(weights: Starter, targets: Targets) -> Starter:
    """Raises the log-odds of the classes that the data has few of, since they share a threshold.

    How rare a class is here says more about what has been published than about any platform.
    """
    shares = targets.some_of / targets.some_of.sum(1, keepdim=True).clamp(min=1)
    prior = (targets.weight @ (targets.chances + shares) / targets.weight.sum()).logit()
    rise = torch.zeros_like(prior)
    rise[HARMFUL] = EVENING * (prior[HARMFUL].max() - prior[HARMFUL])
    assert weights.network
    out = weights.network.out.clone()
    out[:, -1] += rise
    words = replace(weights.words, bias=weights.words.bias + rise.numpy())
    return Starter(words, replace(weights.network, out=out))


def plain_texts(examples: Sequence[Example]) -> list[str]:
    """As a worker's encoder is given them."""
    chance = random.Random(0)
    texts = (corpus.unmasked(each.text, chance) for each in examples)
    return [plain or "." for plain, _ in read_whole(texts, "none")]


def try_on(examples: Sequence[Example], trainee: Trainee, weights: Starter) -> None:
    """Prints how well each kind of evidence ranks a set that was left out."""
    examples = random.Random(0).sample(examples, min(len(examples), MOST_TRIED))
    plain, targets = plain_texts(examples), Targets.of([each.label for each in examples])
    truth = ((targets.chances >= 0.5) | targets.some_of)[:, HARMFUL].any(1)
    rows = torch.arange(len(plain))
    vectors = trainee.student.read(trainee.passes(plain))
    probes = Probes(vectors, rows, rows < 0, rows, len(rows), ngrams_of(plain))
    assert weights.network
    for kind, odds in {
        "words": weights.words.score(probes)[:, HARMFUL].logsumexp(1),
        "network": weights.network(vectors)[:, HARMFUL].logsumexp(1),
        "both": weights.columns(probes)[:, 0],
    }.items():
        auc, auprc = roc_auc_score(truth, odds), average_precision_score(truth, odds)
        print(f"{examples[0].source:20} {kind:8} AUC {auc:.3f}  AUPRC {auprc:.3f}", flush=True)


def train(args: argparse.Namespace) -> None:
    recipe = RECIPES[args.model]._replace(
        **{k: v for k, v in vars(args).items() if k in Recipe._fields}
    )
    # bf16 is four times as quick where the processor has it, and forty times slower elsewhere.
    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    args.work.mkdir(parents=True, exist_ok=True)
    everything = gather(args.model, args.data, partial(opinions, work=args.work, dtype=dtype))
    examples = [each for each in everything if each.source not in args.without]
    joined = corpus.joined(examples, random.Random(recipe.seed))
    hard = [
        each._replace(label=each.label.with_swearing(each.text))
        for each in corpus.written("finishing", HARD_REPEATS[args.model])
    ]

    torch.manual_seed(recipe.seed)
    trainee = Trainee(args.model, dtype)
    run = trainee.learn(examples + joined, recipe, args.model, args.work)
    last = finishing(examples + joined, REVISED[args.model]) + hard
    trainee.learn(last, recipe._replace(epochs=1.0, rate=recipe.rate / 2), run, args.work)
    targets = Targets.of([each.label for each in examples + hard])
    words = train_words(plain_texts(examples + hard), targets)
    weights = evened(Starter(words, trainee.student.network()), targets)

    for name in args.without:
        try_on([each for each in everything if each.source == name], trainee, weights)
    if not args.without:
        (DIFFERENCES / f"{args.model}.safetensors.gz").write_bytes(trainee.difference())
        starter.weights_path(args.model).write_bytes(write_tensors(weights.tensors()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=PACKAGED)
    parser.add_argument("data", type=Path, help="a folder of the public sets")
    parser.add_argument("work", type=Path, help="a folder for checkpoints")
    parser.add_argument(
        "--without",
        nargs="+",
        default=[],
        choices=ENGLISH | OTHER_LANGUAGES,
        metavar="SET",
        help="leave these sets out and measure the model on them; nothing is packaged",
    )
    for name, value in Recipe._field_defaults.items():
        parser.add_argument(f"--{name}", type=type(value), default=argparse.SUPPRESS)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    train(parser.parse_args())


if __name__ == "__main__":
    main()
