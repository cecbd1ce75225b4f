"""What the trainer needs of an item-scoring network: the loss of Eq. 3, self-pacing, and the dev score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mtsp_jax.config import LossConfig
from mtsp_jax.data.scale import Scale
from mtsp_jax.estimators.batches import Batch
from mtsp_jax.model import losses
from mtsp_jax.model.losses import Labels
from mtsp_jax.model.network import Scored
from mtsp_jax.model.self_pacing import Pacing, next_weights
from psych_core.data.splits import Run
from psych_core.dropout import Key
from psych_core.training.method import Logs, Params


@dataclass(frozen=True)
class Variant:
    """Which of the paper's parts a run has (Table 2)."""

    items: bool = True
    graph: bool = False
    prior: bool = False
    self_paced: bool = False


class Switches(NamedTuple):
    """A variant as arrays, so that one program serves them all."""

    items: Bool[Any, ""]
    graph: Float[Any, ""]
    self_paced: Bool[Any, ""]
    pair_weights: Float[Any, "items items"]  # Beta, gamma and w of Eqs. 1 and 3.


@dataclass(frozen=True)
class Objective:
    """Eq. 3 for a network. `forward` takes its parameters, its constants, a batch and a key.

    The constants are the network's own record, which has a field `switches`.
    """

    forward: Callable[[Params, Any, Batch, Key], Scored]
    labels: Labels
    scale: Scale
    config: LossConfig
    epochs: int

    def switches(self, variant: Variant, scores: Float[np.ndarray, "train items"]) -> Switches:
        """The switches of a variant whose training rows have `scores`."""
        prior_weight = np.float32(self.config.prior_weight if variant.prior else 0)
        return Switches(
            items=np.bool_(variant.items),
            graph=np.float32(variant.graph),
            self_paced=np.bool_(variant.self_paced),
            pair_weights=losses.pair_weights(scores, self.scale) * prior_weight,
        )

    def start(self) -> Pacing:
        """The state before the first epoch."""
        return Pacing.start(len(self.scale.items), self.config.first_pace, self.config.last_pace, self.epochs)

    def loss(
        self, params: Params, pacing: Pacing, constants: Any, batch: Batch, key: Key
    ) -> tuple[Float[Array, ""], tuple[Pacing, Logs]]:
        """A micro-batch's share of Eq. 3. A row without item scores trains on its total."""
        scored = self.forward(params, constants, batch, key)
        switches, labels = constants.switches, batch.labels
        predicted = scored.fraction.reshape(labels.items.shape)
        is_interview = batch.example.ravel() > 0
        pacing = pacing._replace(
            errors=pacing.errors + losses.item_errors(predicted, labels).sum(0),
            counts=pacing.counts + labels.assessed.sum(0),
        )
        fit = jnp.where(
            switches.items & labels.assessed.any(1),
            losses.subscore_loss(predicted, labels, pacing.weights),
            losses.total_loss(predicted, labels),
        )
        prior = losses.prior_loss(predicted, switches.pair_weights)
        loss = jnp.where(is_interview, fit + prior, 0).sum() * batch.share

        watched = {"item_weights": pacing.weights, "pace": pacing.pace, "edge_weights": scored.edge_weights}
        share = batch.share * is_interview.sum()
        return loss, (pacing, {name: value * share for name, value in watched.items() if value is not None})

    def end_epoch(self, pacing: Pacing, constants: Any, epoch: Int[Array, ""]) -> Pacing:
        """The next epoch's pace, and its weights from this epoch's item losses."""
        pace = pacing.schedule.at(epoch + 1)
        item_loss = pacing.errors / jnp.maximum(pacing.counts, 1)
        if self.config.pace_units == "raw":
            item_loss *= self.scale.span.astype(np.float32) ** 2
        weights = next_weights(jnp.where(pacing.counts > 0, item_loss, jnp.inf), pace, self.config.pace_form)
        zeros = jnp.zeros_like(weights)
        weights = jnp.where(constants.switches.self_paced, weights, 1.0)
        return pacing._replace(weights=weights, pace=pace, errors=zeros, counts=zeros)

    def total_mae(self, dev: Scored, run: Run) -> float:
        """The dev rows' error of the total, in the scale's units."""
        rows = run.fold.dev
        totals = (dev.fraction * self.labels.total_weights[rows]).sum(1)
        return float(np.abs(totals - self.labels.total[rows]).mean() * self.scale.span.sum())
