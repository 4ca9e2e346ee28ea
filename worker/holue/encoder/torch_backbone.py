"""Any transformers encoder, on a CPU or, in half precision, on CUDA."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import pad

from holue.encoder.backbone import Backbone, Pass, upload
from holue.encoder.files import BackboneFiles


class TorchBackbone(Backbone):
    def __init__(self, files: BackboneFiles, device: str) -> None:
        from transformers import AutoModel
        from transformers.utils import logging

        super().__init__(files, device)
        logging.set_verbosity_error()  # the report of unused pretraining heads
        logging.disable_progress_bar()
        dtype = torch.float16 if device == "cuda" else torch.float32
        self.model = AutoModel.from_pretrained(files.folder, dtype=dtype).to(device).eval()
        self.token_budget = 32_768 if device == "cuda" else 1024

    @torch.no_grad()
    def sums(self, passes: Iterable[Pass]) -> Tensor:
        found = []
        for arrays in passes:
            ids, lengths, ranges = (upload(array, self.device) for array in arrays)
            mask = torch.arange(ids.shape[1], device=self.device) < lengths[:, None]
            states = self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
            running = pad(states.float().cumsum(1), (0, 0, 1, 0))
            row, start, end = ranges.T
            found.append(running[row, end] - running[row, start])
        return torch.cat(found)
