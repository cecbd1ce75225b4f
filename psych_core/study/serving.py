"""Applies a folder's models to new people: the final model of a variant, or else the mean of its seeds and folds."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from psych_core.config import AUTO, EACH_ID_A_PERSON, EncoderConfig, SpeechConfig
from psych_core.config.roles import NEW_INPUT, NEW_LABELS, fields_with
from psych_core.data.splits import FINAL, run_name
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.errors import InputError, require, require_choice
from psych_core.estimators.interface import Corpus, Estimator, Explainer, UsesEncoders
from psych_core.estimators.predictions import Predictions
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.outcome import ByModel, PredictionRule, averaged
from psych_core.evaluation.transfer import profile
from psych_core.runs.folder import RunFolder
from psych_core.runs.sharing import LOCAL_MODEL
from psych_core.study.study import Study

FINAL_LEVEL = 0.9  # The coverage of a final model's intervals, unless `uncertainty.level` is set.


def chosen_variant(study: Study, variant: str | None, evidence: bool = False) -> str:
    """Returns the variant asked for, or else the described one. With `evidence`, it must be able to explain itself."""
    require(study.variants, f"Every run in {study.folder.path} failed, so it has no model.")

    def explains(name: str) -> bool:
        return isinstance(study.estimator_of(name), Explainer)

    if variant is None or not variant:
        has_figures = not study.folder.is_export and study.results.models
        in_order = [study.results.described, *study.variants] if has_figures else study.variants
        explainers = filter(explains, in_order) if evidence else iter(())
        variant = str(next(explainers, in_order[0]))
    require_choice("variant", variant, study.stored_variants)
    if evidence and not explains(variant):
        able = next(filter(explains, study.method.registry.estimators))
        raise InputError(f"evidence: {variant} has none. Train with --config.variants={able}.")
    return variant


def config_for_input(study: Study, variant: str, overrides: Mapping[str, Any] | None, labelled: bool = False) -> Any:
    """Returns a variant's config for new people, with the fields that the user has set anew for them."""
    trained = study.config_of(variant)
    allowed = fields_with(NEW_INPUT | NEW_LABELS if labelled else NEW_INPUT, trained)
    for field in overrides or {}:
        require_choice("config field for predicting", field, allowed)
    config = trained.for_new_people()
    if labelled:
        data = trained.data
        # That each id is another person was said of the training corpus alone.
        pattern = "" if data.person_pattern == EACH_ID_A_PERSON else data.person_pattern
        config = config.replace(
            {
                "data.person_column": data.person_column,
                "data.person_pattern": pattern,
                "data.subgroup_columns": data.subgroup_columns,
                "data.visit_column": data.visit_column,
                "data.site_column": AUTO,
            }
        )
    return config.replace(overrides or {})


def prediction_rule(study: Study, variant: str) -> PredictionRule:
    """Returns a variant's runs, margins and thresholds. An export stores them, and a run folder's tables give them."""
    folder, config = study.folder, study.folder.config
    if folder.is_export:
        return PredictionRule(**folder.manifest["served"][variant])
    results, outcome = study.trained, study.outcome(variant)
    conformal = Conformal.of(config.uncertainty, folder.examples)
    names = [run_name(variant, *run) for run in results.by_variant[variant]]
    held_out = [predictions for _, predictions in results.runs(variant, "calibration")]
    votes = config.uncertainty.unit == "people" and not config.final
    if config.final:
        names = [run_name(variant, 0, FINAL)]
        require(names[0] not in folder.manifest["failed"], f"The final model of {variant} failed in training.")
        conformal = dataclasses.replace(conformal, level=conformal.level or FINAL_LEVEL)
        seeds = results.sample(variant).seeds
        held_out = [Predictions(pooled.ids, pooled.targets, pooled.truth, pooled.prediction) for pooled in seeds]
    if folder.thresholds:
        thresholds = np.mean([folder.thresholds[name] for name in names], 0).tolist()
    else:
        thresholds = outcome.thresholds(predictions for _, predictions in results.runs(variant, "dev"))
    return PredictionRule(
        runs={name: folder.manifest["tuned"].get(name, {}) for name in names},
        level=conformal.level,
        margins=outcome.margins(held_out, conformal) if conformal.level else [],
        margins_by_run=[outcome.margins([predictions], conformal) for predictions in held_out] if votes else [],
        thresholds=thresholds,
        note=study.method.note(study, variant),
    )


