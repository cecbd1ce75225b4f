"""What the trainer needs of an item-scoring network: the loss of Eq. 3, self-pacing, and the dev score."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mtsp_jax.config import Config, Variant
from mtsp_jax.data.scale import Scale
from mtsp_jax.estimators.batches import Batch
from mtsp_jax.model import losses
from mtsp_jax.model.losses import Labels
from mtsp_jax.model.self_pacing import next_weights, pace_at
from psych_core.data.splits import Rows
from psych_core.dropout import Key
from psych_core.training.method import Constants, Method, Outputs, Params, Run, State

Forward = Callable[[Params, Batch, Constants, Key], tuple[Outputs, dict[str, Array]]]


def switches(variant: Variant, scores: Float[np.ndarray, "train items"], scale: Scale, config: Config) -> Constants:
    """The constants that make one program serve every variant."""
    return {
        "items": np.bool_(variant.items),
        "graph": np.float32(variant.graph),
        "self_paced": np.bool_(variant.self_paced),
        "pair_weights": losses.pair_weights(scores, scale) * np.float32(config.loss.prior_weight * variant.prior),
    }


def mean_fractions(labels: Labels, rows: Rows, by_item: bool = True) -> Float[np.ndarray, "items"]:
    """Each item's mean over `rows`. The totals stand in for an item that none of them has."""
    items, assessed, total, total_weights = (np.asarray(column)[rows] for column in labels)
    count = assessed.sum(0) * by_item
    return np.where(count, items.sum(0) / np.maximum(count, 1), total.sum() / total_weights.sum())


def filled_fractions(labels: Labels, rows: Rows) -> Float[np.ndarray, "rows items"]:
    """Targets for a closed-form fit. A missing item gets its mean, moved by as much as the row's total is."""
    items, assessed, total, total_weights = (np.asarray(column)[rows] for column in labels)
    mean = mean_fractions(labels, rows)
    shift = (total - total_weights @ mean) / total_weights.sum(1)
    return np.where(assessed, items, mean + shift[:, None])


def make_method(
    forward: Forward, init: Callable[[Run], Params], labels: Labels, scale: Scale, config: Config, epochs: int
) -> Method:
    """`forward` gives outputs, with each item's `fraction` of its range among them, and values to log."""
    units = (scale.span**2 if config.loss.pace_units == "raw" else np.ones_like(scale.span)).astype(np.float32)

    def start(run: Run) -> tuple[Params, State]:
        zeros = np.zeros(len(scale.items), np.float32)
        state = {"weights": zeros + 1, "pace": np.float32(config.loss.first_pace), "errors": zeros, "counts": zeros}
        return init(run), state

    def loss(params: Params, state: State, batch: Batch, key: Key, constants: Constants) -> tuple[Array, Any]:
        outputs, watched = forward(params, batch, constants, key)
        predicted, known = outputs["fraction"].reshape(batch.labels.items.shape), batch.labels
        fit = jnp.where(
            constants["items"] & known.assessed.any(1),
            losses.subscore_loss(predicted, known, state["weights"]),
            losses.total_loss(predicted, known),
        )
        each = jnp.where(batch.example.ravel() > 0, fit + losses.prior_loss(predicted, constants["pair_weights"]), 0)
        seen = {
            "errors": state["errors"] + losses.item_errors(predicted, known).sum(0),
            "counts": state["counts"] + known.assessed.sum(0),
        }
        watched = watched | {"item_weights": state["weights"], "pace": state["pace"]}
        logs = {name: value * batch.share * (batch.example > 0).sum() for name, value in watched.items()}
        return each.sum() * batch.share, (state | seen, logs)

    def end_epoch(state: State, epoch: Int[Array, ""], constants: Constants) -> State:
        pace, counts = pace_at(epoch + 1, epochs, config.loss), state["counts"]
        item_loss = jnp.where(counts > 0, state["errors"] / jnp.maximum(counts, 1) * units, jnp.inf)
        weights = jnp.where(constants["self_paced"], next_weights(item_loss, pace, config.loss.pace_form), 1.0)
        return {"weights": weights, "pace": pace, "errors": 0 * counts, "counts": 0 * counts}

    def total_mae(outputs: Outputs, run: Run) -> float:
        totals = (outputs["fraction"] * labels.total_weights[run.fold.dev]).sum(1)
        return float(np.abs(totals - labels.total[run.fold.dev]).mean() * scale.span.sum())

    return Method(
        start,
        loss,
        lambda params, _, batch, constants: forward(params, batch, constants, None)[0],
        total_mae,
        end_epoch,
    )
