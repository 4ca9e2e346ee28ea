"""Trains the starter gallery's weights, on public data and the packaged model-written texts.

It takes about ten minutes on two cores, nearly all of it encoding, and is seeded.
"""

import argparse
import random
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue import starter
from holue.cli.inputs import read_inputs
from holue.encoder import DEFAULT_BACKBONE
from holue.evaluation.cache import CachedEmbedder
from holue.settings import Settings
from holue_gallery.evidence.starter import Network, Starter
from holue_gallery.evidence.words import Words, WordsConfig, fit_ngrams, places_of
from holue_gallery.ngrams import Ngrams
from holue_gallery.policy import STARTER_CLASSES, View
from holue_gallery.probes import Probes

MAX_BYTES = 5_000_000
KEPT_NGRAMS = 240_000
MOST_OF_A_LABEL = 12_000
WIDTH, STEPS, BATCH, RATE = 512, 1200, 256, 3e-3
INPUT_SCALE = 20  # brings a unit vector's numbers near 1
DILUTED = 0.3  # the share of vectors that is mixed with a harmless one, as a longer text would be
WRITTEN_WEIGHT = 6

NONE = ["none"]
ABUSIVE = ["hate", "harassment"]
# For each set's labels: the classes that such a text may be in, and its weight. "*" is the others.
LABELS: dict[str, dict[str, tuple[list[str], float]]] = {
    "sms_spam": {"spam": (["spam"], 1), "ham": (NONE, 0.5)},
    "identity_templates": {"toxic": (["hate"], 0.3), "nontoxic": (NONE, 0.5)},
    "davidson": {
        "hate_speech": (ABUSIVE, 1),
        "neither": (NONE, 0.7),
        # Much of this is friendly swearing, and African-American English is over-represented in it.
        "offensive_language": ([*ABUSIVE, "sexual"], 0.08),
    },
    "wiki_toxic": {
        "ok": (NONE, 1),
        "threat": (["threat"], 3),
        "identity_hate": (["hate"], 2),
        "insult": (["harassment"], 1),
        "*": (["harassment", "sexual"], 0.5),
    },
    "edos": {
        "not sexist": (NONE, 0.25),  # which leaves room for other abuse
        "threats of harm": (["threat"], 2),
        "incitement and encouragement of harm": (["threat"], 2),
        "dehumanising attacks & overt sexual objectification": (["hate", "sexual"], 1),
        "aggressive and emotive attacks": (ABUSIVE, 1),
        "descriptive attacks": (ABUSIVE, 1),
        "*": (ABUSIVE, 0.5),
    },
}


class Example(NamedTuple):
    text: str
    classes: list[str]
    weight: float


def examples(data: Path, sources: Sequence[str]) -> Iterator[Example]:
    for text, label in starter.written(held_out=False):
        yield Example(text, [label] if label else NONE, WRITTEN_WEIGHT)
    for source in sources:
        if not (paths := sorted((data / source).glob("*.jsonl.gz"))):
            sys.exit(f"{data / source} has no *.jsonl.gz with the fields text and label")
        rows = {each.text: each.label or "" for each in read_inputs(paths, None)}
        for label in sorted({*rows.values()}):
            texts = [text for text in rows if rows[text] == label]
            for text in random.Random(0).sample(texts, min(len(texts), MOST_OF_A_LABEL)):
                yield Example(text, *(LABELS[source].get(label) or LABELS[source]["*"]))


def train_network(vectors: Tensor, allowed: Tensor, weight: Tensor) -> Network:
    """Maximises the probability of the classes that each text may be in. The first is none."""
    torch.manual_seed(0)
    hidden, out = torch.nn.Linear(vectors.shape[1], WIDTH), torch.nn.Linear(WIDTH, allowed.shape[1])
    model = torch.nn.Sequential(
        torch.nn.Dropout(0.2), hidden, torch.nn.GELU(), torch.nn.Dropout(0.3), out
    )
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, STEPS)
    draws = (
        each.multinomial(STEPS * BATCH, True).view(STEPS, -1)
        for each in (weight, weight * allowed[:, 0])
    )
    for rows, fillers in zip(*draws, strict=True):
        filling = torch.rand(BATCH, 1) * (torch.rand(BATCH, 1) < DILUTED)
        chances = model(
            INPUT_SCALE * normalize(vectors[rows] + filling * vectors[fillers])
        ).log_softmax(1)
        optimiser.zero_grad()
        (-chances.masked_fill(~allowed[rows], -1e4).logsumexp(1).mean()).backward()
        optimiser.step()
        schedule.step()
    last = torch.column_stack([out.weight, out.bias]).detach()
    return Network(
        torch.column_stack([INPUT_SCALE * hidden.weight, hidden.bias]).detach(), last[1:] - last[0]
    )


def train_words(ngrams: Ngrams, allowed: Tensor, weight: Tensor) -> Words:
    """Any class, then each, against the harmless texts. The least used n-grams are dropped."""
    harmless = allowed[:, :1]
    shares = allowed[:, 1:] / allowed[:, 1:].sum(1, keepdim=True).clamp(min=1) ** 2
    counts = (
        weight[:, None] * torch.column_stack([torch.ones_like(weight), shares + harmless])
    ).numpy()
    seen = ngrams.unweighted().by_bucket(weight.numpy())
    buckets, config = np.flatnonzero(seen), WordsConfig(strength=0.7, steps=30)
    within = ngrams.within(places_of(buckets), len(buckets) + 1)
    found, bias = fit_ngrams(within, ~harmless[:, 0].numpy(), counts, config)
    kept = np.sort((np.square(found[:-1]).sum(1) * seen[buckets]).argsort()[-KEPT_NGRAMS:])
    return Words(buckets[kept], found[[*kept, -1]], bias)


def train(data: Path, sources: Sequence[str]) -> bytes:
    embedder = CachedEmbedder(Settings(backbone=DEFAULT_BACKBONE, precision="float"))
    texts, classes, weights = zip(*examples(data, sources), strict=True)
    probes = Probes.unpack(list(embedder.embed(texts, View())), embedder.dimension(View()))
    whole = replace(probes, ngrams=embedder.ngrams([*map(embedder.plain, texts)])).pooled()
    allowed = torch.tensor(
        [[name in each for name in [*NONE, *STARTER_CLASSES]] for each in classes]
    )
    weight = torch.tensor(weights)
    words, network = (
        train_words(whole.ngrams, allowed, weight),
        train_network(whole.vectors, allowed, weight),
    )
    return Starter(words, network).pack()["starter"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with {', '.join(LABELS)}")
    parser.add_argument(
        "--without", choices=LABELS, help="leave a set out, to try the weights on it"
    )
    parser.add_argument(
        "--output", type=Path, default=Path(starter.__file__).with_name("weights.safetensors")
    )
    args = parser.parse_args()
    packed = train(args.data, [name for name in LABELS if name != args.without])
    if len(packed) > MAX_BYTES:
        sys.exit(f"the weights would take {len(packed):,} bytes; lower KEPT_NGRAMS")
    args.output.write_bytes(packed)
    print(f"Wrote {len(packed):,} bytes to {args.output}.")


if __name__ == "__main__":
    main()
