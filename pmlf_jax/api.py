"""Training, loading and predicting from Python."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Facts
from pmlf_jax.data.inputs import as_in_training
from pmlf_jax.data.sources import load_corpus, read_corpus
from pmlf_jax.estimators.format_1 import upgrade
from pmlf_jax.estimators.registry import ESTIMATORS, REGISTRY
from pmlf_jax.report.metrics import ClassScorer, best_thresholds, decide
from pmlf_jax.report.sections import blend_note, report_sections
from pmlf_jax.report.uncertainty import least_probabilities
from psych_core.report.page import Section
from psych_core.runs import format_1
from psych_core.runs.estimator import Explainer
from psych_core.runs.experiment import Plan
from psych_core.runs.fitted import Fitted
from psych_core.runs.folder import RunFolder
from psych_core.runtime.progress import say

__all__ = ["ESTIMATORS", "Experiment", "load", "prepare", "train"]


class Experiment(RunFolder[Config]):
    """A finished PMLF run folder."""

    _config_type = Config
    _facts_type = Facts
    _registry = REGISTRY

    def predict(
        self,
        path: str | Path,
        variant: str | None = None,
        *,
        evidence: bool = False,
        overrides: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Classifies a manifest's examples, a folder of recordings or one, averaging the variant's seeds and folds.

        `evidence` adds how far the likeliest class's probability falls without each modality and each task.
        """
        variant = self._variant(variant, evidence)
        config, facts = self._arm(variant, overrides)
        corpus = load_corpus(str(path), config.data, config.face_model, facts.tasks)
        say(corpus.examples.summary("examples", "seconds recorded"))
        corpus = as_in_training(corpus, facts)
        estimator = self._estimator(variant, config, corpus)

        predicted = self._mean_prediction(variant, estimator, corpus)
        table = pd.DataFrame({"id": corpus.examples.ids, **dict(zip(facts.classes, predicted.T, strict=True))})
        thresholds = None
        if facts.multi_label:
            thresholds = np.mean([best_thresholds(dev) for _, dev in self._results.runs(variant, "dev")], 0)
        table["label"] = _named(decide(predicted, thresholds), facts.classes)
        if level := config.uncertainty.level:
            least = least_probabilities((rows for _, rows in self._results.runs(variant, "calibration")), level)
            table["label_set"] = _named(predicted >= least, facts.classes)
            for name in np.array(facts.classes)[least == 0]:
                say(f"Too few people have {name} for {level:.0%} coverage, so it is in every set.")
        if evidence:
            assert isinstance(estimator, Explainer)
            hidden = [*facts.modalities, *(f"task_{task}" for task in facts.tasks)]
            table[[f"effect_{name}" for name in hidden]] = estimator.explain(self._models(variant), corpus)
        return self._marked(table, variant)

    def _sections(self, compare: Sequence[str | Path]) -> Iterator[Section]:
        return report_sections(self, compare)

    def _note(self, variant: str) -> str:
        return blend_note(variant, self._models(variant))

    def _scorer(self) -> ClassScorer:
        return ClassScorer(any(facts.comorbid for facts in self._facts.values()))

    def _upgrade(self, model: format_1.Model) -> Fitted:
        return upgrade(model)


def _named(chosen: np.ndarray, classes: Sequence[str]) -> list[str]:
    return [";".join(np.array(classes)[row]) for row in chosen]


def prepare(config: Config | ConfigDict | Mapping[str, Any], embed: bool = False) -> str:
    """Reads and checks the corpus, and returns its summary. `embed` also fills the embedding cache."""
    return Plan(Experiment, Config.of(config), read_corpus).prepare(embed)


def train(
    config: Config | ConfigDict | Mapping[str, Any], workdir: str | Path | None = None, profile: bool = False
) -> Experiment:
    """Runs both stages, evaluates and reports into `workdir`, resuming what is there."""
    return Plan(Experiment, Config.of(config), read_corpus).run(workdir, profile)


def load(workdir: str | Path) -> Experiment:
    """Opens a run folder."""
    return Experiment(workdir)
