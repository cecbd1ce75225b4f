"""The verb `export`: a variant's models and baselines as a small folder to hand over, with nothing of one person."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

from etils import epath

from psych_core.config import SMALLEST_GROUP
from psych_core.errors import require
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.interface import LearnsTerms, MayHoldRows
from psych_core.estimators.store import ModelStore
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.outcome import PredictionRule
from psych_core.files.outputs import Output, files_under
from psych_core.files.store import FORMAT_VERSION
from psych_core.files.writing import absolute, write_json, write_whole
from psych_core.report import methods
from psych_core.report.model_card import model_card
from psych_core.runs import checksums
from psych_core.runs.manifest import EXPORT_VERSION
from psych_core.runs.sharing import Redactor, shareable_config, without_paths
from psych_core.runtime.progress import say
from psych_core.study import screening, serving
from psych_core.study.contents import corpus_hash
from psych_core.study.study import Study

_KEPT_IN_MANIFEST = ("method", "synthetic", "source", "versions", "precision", "languages", "layouts", "usual_quality")


def export(study: Study, output: str | Path, variant: str | None) -> epath.Path:
    """Checks that a variant is safe to hand over, and exports it. Its name loses any suffix of a sweep."""
    folder, path = study.folder, absolute(output)
    variant = serving.chosen_variant(study, variant)
    require(not folder.is_export, f"{folder.path} is an exported model already.")
    require(variant in study.variants, f"variant: {variant} is a baseline, and is exported with any model.")
    require(not path.is_file() and not (path / "manifest.json").exists(), f"output: {path} exists already.")
    destination = Output(path, "export", [folder.path])
    require(
        not isinstance(study.estimator_of(variant), MayHoldRows),
        f"variant: {variant} is a scikit-learn model, which may hold its training rows, so it is not exported.",
    )
    require(
        not _knows_rare_terms(study, variant),
        f"{variant} has weights for words that fewer than {SMALLEST_GROUP} people used, such as a patient's name, so "
        f"it is not exported. Fit it again without them: python -m launch.train --config={folder.path / 'config.json'} "
        f"--config.evidence.term_people={SMALLEST_GROUP} --workdir={folder.path}-refitted",
    )
    rare_items = ", ".join(_items_of_few_people(study, variant))
    require(
        not rare_items,
        f"Fewer than {SMALLEST_GROUP} people have a score for {rare_items}. A model would give those scores away, so "
        "it is not exported. Empty those cells, or collect more of them, and train again.",
    )
    with tempfile.TemporaryDirectory() as scratch:
        staged = absolute(scratch)
        _write(study, variant, staged)
        files = sorted(files_under(staged), key=lambda file: file == staged / "manifest.json")
        destination.write_folder({str(file.relative_to(staged)): file.read_bytes() for file in files})
    return path


def _items_of_few_people(study: Study, variant: str) -> list[str]:
    """Returns the scale's items that some of the training people have a score for, but too few to hide among."""
    if not study.folder.scale:
        return []
    examples = serving.training_examples(study, variant)
    is_scored = study.folder.truth.loc[examples.id].notna()
    people = is_scored.groupby(examples.person.to_numpy()).any().sum()
    return list(people.index[people.between(1, SMALLEST_GROUP - 1)])


def _knows_rare_terms(study: Study, variant: str) -> bool:
    """Tells whether any of a variant's models has weights for words that only a few people used."""
    for setting in serving.prediction_rule(study, variant).runs.values():
        estimator = study.estimator_of(variant, study.config_of(variant).replace(setting))
        if isinstance(estimator, LearnsTerms) and estimator.knows_rare_terms:
            return True
    return False


def _write(study: Study, variant: str, path: epath.Path) -> None:
    """Writes the models, config, metrics, model card and manifest of an export into an empty folder."""
    folder, store = study.folder, ModelStore(path)
    served, metrics = {}, {}
    for stored in study.with_baselines(variant):
        name, _ = split_name(stored)
        if _knows_rare_terms(study, stored):
            say(f"The baseline {name} is left out, since it has weights for words that only a few people used.")
            continue
        served[name] = dataclasses.asdict(_copy_models(study, stored, store))
        metrics[name] = study.expected_metrics(stored)

    name, _ = split_name(variant)
    config = shareable_config(serving.config_for_input(study, variant, None)).replace({"variants": (name,)})
    if folder.scale:
        config = config.replace({"scale": folder.scale.name})
    manifest = {key: folder.manifest[key] for key in _KEPT_IN_MANIFEST} | {
        "format_version": FORMAT_VERSION,
        "export_version": EXPORT_VERSION,
        "variant": name,
        "split": study.split,
        "encoder_hashes": {revision[:12]: revision for revision in folder.manifest["encoder_hashes"].values()},
        "facts": {"": dataclasses.asdict(study.facts_of(variant))},
        "served": served,
        "profile": serving.training_profile(study, variant),
        "checks": [check._asdict() for check in study.stored_checks],
        "familiar": _familiar(folder.manifest["familiar"], variant),
    }
    if folder.contents is not None:
        manifest["corpus_hash"] = corpus_hash(folder.contents.hash)
    outcome = study.outcome(variant)
    paragraph = methods.paragraph(folder, study.results, variant, outcome, ()).replace(variant, name)
    card = model_card(
        manifest, config, metrics, outcome, Redactor(folder.config)(paragraph), screening.cautions(study, variant)
    )
    write_json(path / "config.json", dataclasses.asdict(config))
    write_json(path / "metrics.json", {"format_version": FORMAT_VERSION, "variants": metrics})
    write_whole(path / "model-card.md", card.encode())
    checksums.record(path, ["metrics.json"])
    write_json(path / "manifest.json", manifest)


def _familiar(stored: dict[str, Any], variant: str) -> dict[str, Any]:
    """Returns the summaries of one variant's training data, under the name that it has in an export."""
    summaries = stored["summaries"].get(stored["of_variant"].get(variant), {})
    return {"summaries": {"exported": summaries}, "of_variant": {split_name(variant)[0]: "exported"}}


def _copy_models(study: Study, variant: str, store: ModelStore) -> PredictionRule:
    """Copies a variant's models without their held-out predictions and diagnostics, which describe individuals."""
    name, _ = split_name(variant)
    served, runs = serving.prediction_rule(study, variant), {}
    for run, setting in served.runs.items():
        fitted, new_name = study.folder.model(run), name + run.removeprefix(variant)
        store.save_model(new_name, Fitted(fitted.model, total_only=fitted.total_only, labelled=fitted.labelled))
        runs[new_name] = without_paths(setting, study.folder.config)
    return dataclasses.replace(served, runs=runs, note=served.note.replace(variant, name))
