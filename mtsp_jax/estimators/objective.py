"""The training objective of an item-scoring network: the loss of Eq. 3, self-paced learning, and the dev error."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Real

from mtsp_jax.config import LossConfig
from mtsp_jax.estimators.batches import Batch
from mtsp_jax.estimators.variants import Variant
from mtsp_jax.model import losses
from mtsp_jax.model.network import Scored
from mtsp_jax.model.self_pacing import Pacing, next_weights, running_loss
from psych_core.config import TrainConfig
from psych_core.data.scales.labels import Labels
from psych_core.data.scales.scale import Scale
from psych_core.data.splits import Run
from psych_core.nn.dropout import Key
from psych_core.training.batches import in_batches
from psych_core.training.method import Logs, Params


class Switches(NamedTuple):
    """A variant expressed as arrays, so that one compiled program serves all variants.

    `pair_weights` is the product of beta (Eq. 3) with gamma and w (Eq. 1) for each pair of items.
    """

    items: Bool[Any, ""]
    graph: Float[Any, ""]
    self_paced: Bool[Any, ""]
    pair_weights: Float[Any, "items items"]


@dataclass(frozen=True)
class Objective:
    """The loss of Eq. 3 for one network, with its self-paced weights and its error on the dev set.

    `forward` applies the network to its parameters, its constants, a batch and a dropout key. The constants may be any
    record that has a field `switches`.
    """

    forward: Callable[[Params, Any, Batch, Key], Scored]
    labels: Labels
    scale: Scale
    config: LossConfig
    train: TrainConfig

    def under(self, config: LossConfig) -> "Objective":
        """Returns a copy with one run's loss settings, whose prior weight and pace `switches` and `start` use."""
        return dataclasses.replace(self, config=config)

    def switches(self, variant: Variant, scores: Float[np.ndarray, "train items"]) -> Switches:
        """Returns a variant's switches. The training `scores` set the prior's weights, unless the config lists them."""
        prior_weight = np.float32(self.config.prior_weight if variant.prior else 0)
        pairs = self.config.prior_pairs
        weights = losses.listed_pair_weights(pairs, self.scale) if pairs else losses.pair_weights(scores, self.scale)
        return Switches(
            items=np.bool_(variant.items),
            graph=np.float32(variant.graph),
            self_paced=np.bool_(variant.self_paced),
            pair_weights=weights * prior_weight,
        )

    def start(self) -> Pacing:
        """Returns the state of self-paced learning before the first epoch.

        If the weights are updated by batch, as in the authors' code, the last pace is reached one epoch sooner.
        """
        epochs = max(self.train.epochs - 1, 1) if self.config.pace_update == "batch" else self.train.epochs
        return Pacing.start(len(self.scale.items), self.config.first_pace, self.config.last_pace, epochs)

    def loss(
        self, params: Params, pacing: Pacing, constants: Any, batch: Batch, key: Key
    ) -> tuple[Float[Array, ""], tuple[Pacing, Logs]]:
        """Returns a micro-batch's share of the loss (Eq. 3), with the updated self-pacing state and values to log.

        An interview without item scores is trained on its total.
        """
        scored = self.forward(params, constants, batch, key)
        switches, labels = constants.switches, batch.labels
        predicted = scored.fraction.reshape(labels.items.shape)
        is_interview = batch.example.ravel() > 0
        errors = jax.lax.stop_gradient(losses.item_errors(predicted, labels).sum(0))
        counts = labels.assessed.sum(0)
        pacing = pacing._replace(errors=pacing.errors + errors, counts=pacing.counts + counts)
        if self.config.pace_update == "batch":
            item_loss = running_loss(pacing.running_loss, self._item_loss(errors, counts))
            pacing = pacing._replace(running_loss=item_loss, weights=self._weights(item_loss, pacing.pace, switches))
        fit = jnp.where(
            switches.items & labels.assessed.any(1),
            losses.subscore_loss(predicted, labels, pacing.weights, self.config.sum_items),
            losses.total_loss(predicted, labels),
        )
        in_units = self.scale.scores(predicted) if self.config.prior_units == "raw" else predicted
        prior = losses.prior_loss(in_units, switches.pair_weights)
        loss = jnp.where(is_interview, fit + prior, 0).sum() * batch.share

        watched = {"item_weights": pacing.weights, "pace": pacing.pace, "edge_weights": scored.edge_weights}
        share = batch.share * is_interview.sum()
        return loss, (pacing, {name: value * share for name, value in watched.items() if value is not None})

    def end_epoch(self, pacing: Pacing, constants: Any, epoch: Int[Array, ""]) -> Pacing:
        """Returns the next epoch's self-pacing state, with item weights computed from this epoch's losses."""
        pace = pacing.schedule.at(epoch + 1)
        weights = self._weights(self._item_loss(pacing.errors, pacing.counts), pace, constants.switches)
        zeros = jnp.zeros_like(weights)
        return pacing._replace(weights=weights, pace=pace, errors=zeros, counts=zeros)

    def total_mae(self, dev: Scored, run: Run) -> float:
        """Returns the mean absolute error of the total score on a run's dev rows, in the scale's units."""
        rows = run.fold.dev
        totals = (dev.fraction * self.labels.total_weights[rows]).sum(1)
        errors = np.abs(totals - self.labels.total[rows])
        if self.config.dev_by_batch:
            errors = np.array(
                [errors[batch].mean() for batch in in_batches(np.arange(len(rows)), self.train.batch_size)]
            )
        return float(errors.mean() * self.scale.span.sum())

    def _item_loss(self, errors: Float[Array, "items"], counts: Real[Array, "items"]) -> Float[Array, "items"]:
        """Returns each item's mean squared error in the pace's units, or infinity for an item without any score."""
        item_loss = errors / jnp.maximum(counts, 1)
        if self.config.pace_units == "raw":
            item_loss *= self.scale.span.astype(np.float32) ** 2
        return jnp.where(counts > 0, item_loss, jnp.inf)

    def _weights(
        self, item_loss: Float[Array, "items"], pace: Float[Array, ""], switches: Switches
    ) -> Float[Array, "items"]:
        """Returns the self-paced item weights, or ones if the variant is not self-paced."""
        weights = next_weights(item_loss, pace, self.config.pace_form, strict=self.config.pace_update == "batch")
        return jnp.where(switches.self_paced, weights, 1.0)
