"""The workload `encode`: BERT-base from token ids to turn embeddings, with the same random weights on each side."""

import itertools
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks import inputs, torch_settings
from benchmarks.workload import Prepared, Settings
from psych_core.config import EncoderConfig
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.embedder import Embedder
from psych_core.encoders.models.bert import Bert
from psych_core.runtime.devices import compute_dtype

_USUAL_BATCH = 32


def prepare(side: str, settings: Settings) -> Prepared:
    """Prepares one side's job of embedding every turn of some interviews with BERT-base.

    Eager PyTorch takes each interview's turns in order, 32 at a time. Tuned PyTorch sorts all turns by length.
    """
    count = settings.size(quick=4, cpu=4, accelerator=275)
    interviews = json.loads(Path(settings.corpus).read_text()) if settings.corpus else inputs.token_ids(count)
    turns = list(itertools.chain(*interviews))
    torch.manual_seed(0)
    model = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False).eval()
    if side == "ours":
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder)
            checkpoint = Checkpoint(EncoderConfig(folder))
            params = checkpoint.params()
        embedder = Embedder(Bert(checkpoint.shape, "cls", compute_dtype(settings.precision)), params)
        return Prepared(lambda: embedder(turns), lambda: Embedder(Bert(checkpoint.shape, "cls"), params)(turns[:8]))

    best, device = side == "torch_best", torch_settings.DEVICE
    model.to(device)
    if best:
        size, ordered = 512 if device == "cuda" else 16, sorted(turns, key=len)
        batches = [ordered[start : start + size] for start in range(0, len(ordered), size)]
    else:
        batches = [
            interview[start : start + _USUAL_BATCH]
            for interview in interviews
            for start in range(0, len(interview), _USUAL_BATCH)
        ]

    @torch.inference_mode()
    def embed(batches: list[list[list[int]]], best: bool) -> Any:
        embeddings = []
        with torch_settings.autocast(best):
            for batch in batches:
                ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, batch)), batch_first=True).to(device)
                embeddings.append(model(ids, ids > 0).last_hidden_state[:, 0])
        return np.asarray(torch.cat(embeddings).float().cpu())

    return Prepared(lambda: embed(batches, best), lambda: embed([turns[:8]], False))
