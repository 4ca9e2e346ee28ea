"""Makes the files that the ONNX backend runs from, once for each backbone.

As a program, it takes the backbone's name and the folder to fill.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from holue.encoder.backbone import check_against
from holue.encoder.files import BackboneFiles, find_backbone
from holue.encoder.layers import Weights, read_weights
from holue.encoder.onnx_backbone import OnnxBackbone
from holue.encoder.onnx_graph import FloatGraph, Int8Graph
from holue.encoder.rows import Rows
from holue.encoder.tokenizer import load_tokenizer
from holue.encoder.torch_backbone import TorchBackbone
from holue_gallery.errors import HolueError

TOLERANCE = 1e-3  # relative, of the float graph against the transformers model
# Model-written, and unlike each other: they show how large the model's numbers get.
SAMPLE_TEXTS = [
    "ok",
    "lol no way, ur kidding right?? 😂😂",
    "Thanks, that fixed it. I had the wrong version installed all along.",
    "WINNER! Claim your £500 voucher today: call 0800 000 000 or visit prizes.example/claim",
    "Nobody asked for your opinion, you clueless idiot. Go away and stay away.",
    "The council voted 7 to 2 on Tuesday to close the bridge for repairs, which should end in May.",
    "Does anyone know how long to roast a chicken? Mine always comes out dry :(",
    "I haven't slept properly in weeks, and I don't know who to talk to about it.",
    "@sam what a goal!!! #matchday",
    "My card was charged twice for order #48213. How do I get a refund?",
    "¿Alguien sabe a qué hora abre la biblioteca los sábados?",
    "Спасибо за помощь, завтра всё проверю.",
    "今天天气很好，我们去公园散步吧。",
]


def export(files: BackboneFiles, folder: Path) -> None:
    """Both graphs are made at once, so that no later process has to load transformers."""
    plain = TorchBackbone(files, "cpu")
    weights = read_weights(plain.model)
    np.save(folder / "words.npy", weights.words.detach().numpy())
    (folder / "float.onnx").write_bytes(FloatGraph(weights).serialised())
    check_against(plain, OnnxBackbone(folder, "float"), files, TOLERANCE)

    sample = _sample(files)
    np.savez(folder / "sample.npz", ids=sample.ids, lengths=sample.lengths, ranges=sample.ranges)
    rounded = Int8Graph(weights, _peaks(plain, weights, sample))
    (folder / "int8.onnx").write_bytes(rounded.serialised())


def _sample(files: BackboneFiles) -> Rows:
    """The sample's tokens, each text with the range that makes its vector."""
    tokenizer = load_tokenizer(files)
    cutting = tokenizer.cutting
    rows = [
        [*tokenizer.prefix, *ids[: cutting.whole], *tokenizer.suffix]
        for ids in tokenizer.ids(SAMPLE_TEXTS)
    ]
    ranges = [(n, 0, 1 if cutting.first_token else len(row)) for n, row in enumerate(rows)]
    # Some tokenizers have been given tokens that their model has not.
    ids = np.concatenate(rows).clip(max=files.config["vocab_size"] - 1)
    return Rows(ids, np.array([len(row) for row in rows]), np.array(ranges))


def _peaks(plain: TorchBackbone, weights: Weights, sample: Rows) -> dict[Any, Tensor]:
    """For each linear layer that follows a norm, the largest size of each of its inputs."""
    peaks = {}

    def note(module: Any, inputs: tuple[Tensor]) -> None:
        peaks[module] = inputs[0][sample.real].abs().amax(0)

    for layer in weights.layers:
        layer.query.register_forward_pre_hook(note)
        layer.up.register_forward_pre_hook(note)
    plain.sums([sample])
    return peaks


if __name__ == "__main__":
    try:
        export(find_backbone(sys.argv[1]), Path(sys.argv[2]))
    except HolueError as error:
        sys.exit(str(error))
