"""Reads the models and checkpoints of format 1, which stored plain trees under other names."""

import functools
from typing import Any

import jax
import numpy as np
import optax

from psych_core.data.scales.scale import Scale
from psych_core.files.store import Entry, Upgrades, leaves_by_name
from psych_core.training.steps import TrainState

Tree = dict[str, Any]

_PACING = ("counts", "errors", "pace", "weights")  # Only MTSP had state. These are its arrays, in stored order.
_MTSP_SWITCHES = ("items", "graph", "self_paced", "pair_weights")


def upgrades(method: str, scale: Scale | None) -> Upgrades:
    """Returns the upgrades for the store of a method's run folder."""
    return Upgrades(functools.partial(_model, method, scale), _checkpoint)


def _model(method: str, scale: Scale | None, entry: Entry) -> Entry:
    if entry.record.get("format_version", 1) > 1:
        return entry
    stored, record = entry.arrays, entry.record | {"total_only": False}
    if not stored["params"]:
        return Entry({}, record)
    if method == "pmlf" or scale is None:
        return Entry(_pmlf_model(stored), record)
    return Entry(_mtsp_model(stored, scale), record | {"total_only": not stored["knobs"]["items"]})


def _mtsp_model(stored: Tree, scale: Scale) -> Tree:
    """The constants were called `knobs`. Only `evidence` has `extras`, which are its ridge."""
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
    """The constants were called `knobs`. Only stage 2 has `extras`, which are its readout."""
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


def _checkpoint(entry: Entry, start: TrainState) -> Entry:
    """Format 1 has a list: the latest parameters and state, the best ones, Adam's count and moments, the gradient."""
    if entry.record.get("format_version", 1) > 1:
        return entry
    *weights, count, mu, nu, gradient = jax.tree.leaves(entry.arrays)
    params, *pacing = weights[: len(weights) // 2]
    best_params = weights[len(weights) // 2]
    state = start.state._replace(**dict(zip(_PACING, pacing, strict=True))) if pacing else start.state
    fresh: Any = start.optimiser
    optimiser = fresh._replace(count=count, inner_state=optax.tree.set(fresh.inner_state, count=count, mu=mu, nu=nu))
    return Entry(leaves_by_name(TrainState(params, state, optimiser, gradient, best_params)), entry.record)
