"""The path that a GPU takes, on one if there is one. It needs no download."""

import random

import torch
import transformers

from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def test_packed_sequences_give_the_vectors_of_the_plain_model_on_a_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    rng, words, folder = random.Random(0), [f"w{n}" for n in range(200)], tmp_path / "model"
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    transformers.BertTokenizer({w: n for n, w in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(vocabulary), hidden_size=128, num_hidden_layers=2, num_attention_heads=4,
        intermediate_size=256, initializer_range=0.1,
    )  # fmt: skip
    transformers.BertModel(config).save_pretrained(folder)
    files = find_backbone(str(folder))
    packed, plain = Encoder(files, DEVICE, "packed"), Encoder(files, "cpu", "torch")
    assert type(packed.backbone).__name__ == "PackedBackbone"
    for count in 1, 7, 40:  # each batch has a shape of its own
        texts = [[" ".join(rng.choices(words, k=rng.randint(1, 200)))] for _ in range(count)]
        found, expected = (each.encode(texts).probes.vectors.cpu() for each in (packed, plain))
        assert torch.cosine_similarity(found, expected).min() > 0.999
