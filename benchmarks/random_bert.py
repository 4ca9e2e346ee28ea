"""A backbone and texts that need no download."""

import random
from itertools import accumulate, pairwise
from pathlib import Path

import transformers

from holue.text.lexicon import english

DECILES = [3, 10, 14, 18, 22, 27, 32, 37, 42, 52, 90]  # of the mixed posts' lengths, in tokens


def random_model(folder: Path, count: int, layers: int = 12) -> list[str]:
    """Saves BERT-base with random weights, and gives so many texts for it.

    Its tokens are the commonest English words, and the texts draw them as often as people do.
    """
    costs, rng = english().costs, random.Random(0)
    words = [word for word in costs if word.isascii() and word.isalpha()][:30_517]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    tokenizer = transformers.BertTokenizer({word: n for n, word in enumerate(vocabulary)})
    tokenizer.save_pretrained(folder)
    transformers.BertModel(transformers.BertConfig(num_hidden_layers=layers)).save_pretrained(
        folder
    )
    weights = [*accumulate(10 ** -costs[word] for word in words)]
    lengths = (rng.randint(*rng.choice([*pairwise(DECILES)])) for _ in range(count))
    return [" ".join(rng.choices(words, cum_weights=weights, k=length)) for length in lengths]
