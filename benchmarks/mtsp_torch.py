"""MTSP's training loop in PyTorch."""

import copy

import numpy as np
import torch

from benchmarks import torch_settings
from benchmarks.torch_settings import DEVICE
from benchmarks.twins import mtsp
from benchmarks.twins.layers import padded
from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Embedded
from mtsp_jax.model.edges import task_edges
from psych_core.data.scales.scale import load_scale
from psych_core.data.splits import Rows, Run
from psych_core.nn.standardiser import Standardiser
from psych_core.training.batches import in_batches, shuffled_batches
from psych_core.training.method import Start
from psych_core.training.trainer import learning_rate


class TorchCorpus:
    """Standardised embeddings and targets, kept on the device."""

    def __init__(self, data: Embedded, standardiser: Standardiser) -> None:
        vectors = torch.tensor((data.vectors - standardiser.mean) / standardiser.deviation, device=DEVICE)
        self.turns = [vectors[torch.tensor(rows)] for rows in data.turns]
        self.targets = torch.tensor(data.scores / 3, dtype=torch.float32, device=DEVICE)


class TorchRun:
    """Trains one run of MTSP in PyTorch.

    With `best`, each batch is sorted into groups of similar length on a CPU, and is padded to one shape on a GPU.
    """

    def __init__(self, corpus: TorchCorpus, start: Start, run: Run, config: Config, best: bool) -> None:
        self._corpus, self._run, self._config, self._best = corpus, run, config, best
        self._switches = start.constants.switches
        edges = task_edges(load_scale("phq8"))
        self._model = mtsp.Mtsp(start.params, config, edges, bool(self._switches.graph)).to(DEVICE)
        self._encode = torch_settings.compiled(self._model.encode, best)
        self._optimiser = torch_settings.optimiser(self._model.parameters(), config.train, best)
        self._weights = torch.ones(8, device=DEVICE)
        self._pairs = torch.tensor(self._switches.pair_weights, device=DEVICE)

    def train_epoch(self, epoch: int) -> None:
        """Trains for one epoch, and updates the self-paced item weights for the next."""
        config, errors = self._config, []
        self._model.train()
        self._optimiser.param_groups[0]["lr"] = learning_rate(config.train, epoch)
        for rows in shuffled_batches(self._run.fold, epoch, config.train.batch_size):
            predicted, target = self._forward(rows, self._best), self._corpus.targets[rows]
            loss = mtsp.loss(predicted, target, self._weights, self._pairs, bool(self._switches.items))
            torch_settings.step(self._model, self._optimiser, loss)
            errors.append((predicted.detach() - target).square())
        if self._switches.self_paced:
            pace = np.interp(epoch + 1, [0, config.train.epochs], [config.loss.first_pace, config.loss.last_pace])
            self._weights = (1 - torch.cat(errors).mean(0) / pace).clamp(min=0)
        torch_settings.wait()

    @torch.no_grad()
    def predict(self, rows: Rows, exact: bool = False) -> np.ndarray:
        """Returns the rows' item scores as fractions of each item's range. `exact` turns the speed tuning off."""
        self._model.eval()
        batches = in_batches(rows, self._config.train.batch_size)
        return torch.cat([self._forward(batch, self._best and not exact) for batch in batches]).cpu().numpy()

    def fit(self) -> np.ndarray:
        """Trains for all epochs, and returns the held-out predictions of the epoch with the lowest dev error."""
        fold, best = self._run.fold, (np.inf, None)
        for epoch in range(self._config.train.epochs):
            self.train_epoch(epoch)
            error = np.abs((self.predict(fold.dev) - self._corpus.targets[fold.dev].cpu().numpy()).sum(1)).mean()
            best = (error, copy.deepcopy(self._model.state_dict())) if error < best[0] else best
        self._model.load_state_dict(best[1])
        return self.predict(fold.held_out)

    def _forward(self, rows: Rows, best: bool) -> torch.Tensor:
        """Pads and encodes the rows' interviews, and returns the predicted fractions in the order of `rows`."""
        turns = [self._corpus.turns[row] for row in rows]
        order = np.argsort([len(interview) for interview in turns])
        groups = in_batches(order, 10 if best and DEVICE == "cpu" else len(rows))
        multiple = 256 if best and DEVICE == "cuda" else 1
        with torch_settings.autocast(best):
            summary = torch.cat(
                [self._encode(*padded([turns[index] for index in group], multiple)) for group in groups]
            )
            return self._model(summary[np.argsort(order)]).float()
