"""Applies a folder's models to new people."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from psych_core.config import EACH_ID_A_PERSON
from psych_core.data.splits import FINAL, run_name
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.languages import ONE_LANGUAGE, language_of
from psych_core.errors import InputError, require, require_choice
from psych_core.evaluation.predictions import Predictions
from psych_core.fields import dotted
from psych_core.files.outputs import Output
from psych_core.files.writing import absolute
from psych_core.runs.estimator import Corpus, Estimator, Explainer, UsesEncoders
from psych_core.runs.folder import RunFolder
from psych_core.runs.outcome import ByModel, Served, averaged
from psych_core.runs.sharing import LOCAL_MODEL
from psych_core.runs.sweeps import C, split_name
from psych_core.runtime.progress import say
from psych_core.scales.scale import TOTAL, Scale
from psych_core.scales.totals import whole_true_totals

FINAL_LEVEL = 0.9  # The coverage of a final model's intervals, unless `uncertainty.level` is set.
# What may differ between training and predicting: how the input is saved, and where the encoder now is.
_OVERRIDABLE = (
    *("data.encoding", "data.id_column", "data.text_column", "data.interviewer_names", "data.participant_names"),
    *("data.other_names", "data.interviewer_column", "data.participant_column", "data.transcriber", "data.language"),
    "data.sheet",
    *("encoder.name", "evidence.encoder", "speech.name", "face_model", "precision"),
    *("rater.ratings", "rater.endpoint", "rater.model", "rater.key_variable", "rater.prompts"),
    *("rater.concurrency", "rater.timeout", "rater.retries", "rater.max_tokens"),
)
_LABELS = ("data.item_columns", "data.total_column", "data.unassessed", "data.item_coding", "data.total_from")
_PEOPLE = ("data.person_column", "data.person_pattern", "data.subgroup_columns", "data.visit_column")


class ServingFolder(RunFolder[C]):
    """A folder whose models predict: the final one of a variant, or else the mean of its seeds and folds."""

    def _variant(self, variant: str | None, evidence: bool = False) -> str:
        """Returns the variant asked for, or else the described one; for `evidence`, one that can explain itself."""
        require(self.variants, f"Every run in {self.path} failed, so it has no model.")
        has_figures = not self._is_export and self._results.models
        in_order = [self._results.described, *self.variants] if has_figures else self.variants
        variant = variant or next(filter(self._explains, in_order if evidence else ()), in_order[0])
        require_choice("variant", variant, self._stored_variants)
        if evidence and not self._explains(variant):
            able = next(filter(self._explains, self._registry.estimators))
            raise InputError(f"evidence: {variant} has none. Train with --config.variants={able}.")
        return variant

    def _explains(self, variant: str) -> bool:
        return isinstance(self._registry.estimator(split_name(variant)[0], self.config), Explainer)

    def _arm(self, variant: str, overrides: Mapping[str, Any] | None = None, labelled: bool = False) -> C:
        """The config that a variant was trained with, ready for new people, who may be `labelled`."""
        trained = self._arm_of(variant).config
        fields = dotted(trained)
        allowed = [name for name in (*_OVERRIDABLE, *((*_LABELS, *_PEOPLE) if labelled else ())) if name in fields]
        for field in overrides or {}:
            require_choice("config field for predicting", field, allowed)
        kept = {name: fields[name] for name in _PEOPLE} if labelled else {}
        if kept.get("data.person_pattern") == EACH_ID_A_PERSON:  # That was said of the training corpus's ids.
            kept["data.person_pattern"] = ""
        return trained.for_new_people().replace(kept | dict(overrides or {}))

    def _served(self, variant: str) -> Served:
        if self._is_export:
            return Served(**self.manifest["served"][variant])
        results, outcome, conformal = self._trained, self._outcome(variant), self._conformal
        names = [run_name(variant, *run) for run in results.by_variant[variant]]
        held_out = [rows for _, rows in results.runs(variant, "calibration")]
        votes = self.config.uncertainty.unit == "people" and not self.config.final
        if self.config.final:
            names = [run_name(variant, 0, FINAL)]
            require(names[0] not in self.manifest["failed"], f"The final model of {variant} failed in training.")
            conformal = dataclasses.replace(conformal, level=conformal.level or FINAL_LEVEL)
            seeds = results.sample(variant).seeds
            held_out = [Predictions(pooled.ids, pooled.targets, pooled.truth, pooled.prediction) for pooled in seeds]
        return Served(
            runs={name: self.manifest.get("tuned", {}).get(name, {}) for name in names},
            level=conformal.level,
            margins=outcome.margins(held_out, conformal) if conformal.level else [],
            margins_by_run=[outcome.margins([rows], conformal) for rows in held_out] if votes else [],
            thresholds=outcome.thresholds(rows for _, rows in results.runs(variant, "dev")),
            note=self._note(variant),
        )

    def _estimators(self, variant: str, config: C, corpus: Corpus) -> Iterator[tuple[Estimator, list[str]]]:
        """An estimator for each setting that `tune` chose, with its runs; the commonest first."""
        by_setting: dict[tuple[tuple[str, str], ...], list[str]] = {}
        for name, setting in self._served(variant).runs.items():
            by_setting.setdefault(tuple(setting.items()), []).append(name)
        for chosen, names in sorted(by_setting.items(), key=lambda pair: -len(pair[1])):
            estimator = self._registry.estimator(split_name(variant)[0], config.replace(dict(chosen)))
            for encoder in estimator.encoders(corpus) if isinstance(estimator, UsesEncoders) else ():
                require(
                    encoder.name != LOCAL_MODEL,
                    f"{self.path} was trained with an encoder in a local folder. Name your copy of it with "
                    "--config.encoder.name, --config.evidence.encoder or --config.speech.name.",
                )
                require(
                    Checkpoint(encoder).revision in self.manifest["encoder_hashes"].values(),
                    f"the files of the encoder {encoder.name} are not those that {self.path} was trained with.",
                )
            yield estimator, names

    def _why_not_scored(self, variant: str, corpus: Any) -> np.ndarray:
        """Returns, for each example, why the model cannot be applied to it. An empty reason means that it can."""
        reasons = np.full(len(corpus.examples.ids), "", object)
        language = ONE_LANGUAGE.get(self._arm_of(variant).config.encoder.model)
        if language and self.manifest.get("languages") == [language]:
            for row, spoken in enumerate(map(language_of, corpus.words_by_example())):
                if spoken not in ("", language):
                    reasons[row] = f"The words are in the language {spoken}, and the model knows only {language}."
        return reasons

    def _predicted(self, variant: str, config: C, corpus: Corpus) -> tuple[Predictions, ByModel]:
        """Returns the mean of a variant's models' predictions, and each model's own."""
        rows = np.arange(len(corpus.examples.ids))
        by_name = {
            name: estimator.predict(self._stored_model(name), corpus, rows)
            for estimator, names in self._estimators(variant, config, corpus)
            for name in names
        }
        by_model = np.array([by_name[name].prediction for name in self._served(variant).runs], float)
        return next(iter(by_name.values()))._replace(prediction=averaged(by_model)), by_model

    def _table_of_predictions(self, variant: str, config: C, corpus: Corpus) -> tuple[pd.DataFrame, np.ndarray]:
        """Returns `id` with the outcome's columns, and why each row that has no prediction has none."""
        served = self._served(variant)
        source = "its final model" if self.config.final else f"{len(served.runs)} model(s)"
        chosen = f"Predicting with the variant {variant}, from {source}."
        described = self._variant(None)
        say(chosen if variant == described else f"{chosen} The report describes {described}.")
        _, by_model = self._predicted(variant, config, corpus)
        reasons = self._why_not_scored(variant, corpus)
        by_model[:, reasons != ""] = np.nan
        for reason, count in Counter(reasons[reasons != ""]).items():
            say(f"No prediction for {count:,} of {len(reasons):,} examples. {reason}")
        columns = self._outcome(variant).columns(by_model, served)
        return pd.concat([pd.DataFrame({"id": corpus.examples.ids}), columns], axis=1), reasons

    def _explained(self, variant: str, config: C, corpus: Corpus) -> Any:
        (estimator, names), *others = self._estimators(variant, config, corpus)
        assert isinstance(estimator, Explainer)
        if others:
            say(f"The evidence is from the {len(names)} model(s) with the setting that tune chose most often.")
        return estimator.explain(map(self._stored_model, names), corpus)

    def _page(self, page: str | Path, source: Any) -> Output:
        """Opens the output for something that holds transcript text, which a run folder never does."""
        require(
            self.path not in absolute(page).parents,
            f"output: evidence holds transcript text, so it cannot go in {self.path}.",
        )
        return Output(page, "predict", [source] if isinstance(source, str | os.PathLike) else [])

    def _marked(self, predictions: pd.DataFrame, variant: str) -> pd.DataFrame:
        """Names the variant in `attrs`, and marks the predictions of a model that has seen only the demo."""
        if self.manifest["synthetic"]:
            say("Warning: this model was trained on SYNTHETIC demo data; its predictions mean nothing for real people.")
            predictions = predictions.assign(synthetic=True)
        predictions.attrs["variant"] = variant
        return predictions

    def _with_references(self, variant: str) -> list[str]:
        """A variant, and the stored references of its arm."""
        references = [name for name in self._stored_variants if name not in self.variants and name != variant]
        own = self._arm_of(variant).reference_suffix(self._registry.reference_fields)
        return [variant, *(name for name in references if split_name(name)[1] == own)]

    def _developed_on(self, variant: str) -> pd.DataFrame:
        """Returns the rows of `examples.csv` whose labels any of a variant's served models has seen."""
        labels = self._truth.reindex(self.examples.id)
        if not self._facts_of(variant).scale:  # An arm of a sweep may have only some of the classes.
            labels = labels[list(self._trained.targets(variant))].replace(0, np.nan)
        in_a_fold = self.splits.id if self.config.final else self.splits.id[self.splits.split != "test"]
        return self.examples[self.examples.id.isin(in_a_fold) & labels.notna().any(axis=1).to_numpy()]

    def _profile(self, variant: str) -> dict[str, Any]:
        """Returns a variant's training examples in a few means."""
        if self._is_export:
            return dict(self.manifest["profile"])
        examples = self._developed_on(variant)
        return profile(examples, self._truth.loc[examples.id], self._facts_of(variant).scale)


def profile(examples: pd.DataFrame, truth: pd.DataFrame, scale: Scale | None) -> dict[str, Any]:
    """Counts, and the mean and SD of the length and of each target. `truth` has a column for each."""
    if scale:
        truth = truth.assign(**{TOTAL: whole_true_totals(truth.to_numpy(), scale)})
    values = {"length": examples.length} | {str(name): column for name, column in truth.items()}
    spreads = {name: [round(float(own.mean()), 3), round(float(own.std()), 3)] for name, own in values.items()}
    return {"examples": len(examples), "people": int(examples.person.nunique()), "spreads": spreads}
