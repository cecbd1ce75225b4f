"""A variant's models and references as a small folder to hand over, with nothing of any one person."""

import dataclasses
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from etils import epath

from psych_core.config import SMALLEST_GROUP
from psych_core.errors import require
from psych_core.evaluation.comparison import span
from psych_core.files.outputs import Output, files_under
from psych_core.files.writing import absolute, write_json, write_whole
from psych_core.report.study import paragraph
from psych_core.runs import checksums
from psych_core.runs.contents import CONTENTS, corpus_hash
from psych_core.runs.estimator import LearnsTerms, MayHoldRows
from psych_core.runs.fitted import Fitted
from psych_core.runs.manifest import EXPORT_VERSION
from psych_core.runs.serving import ServingFolder
from psych_core.runs.sharing import Redactor, shareable_config, without_paths
from psych_core.runs.store import FORMAT_VERSION, ModelStore
from psych_core.runs.summary import mean_and_sd
from psych_core.runs.sweeps import split_name
from psych_core.runtime.progress import say

_KEPT_IN_MANIFEST = ("method", "synthetic", "source", "versions", "precision", "languages")


def export(folder: ServingFolder, output: str | Path, variant: str) -> epath.Path:
    """Writes the folder, its manifest last. In it, variants have no suffix of a sweep."""
    path = absolute(output)
    require(not folder._is_export, f"{folder.path} is an exported model already.")
    require(variant in folder.variants, f"variant: {variant} is a reference, and is exported with any model.")
    require(not path.is_file() and not (path / "manifest.json").exists(), f"output: {path} exists already.")
    destination = Output(path, "export", [folder.path])
    require(
        not isinstance(folder._registry.estimator(split_name(variant)[0], folder._arm(variant)), MayHoldRows),
        f"variant: {variant} is a scikit-learn model, which may hold its training rows, so it is not exported.",
    )
    require(
        not _knows_rare_terms(folder, variant),
        f"{variant} has weights for words that fewer than {SMALLEST_GROUP} people used, such as a patient's name, so "
        f"it is not exported. Fit it again without them: python -m launch.train --config={folder.path / 'config.json'} "
        f"--config.evidence.term_people={SMALLEST_GROUP} --workdir={folder.path}-refitted",
    )
    with tempfile.TemporaryDirectory() as scratch:
        staged = absolute(scratch)
        _write(folder, variant, staged)
        files = sorted(files_under(staged), key=lambda file: file == staged / "manifest.json")
        destination.write_folder({str(file.relative_to(staged)): file.read_bytes() for file in files})
    return path


def _knows_rare_terms(folder: ServingFolder, variant: str) -> bool:
    config = folder._arm(variant)
    settings = folder._served(variant).runs.values()
    estimators = (folder._registry.estimator(split_name(variant)[0], config.replace(setting)) for setting in settings)
    return any(isinstance(estimator, LearnsTerms) and estimator.knows_rare_terms for estimator in estimators)


def _write(folder: ServingFolder, variant: str, path: epath.Path) -> None:
    store, served, metrics = ModelStore(path), {}, {}
    for stored in folder._with_references(variant):
        bare = split_name(stored)[0]
        if _knows_rare_terms(folder, stored):
            say(f"The reference {bare} is left out, since it has weights for words that only a few people used.")
            continue
        serving, runs = folder._served(stored), {}
        for run, setting in serving.runs.items():
            fitted, new_name = folder._stored_model(run), bare + run.removeprefix(stored)
            store.save_model(new_name, Fitted(fitted.model, total_only=fitted.total_only, labelled=fitted.labelled))
            runs[new_name] = without_paths(setting)
        served[bare] = dataclasses.asdict(
            dataclasses.replace(serving, runs=runs, note=serving.note.replace(stored, bare))
        )
        metrics[bare] = folder._expected(stored)

    name, facts = split_name(variant)[0], folder._facts_of(variant)
    config = shareable_config(folder._arm(variant)).replace({"variants": (name,)})
    if facts.scale:
        config = config.replace({"scale": facts.scale.name})
    manifest = {key: value for key, value in folder.manifest.items() if key in _KEPT_IN_MANIFEST} | {
        "format_version": FORMAT_VERSION,
        "export_version": EXPORT_VERSION,
        "variant": name,
        "split": folder._split,
        "encoder_hashes": {revision[:12]: revision for revision in folder.manifest["encoder_hashes"].values()},
        "facts": {"": dataclasses.asdict(facts)},
        "served": served,
        "profile": folder._profile(variant),
    }
    if (folder.path / CONTENTS).exists():
        manifest["corpus_hash"] = corpus_hash(folder._table(CONTENTS).hash)
    write_json(path / "config.json", dataclasses.asdict(config))
    write_json(path / "metrics.json", {"format_version": FORMAT_VERSION, "variants": metrics})
    card = _card(folder, variant, manifest, metrics, config)
    write_whole(path / "model-card.md", card.encode())
    checksums.record(path, ["metrics.json"])
    write_json(path / "manifest.json", manifest)


def _card(folder: ServingFolder, variant: str, manifest: dict[str, Any], metrics: dict[str, Any], config: Any) -> str:
    scorer, split = folder._scorer(), manifest["split"]
    main = next(iter(scorer.headline))
    rows = [
        [name, span(*own[split][main]["interval"]), *(mean_and_sd(own[split][metric]) for metric in scorer.headline)]
        for name, own in metrics.items()
    ]
    table = pd.DataFrame(rows, columns=["variant", "95% interval", *scorer.headline.values()])
    table.insert(2, "95% interval", table.pop("95% interval"))
    methods = Redactor(folder.config)(paragraph(folder, variant).replace(variant, manifest["variant"]))
    template = jinja2.Template((Path(__file__).parent / "model_card.txt").read_text("utf-8"), trim_blocks=True)
    return template.render(
        manifest=manifest,
        config=config,
        served=manifest["served"][manifest["variant"]],
        outcome=folder._outcome(variant).description,
        methods=textwrap.fill(methods, 118),
        table=[list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()],
    )
