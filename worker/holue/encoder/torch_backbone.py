"""Any transformers encoder, on a CPU or, in half precision, on CUDA."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import pad

from holue.encoder.backbone import Backbone
from holue.encoder.files import BackboneFiles
from holue.encoder.rows import Rows
from holue_gallery.errors import HolueError
from holue_gallery.tensors import upload


def load_model(files: BackboneFiles, dtype: torch.dtype) -> Any:
    """transformers would fill in at random whatever weights the checkpoint lacks."""
    from transformers import AutoModel
    from transformers.utils import logging

    logging.set_verbosity_error()  # the report of unused pretraining heads
    logging.disable_progress_bar()
    try:
        model, loaded = AutoModel.from_pretrained(
            files.folder,
            dtype=dtype,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # they are refused below, by name
        )
    except SafetensorError as error:
        raise HolueError(f"the weights of the backbone {files.name} are damaged") from error
    except ValueError as error:
        cause = (
            "needs code of its own, which holue never runs"
            if "auto_map" in files.config
            else "is of a type that transformers does not know"
        )
        raise HolueError(f"the backbone {files.name} {cause}") from error
    unfilled = [*loaded["missing_keys"], *(name for name, *_ in loaded["mismatched_keys"])]
    if missing := sorted(name for name in unfilled if "pooler" not in name):
        raise HolueError(
            f"the backbone {files.name} is not the {files.config['model_type']} that it says it "
            f"is: it lacks {len(missing)} of the weights, such as {missing[0]}"
        )
    return model.eval()


class TorchBackbone(Backbone):
    def __init__(self, files: BackboneFiles, device: str) -> None:
        super().__init__(device)
        dtype = torch.float16 if device == "cuda" else torch.float32
        self.model = load_model(files, dtype).to(device)
        self.token_budget = 32_768 if device == "cuda" else 1024
        self._padding = files.config.get("pad_token_id") or 0

    def next_pass(self, lengths: np.ndarray, total: int) -> int:
        """Padding counts as tokens. A pass worth running ends before it wastes an eighth."""
        longest = lengths[0]
        worthwhile = self.token_budget // 4 // longest
        alike = np.count_nonzero(8 * lengths >= 7 * longest)
        return int(min(max(worthwhile, alike), self.token_budget // longest, len(lengths)))

    @torch.no_grad()
    def sums(self, passes: Sequence[Rows]) -> Tensor:
        return torch.cat([self._run(rows) for rows in passes])

    def _run(self, rows: Rows) -> Tensor:
        real = rows.real
        padded = np.full(real.shape, self._padding)
        padded[real] = rows.ids
        ids, mask, ranges = (upload(each, self.device) for each in (padded, real, rows.ranges))
        states = self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        running = pad(states.float().cumsum(1), (0, 0, 1, 0))
        row, start, end = ranges.long().T
        return running[row, end] - running[row, start]
