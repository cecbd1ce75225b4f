"""A variant's models and references as a small folder to hand over, with nothing of any one person."""

import dataclasses
import textwrap
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from etils import epath

from psych_core.errors import require
from psych_core.evaluation.comparison import span
from psych_core.fields import dotted
from psych_core.report.study import paragraph
from psych_core.runs import checksums
from psych_core.runs.estimator import MayHoldRows
from psych_core.runs.fitted import Fitted
from psych_core.runs.manifest import EXPORT_VERSION
from psych_core.runs.outputs import absolute, write_json, write_whole
from psych_core.runs.serving import LOCAL_MODEL, ServingFolder
from psych_core.runs.store import FORMAT_VERSION, ModelStore
from psych_core.runs.summary import mean_and_sd
from psych_core.runs.sweeps import split_name
from psych_core.runtime.folders import names_a_folder

_MODELS = (
    "rater.model",
    "encoder.name",
    "evidence.encoder",
    "speech.name",
    "model.description_encoder",
    "data.transcriber",
)
# These may name a place or a person, and a model needs none of them.
_RESET = (
    *("sweep", "tune", "face_model", "data.pretrain_path", "data.subgroup_columns", "data.person_column"),
    *("data.visit_column", "data.interviewer_names", "data.participant_names", "data.other_names"),
    *("rater.ratings", "rater.endpoint", "rater.prompts", "rater.key_variable"),
)
_KEPT_IN_MANIFEST = ("method", "synthetic", "source", "versions", "precision")


def export(folder: ServingFolder, output: str | Path, variant: str) -> epath.Path:
    """Writes the folder, its manifest last. In it, variants have no suffix of a sweep."""
    path = absolute(output)
    require(not folder._is_export, f"{folder.path} is an exported model already.")
    require(variant in folder.variants, f"variant: {variant} is a reference, and is exported with any model.")
    require(not path.exists() or (path.is_dir() and not any(path.iterdir())), f"output: {path} exists already.")
    config = folder._arm(variant)
    name = split_name(variant)[0]
    require(
        not isinstance(folder._registry.estimator(name, config), MayHoldRows),
        f"variant: {variant} is a scikit-learn model, which may hold its training rows, so it is not exported.",
    )
    store, served, metrics = ModelStore(path), {}, {}
    for stored in folder._with_references(variant):
        own, bare = folder._served(stored), split_name(stored)[0]
        runs = {}
        for run, setting in own.runs.items():
            fitted, new_name = folder._stored_model(run), bare + run.removeprefix(stored)
            store.save_model(new_name, Fitted(fitted.model, total_only=fitted.total_only, labelled=fitted.labelled))
            runs[new_name] = _without_paths(setting)
        served[bare] = dataclasses.asdict(dataclasses.replace(own, runs=runs, note=own.note.replace(stored, bare)))
        metrics[bare] = folder.metrics[stored]

    facts = folder._facts_of(variant)
    shared = _shareable(config, name, facts)
    manifest = {key: folder.manifest[key] for key in _KEPT_IN_MANIFEST} | {
        "format_version": FORMAT_VERSION,
        "export_version": EXPORT_VERSION,
        "variant": name,
        "split": folder._results.split,
        "encoder_hashes": {own[:12]: own for own in folder.manifest["encoder_hashes"].values()},
        "facts": {"": dataclasses.asdict(facts)},
        "served": served,
        "profile": folder._profile(),
    }
    write_json(path / "config.json", dataclasses.asdict(shared))
    write_json(path / "metrics.json", {"format_version": FORMAT_VERSION, "variants": metrics})
    write_whole(path / "model-card.md", _card(folder, variant, manifest, metrics, shared).encode())
    checksums.record(path, ["metrics.json"])
    write_json(path / "manifest.json", manifest)
    return path


def _shareable(config: Any, variant: str, facts: Any) -> Any:
    """The config without paths and names. An empty `data.path` would mean the demo."""
    fields, defaults = dotted(config), dotted(type(config)())
    changes = {name: defaults[name] for name in _RESET if name in fields}
    changes |= _without_paths({name: fields[name] for name in _MODELS if name in fields})
    changes |= {"variants": (variant,), "data.path": config.data.path and "(not exported)"}
    if fields.get("scale"):
        changes["scale"] = facts.scale.name
    return config.replace({name: value for name, value in changes.items() if value != fields[name]})


def _without_paths(fields: dict[str, str]) -> dict[str, str]:
    return fields | {name: LOCAL_MODEL for name in _MODELS if names_a_folder(fields.get(name, ""))}


def _card(folder: ServingFolder, variant: str, manifest: dict[str, Any], metrics: dict[str, Any], config: Any) -> str:
    scorer, split = folder._scorer(), manifest["split"]
    main = next(iter(scorer.headline))
    rows = [
        [name, span(*own[split][main]["interval"]), *(mean_and_sd(own[split][metric]) for metric in scorer.headline)]
        for name, own in metrics.items()
    ]
    table = pd.DataFrame(rows, columns=["variant", "95% interval", *scorer.headline.values()])
    table.insert(2, "95% interval", table.pop("95% interval"))
    methods = paragraph(folder, variant).replace(variant, manifest["variant"])
    template = jinja2.Template((Path(__file__).parent / "model_card.txt").read_text("utf-8"), trim_blocks=True)
    return template.render(
        manifest=manifest,
        config=config,
        served=manifest["served"][manifest["variant"]],
        outcome=folder._outcome(variant).description,
        methods=textwrap.fill(methods, 118),
        table=[list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()],
    )
