"""Applies a folder's models to new people."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from psych_core.data.splits import FINAL, run_name
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.errors import InputError, require, require_choice
from psych_core.evaluation.estimates import Sample
from psych_core.evaluation.results import Predictions, ratio
from psych_core.fields import dotted
from psych_core.runs.estimator import Corpus, Estimator, Explainer, UsesEncoders
from psych_core.runs.folder import RunFolder
from psych_core.runs.outcome import Served
from psych_core.runs.outputs import absolute
from psych_core.runs.sweeps import C, split_name
from psych_core.runtime.progress import say

LOCAL_MODEL = "(a local folder)"  # What an exported config has in place of an encoder's path.
FINAL_LEVEL = 0.9  # The coverage of a final model's intervals, unless `uncertainty.level` is set.
# What may differ between training and predicting: how the input is saved, and where the encoder now is.
_OVERRIDABLE = (
    *("data.encoding", "data.id_column", "data.text_column", "data.interviewer_names", "data.participant_names"),
    *("data.other_names", "data.interviewer_column", "data.participant_column", "data.transcriber", "data.language"),
    *("encoder.name", "evidence.encoder", "speech.name", "face_model", "precision"),
    *("rater.ratings", "rater.endpoint", "rater.model", "rater.key_variable", "rater.prompts"),
    *("rater.concurrency", "rater.timeout", "rater.retries", "rater.max_tokens"),
)
_LABELS = ("data.item_columns", "data.total_column", "data.unassessed")
_PEOPLE = ("data.person_column", "data.subgroup_columns", "data.visit_column")


class ServingFolder(RunFolder[C]):
    """A folder whose models predict: the final one of a variant, or else the mean of its seeds and folds."""

    def _variant(self, variant: str | None, evidence: bool = False) -> str:
        """The variant asked for, or else the first; with `evidence`, the first that can explain itself."""
        require(self.variants, f"Every run in {self.path} failed, so it has no model.")
        variant = variant or next(filter(self._explains, self.variants if evidence else ()), self.variants[0])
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
        return trained.for_new_people().replace(kept | dict(overrides or {}))

    def _served(self, variant: str) -> Served:
        if self._is_export:
            return Served(**self.manifest["served"][variant])
        results, outcome, level = self._results, self._outcome(variant), self.config.uncertainty.level
        names = [run_name(variant, *run) for run in results.by_variant[variant]]
        held_out = [rows for _, rows in results.runs(variant, "calibration")]
        if self.config.final:
            names, level = [run_name(variant, 0, FINAL)], level or FINAL_LEVEL
            require(names[0] not in self.manifest["failed"], f"The final model of {variant} failed in training.")
            held_out = list(Sample.of(results, variant).seeds)
        return Served(
            runs={name: self.manifest.get("tuned", {}).get(name, {}) for name in names},
            level=level,
            margins=outcome.margins(held_out, level) if level else [],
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

    def _predicted(self, variant: str, config: C, corpus: Corpus) -> Predictions:
        """The usable rows' predictions, averaged over those of the variant's models that give one."""
        rows = np.arange(len(corpus.examples.ids))
        found = [
            estimator.predict(self._stored_model(name), corpus, rows)
            for estimator, names in self._estimators(variant, config, corpus)
            for name in names
        ]
        values = np.array([own.prediction for own in found])
        return found[0]._replace(prediction=ratio(np.nansum(values, 0), np.isfinite(values).sum(0)))

    def _table_of_predictions(self, variant: str, config: C, corpus: Corpus) -> pd.DataFrame:
        """`id`, and the outcome's columns."""
        served = self._served(variant)
        source = "its final model" if self.config.final else f"{len(served.runs)} model(s)"
        chosen = f"Predicting with the variant {variant}, from {source}."
        best = variant if self._is_export else self._results.best_on_dev
        say(chosen if variant == best else f"{chosen} The report describes {best}, which did best on the dev rows.")
        columns = self._outcome(variant).columns(self._predicted(variant, config, corpus).prediction, served)
        return pd.concat([pd.DataFrame({"id": corpus.examples.ids}), columns], axis=1)

    def _explained(self, variant: str, config: C, corpus: Corpus) -> Any:
        (estimator, names), *others = self._estimators(variant, config, corpus)
        assert isinstance(estimator, Explainer)
        if others:
            say(f"The evidence is from the {len(names)} model(s) with the setting that tune chose most often.")
        return estimator.explain(map(self._stored_model, names), corpus)

    def _outside(self, output: str | Path) -> epath.Path:
        """A path for something that holds transcript text, which a run folder never does."""
        require(
            self.path not in absolute(output).parents,
            f"output: evidence holds transcript text, so it cannot go in {self.path}.",
        )
        return absolute(output)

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

    def _profile(self) -> dict[str, Any]:
        """The training corpus in a few means."""
        return dict(self.manifest["profile"]) if self._is_export else profile(self.examples, self._truth)


def profile(examples: pd.DataFrame, truth: pd.DataFrame) -> dict[str, Any]:
    """Counts, and the mean and SD of the length and of each target. `truth` has a column for each."""
    values = {"length": examples.length} | {str(name): column for name, column in truth.items()}
    spreads = {name: [round(float(own.mean()), 3), round(float(own.std()), 3)] for name, own in values.items()}
    return {"examples": len(examples), "people": int(examples.person.nunique()), "spreads": spreads}
