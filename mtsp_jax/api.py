"""Training, loading and predicting from Python."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from mtsp_jax.config import SAME_ENCODER, Config
from mtsp_jax.data.corpus import Corpus, Facts
from mtsp_jax.data.prepared import load_inputs, read_corpus
from mtsp_jax.data.ratings import with_ratings
from mtsp_jax.data.scale import TOTAL, Scale
from mtsp_jax.estimators.format_1 import upgrade, without_unlearned
from mtsp_jax.estimators.rater import ReadsRatings
from mtsp_jax.estimators.registry import ESTIMATORS, REGISTRY
from mtsp_jax.model.losses import labelled_items
from mtsp_jax.report.evidence import evidence_columns, evidence_page
from mtsp_jax.report.metrics import ItemScorer
from mtsp_jax.report.sections import report_sections
from mtsp_jax.report.uncertainty import half_widths, intervals
from mtsp_jax.report.unlearned import why_unscored
from psych_core.data.splits import make_folds
from psych_core.report.page import Section
from psych_core.runs import format_1
from psych_core.runs.estimator import Explainer
from psych_core.runs.experiment import Plan
from psych_core.runs.fitted import Fitted, Labelled
from psych_core.runs.folder import RunFolder
from psych_core.runs.outputs import write_whole
from psych_core.runtime.progress import say

__all__ = ["ESTIMATORS", "Experiment", "load", "prepare", "train"]


class Experiment(RunFolder[Config]):
    """A finished MTSP run folder."""

    _config_type = Config
    _facts_type = Facts
    _registry = REGISTRY

    def predict(
        self,
        path: str | Path,
        variant: str | None = None,
        *,
        evidence: bool = False,
        page: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Scores a transcript, a folder of them or a table, averaging the variant's seeds and folds.

        `evidence` adds the turns that drove each item; `page` names an HTML file that then marks them up. An item
        that the variant did not learn stays empty, and a column `note` says why.
        """
        variant = self._variant(variant, evidence)
        config, facts = self._arm(variant, overrides)
        scale = facts.scale
        corpus = load_inputs(path, dataclasses.replace(config.data, speakers=facts.speakers), scale)
        estimator = self._estimator(variant, config, corpus)
        if isinstance(estimator, ReadsRatings):
            calibrated_for = self._arm(variant)[0].rater.model
            if calibrated_for not in ("", config.rater.model):
                say(f"Warning: {variant} was calibrated for {calibrated_for}, whose habits may be other ones.")
            corpus = with_ratings(corpus, config)
        say(corpus.summary())

        targets = [*scale.names, TOTAL]
        predicted = self._mean_prediction(variant, estimator, corpus)
        table = pd.DataFrame({"id": corpus.examples.ids}).join(pd.DataFrame(predicted, columns=targets))
        if level := config.uncertainty.level:
            half = half_widths((rows for _, rows in self._results.runs(variant, "calibration")), level)
            low, high = intervals(predicted, half, scale)
            table = table.join(pd.DataFrame(low, columns=targets).add_suffix("_low"))
            table = table.join(pd.DataFrame(high, columns=targets).add_suffix("_high"))
        if evidence:
            assert isinstance(estimator, Explainer)
            effects = estimator.explain(self._models(variant), corpus)
            table = table.join(evidence_columns(corpus.turns, effects, scale.names))
        if note := self._note(variant):
            say(note)
            table["note"] = note
        if not corpus.usable.all():
            table["note"] = np.where(corpus.usable, note, "The language model gave no rating.")
        if evidence and page:
            content = evidence_page(table, corpus.turns, effects, scale.names, self.manifest["synthetic"], note)
            write_whole(self._outside(page), content.encode())
        return self._marked(table, variant)

    @property
    def _scale(self) -> Scale:
        return next(iter(self._facts.values())).scale

    def _labelled(self, *runs: tuple[int, int]) -> Labelled:
        """The items that the training rows of any of these seeds and folds have."""
        train = self.splits[self.splits.split == "train"]
        ids = train.id[pd.MultiIndex.from_frame(train[["seed", "fold"]]).isin(runs)]
        return labelled_items(self._truth.loc[ids.unique(), self._scale.names].to_numpy())

    def _note(self, variant: str) -> str:
        predicted = self._results.pooled(variant, "dev").prediction[:, :-1]
        labelled = self._labelled(*self._results.by_variant[variant])
        return why_unscored(variant, np.isfinite(predicted).any(0), labelled, self._scale)

    def _model(self, variant: str, run: tuple[int, int]) -> Fitted:
        fitted = super()._model(variant, run)
        return fitted if fitted.labelled else dataclasses.replace(fitted, labelled=self._labelled(run))  # Format 1.

    def _upgrade_predictions(self, predictions: pd.DataFrame) -> pd.DataFrame:
        return without_unlearned(predictions, self._labelled, self._scale)

    def _arm(self, variant: str, overrides: Mapping[str, Any] | None = None) -> tuple[Config, Facts]:
        config, facts = super()._arm(variant, overrides)
        if self.manifest["format_version"] == 1 and "[encoder.name=" in variant:  # There it served `evidence` too.
            config = config.replace({"evidence.encoder": SAME_ENCODER})
        return config, facts

    def _sections(self, compare: Sequence[str | Path]) -> Iterator[Section]:
        return report_sections(self, self._scale, compare)

    def _scorer(self) -> ItemScorer:
        return ItemScorer()

    def _upgrade(self, model: format_1.Model) -> Fitted:
        return upgrade(model, self._scale)


def prepare(config: Config | ConfigDict | Mapping[str, Any], embed: bool = False) -> str:
    """Reads and checks the corpus, and returns its summary. `embed` also fills the caches of embeddings and ratings."""
    typed = Config.of(config)
    return Plan(Experiment, typed, _read if embed or not typed.rater.endpoint else read_corpus).prepare(embed)


def train(
    config: Config | ConfigDict | Mapping[str, Any], workdir: str | Path | None = None, profile: bool = False
) -> Experiment:
    """Trains, evaluates and reports into `workdir`, resuming what is there."""
    return Plan(Experiment, Config.of(config), _read).run(workdir, profile)


def load(workdir: str | Path) -> Experiment:
    """Opens a run folder."""
    return Experiment(workdir)


def _read(config: Config) -> Corpus:
    corpus = read_corpus(config)
    estimators = (REGISTRY.estimator(variant, config) for variant in config.variants)
    if not config.rater.has_source and not any(isinstance(one, ReadsRatings) for one in estimators):
        return corpus
    corpus.check(config.folds)  # Before anything is sent.
    make_folds(corpus.examples.for_splitting(), config)
    return with_ratings(corpus, config)