def estimators_by_setting(
    study: Study, variant: str, rule: PredictionRule, config: Any, corpus: Corpus
) -> Iterator[tuple[Estimator, list[str]]]:
    """Yields an estimator for each setting that `tune` chose, with the names of its runs. The commonest comes first."""
    by_setting: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name, setting in rule.runs.items():
        by_setting.setdefault(tuple(setting.items()), []).append(name)
    for chosen, names in sorted(by_setting.items(), key=lambda pair: -len(pair[1])):
        estimator = study.estimator_of(variant, config.replace(dict(chosen)))
        if isinstance(estimator, UsesEncoders):
            check_encoders(study.folder, estimator.encoders(corpus))
        yield estimator, names


def predicted(
    study: Study, variant: str, rule: PredictionRule, config: Any, corpus: Corpus, can_be_scored: np.ndarray
) -> tuple[Predictions, ByModel]:
    """Returns the mean of a variant's models' predictions, and each model's own. Unmarked examples get NaN."""
    rows = np.flatnonzero(can_be_scored)
    by_name: dict[str, Predictions] = {}
    for estimator, names in estimators_by_setting(study, variant, rule, config, corpus) if len(rows) else ():
        by_name |= {name: estimator.predict(study.folder.model(name), corpus, rows) for name in names}
    truth = corpus.truth()
    targets = next(iter(by_name.values())).targets if by_name else truth.targets
    by_model = np.full((len(rule.runs), len(truth.ids), len(targets)), np.nan)
    true_values = np.full(by_model.shape[1:], np.nan)
    for number, name in enumerate(rule.runs if by_name else ()):
        by_model[number, rows], true_values[rows] = by_name[name].prediction, by_name[name].truth
    return Predictions(truth.ids, targets, true_values, averaged(by_model)), by_model


def training_examples(study: Study, variant: str) -> pd.DataFrame:
    """Returns the rows of `examples.csv` whose labels any of a variant's served models has seen."""
    folder = study.folder
    labels = folder.truth.reindex(folder.examples.id)
    if not folder.scale:  # An arm of a sweep may have only some of the classes.
        labels = labels[list(study.trained.targets(variant))].replace(0, np.nan)
    seen = folder.splits.id if folder.config.final else folder.splits.id[folder.splits.split != "test"]
    return folder.examples[folder.examples.id.isin(seen) & labels.notna().any(axis=1).to_numpy()]


def training_profile(study: Study, variant: str) -> dict[str, Any]:
    """Returns the counts, means and SDs that describe a variant's training examples."""
    folder = study.folder
    if folder.is_export:
        return dict(folder.manifest["profile"])
    examples = training_examples(study, variant)
    return profile(examples, folder.truth.loc[examples.id], folder.scale)


def check_encoders(folder: RunFolder, encoders: Sequence[EncoderConfig | SpeechConfig]) -> None:
    """Raises `InputError` unless the encoders' files are those that the folder's models were trained with."""
    for encoder in encoders:
        require(
            encoder.name != LOCAL_MODEL,
            f"{folder.path} was trained with an encoder in a local folder. Name your copy of it with "
            "--config.encoder.name, --config.evidence.encoder or --config.speech.name.",
        )
        require(
            Checkpoint(encoder).revision in folder.manifest["encoder_hashes"].values(),
            f"the files of the encoder {encoder.name} are not those that {folder.path} was trained with.",
        )
