"""Reads the models and checkpoints of format 1, which stored plain trees under other names."""

import functools
from typing import Any

import numpy as np
from etils import epy

from psych_core.data.scales.scale import Scale
from psych_core.files.store import Entry, Upgrades, leaves_by_name

with epy.lazy_imports():
    import jax
    import optax

    from psych_core.training import steps

Tree = dict[str, Any]

# Only MTSP had training state. These are its arrays, in their stored order.
_PACING = ("counts", "errors", "pace", "weights")
_MTSP_SWITCHES = ("items", "graph", "self_paced", "pair_weights")


def upgrades(method: str, scale: Scale | None) -> Upgrades:
    """Returns the functions with which a `ModelStore` upgrades a method's format 1 models and checkpoints."""
    return Upgrades(functools.partial(_model, method, scale), _checkpoint)


def _model(method: str, scale: Scale | None, entry: Entry) -> Entry:
    """Converts a stored model from format 1 to the current layout, and returns a newer one unchanged."""
    if entry.record.get("format_version", 1) > 1:
        return entry
    stored, record = entry.arrays, entry.record | {"total_only": False}
    if not stored["params"]:
        return Entry({}, record)
    if method == "pmlf" or scale is None:
        return Entry(_pmlf_model(stored), record)
    return Entry(_mtsp_model(stored, scale), record | {"total_only": not stored["knobs"]["items"]})


def _mtsp_model(stored: Tree, scale: Scale) -> Tree:
    """Converts a format 1 MTSP model to the arrays of a `Fitted`.

    Format 1 calls the constants `knobs`. Only the variant `evidence` has `extras`, which hold its ridge regression.
    """
    knobs, outputs = stored["knobs"], stored["outputs"]
    switches = {name: knobs[name] for name in _MTSP_SWITCHES}
    model = {"params": stored["params"]}
    if stored["extras"]:
        weights = dict(stored["extras"])
        intercept, idf = weights.pop("intercept"), weights.pop("idf")
        model["ridge"] = {"weights": weights, "intercept": intercept, "idf": idf}
        model["constants"] = {"switches": switches, "mean": knobs["mean"], "steps": knobs["steps"]}
    else:
        standardiser = {"mean": knobs["mean"], "deviation": knobs["deviation"]}
        model["constants"] = {"switches": switches, "standardiser": standardiser}
    diagnostics = {
        "features": outputs["features"],
        "attention": outputs.get("attention") if switches["graph"] else None,
        "self_paced": switches["self_paced"],
    }
    return {"model": model, "held_out": scale.scores(outputs["fraction"]), "diagnostics": diagnostics}


def _pmlf_model(stored: Tree) -> Tree:
    """Converts a format 1 PMLF model to the arrays of a `Fitted`.

    Format 1 calls the constants `knobs`. Only stage 2 has `extras`, which hold its readout.
    """
    knobs, extras = stored["knobs"], stored["extras"]
    if not extras:
        return {"model": stored["params"]}
    constants = {
        "standardisers": {name: knobs[name] for name in ("face", "audio", "text", "descriptions") if name in knobs},
        "switches": {name: knobs[name] for name in ("keeps", "task_as_known", "cross_attention")},
        "loss_weights": {
            "contrastive": knobs["contrastive"],
            "guidance": knobs.get("guidance", np.float32(0)),
            "classes": knobs["class_weights"],
        },
    }
    readout = {"temperature": extras["temperature"]}
    if "linear" in extras:
        readout |= {"linear": extras["linear"], "linear_share": 1 - extras["network_share"]}
    diagnostics = {
        "features": stored["outputs"]["features"],
        "views": extras["views"],
        "linear_share": readout.get("linear_share"),
    }
    model = {"params": stored["params"], "constants": constants, "readout": readout}
    return {"model": model, "held_out": extras["views"][:, 0], "diagnostics": diagnostics}


def _checkpoint(entry: Entry, start: "steps.TrainState") -> Entry:
    """Converts a format 1 checkpoint to the layout of the training state `start`, and leaves a newer one unchanged.

    Format 1 stores a list: the latest parameters and state, the best ones, Adam's count and moments, and the gradient.
    """
    if entry.record.get("format_version", 1) > 1:
        return entry
    *weights, count, mu, nu, gradient = jax.tree.leaves(entry.arrays)
    params, *pacing = weights[: len(weights) // 2]
    best_params = weights[len(weights) // 2]
    state = start.state._replace(**dict(zip(_PACING, pacing, strict=True))) if pacing else start.state
    fresh: Any = start.optimiser
    optimiser = fresh._replace(count=count, inner_state=optax.tree.set(fresh.inner_state, count=count, mu=mu, nu=nu))
    return Entry(leaves_by_name(steps.TrainState(params, state, optimiser, gradient, best_params)), entry.record)
