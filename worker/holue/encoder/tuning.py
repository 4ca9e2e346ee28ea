"""Fine-tunes a backbone to tell classes apart, while holding its vectors near where they were."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from torch.nn.utils.rnn import pad_sequence

from holue.encoder.dense import load_dense
from holue.encoder.files import BackboneFiles
from holue.encoder.reading import copy_reading
from holue.encoder.tokenizer import load_tokenizer
from holue.encoder.torch_backbone import load_model

BATCH = 32
RATE = 1.2e-4  # for 384 dimensions; a wider model takes less
HEAD_RATE = 1e-3
SCALE = 10.0  # of a unit vector, on its way into a head
# Of one less the cosine to the untuned vector, against the cross-entropy. It keeps the space fit
# for classes that are pasted in later.
HOLD = 1.0
UNLABELLED = -1


class TrainingText(NamedTuple):
    plain: str
    labels: Sequence[int]  # for each head: 0 for no class, a class from 1, or UNLABELLED


def tune(
    files: BackboneFiles,
    texts: Sequence[TrainingText],
    folder: Path,
    device: str,
    epochs: int,
    seed: int,
) -> None:
    """Writes a backbone. A long text teaches by its beginning; an unlabelled one only holds."""
    from transformers import AutoTokenizer

    torch.manual_seed(seed)
    model = load_model(files, torch.float32).to(device)
    tokenizer, dense = load_tokenizer(files), load_dense(files, device)
    tokens = [
        torch.tensor(tokenizer.prefix + ids[: tokenizer.cutting.whole] + tokenizer.suffix)
        for ids in tokenizer.ids([each.plain for each in texts])
    ]
    labels = torch.tensor([each.labels for each in texts], device=device)
    lengths = torch.tensor([len(each) for each in tokens])

    def encode(rows: Tensor) -> Tensor:
        ids = pad_sequence(
            [tokens[row] for row in rows], True, files.config.get("pad_token_id") or 0
        )
        mask = (torch.arange(ids.shape[1]) < lengths[rows, None]).to(device)
        states = model(input_ids=ids.to(device), attention_mask=mask.long()).last_hidden_state
        means = (states * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True)
        return normalize(dense(states[:, 0] if tokenizer.cutting.first_token else means))

    untuned = torch.zeros(len(tokens), files.dimension, device=device)
    with torch.no_grad():
        for rows in _progress(_batches(lengths), "Reading"):
            untuned[rows] = encode(rows)
    heads = _Heads(untuned, labels)

    model.train()
    model.get_input_embeddings().requires_grad_(False)  # rare words would drift from the rest
    weights = [each for each in model.parameters() if each.requires_grad]
    rates = [RATE * (384 / files.hidden_size) ** 2, HEAD_RATE]
    groups = [{"params": each} for each in (weights, [*heads.parameters()])]
    optimiser = torch.optim.AdamW(groups, fused=True)
    batches = [rows for _ in range(epochs) for rows in _batches(lengths)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        rates,
        len(batches),
        pct_start=0.2 if len(batches) == 10 else 0.1,  # torch cannot rise over just one step
        anneal_strategy="linear",
        cycle_momentum=False,
    )
    for rows in _progress(batches, "Tuning"):
        vectors = encode(rows)
        drift = 1 - (vectors * untuned[rows]).sum(1)
        optimiser.zero_grad()
        (heads(vectors, labels[rows]) + HOLD * drift.mean()).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()
    model.save_pretrained(folder)
    for weights_file in folder.glob("*.safetensors"):  # written for their owner alone
        shutil.copymode(folder / "config.json", weights_file)
    AutoTokenizer.from_pretrained(files.folder, trust_remote_code=False).save_pretrained(folder)
    copy_reading(files.folder, folder)


class _Heads(torch.nn.ModuleList):
    """A classifier for each gallery, fitted first so that no random one pulls at the model."""

    def __init__(self, vectors: Tensor, labels: Tensor) -> None:
        sizes = (labels.amax(0) + 1).tolist()
        super().__init__(
            torch.nn.Linear(vectors.shape[1], size, device=vectors.device) for size in sizes
        )
        optimiser = torch.optim.AdamW(self.parameters(), 0.01, weight_decay=0.5)
        for _ in range(100):
            optimiser.zero_grad()
            self(vectors, labels).backward()
            optimiser.step()

    def forward(self, vectors: Tensor, labels: Tensor) -> Any:
        return sum(
            cross_entropy(head(SCALE * vectors), own, ignore_index=UNLABELLED, reduction="sum")
            for head, own in zip(self, labels.T, strict=True)
        ) / len(vectors)


def _batches(lengths: Tensor) -> list[Tensor]:
    """Shuffled, and each of about one length, so that little time goes on padding."""
    batches = (lengths * (1 + 0.3 * torch.rand(len(lengths)))).argsort().split(BATCH)
    return [batches[number] for number in torch.randperm(len(batches))]


def _progress(batches: list[Tensor], stage: str) -> Any:
    """A bar on a terminal, and a line at each tenth in a log."""
    console = Console(stderr=True)
    shown = track(batches, stage, console=console, transient=True, disable=not console.is_terminal)
    for done, rows in enumerate(shown, 1):
        yield rows
        if not console.is_terminal and done % math.ceil(len(batches) / 10) == 0:
            console.print(f"{stage}: {done / len(batches):.0%}")
