"""Training, loading and predicting from Python."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import index_corpus, load_corpus
from pmlf_jax.data.inputs import as_in_training
from pmlf_jax.estimators.readout import Readout
from pmlf_jax.estimators.stage_2 import Classification
from pmlf_jax.report.metrics import ClassScorer, best_thresholds, decide
from pmlf_jax.report.sections import report_sections
from pmlf_jax.report.uncertainty import least_probabilities
from pmlf_jax.study import ClipStudy
from psych_core.report.page import Section
from psych_core.runs.experiment import Plan
from psych_core.runs.folder import RunFolder
from psych_core.runtime.progress import say
from psych_core.training.trainer import Predictor


class Experiment(RunFolder[Config]):
    """A finished PMLF run folder."""

    _config_type = Config

    def predict(
        self,
        path: str | Path,
        variant: str | None = None,
        *,
        evidence: bool = False,
        overrides: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Classifies a manifest's examples, averaging the probabilities of the variant's seeds and folds.

        `evidence` adds how far the likeliest class's probability falls without each modality and each task.
        """
        variant = self._variant(variant)
        config, facts = self._arm(variant, overrides)
        corpus = load_corpus(index_corpus(str(path), config.data, "input"), config.data)
        say(corpus.examples.summary("examples", "seconds recorded"))
        runs, classes, multi_label = self._results.by_variant[variant], facts["classes"], facts["multi_label"]
        constants = self._model(variant, next(iter(runs))).constants
        widths = {name: len(constants[name]["mean"]) for name in facts["modalities"]}
        recordings = as_in_training(
            corpus, facts, widths, lambda: self._encoder(config.encoder, config.precision), str(path)
        )

        rows = np.arange(recordings.examples)
        stage = Classification(recordings, np.zeros((len(rows), len(classes)), bool), multi_label, config)
        predictor, readout = (
            Predictor(stage.method, stage.loader, config.train.batch_size),
            Readout(recordings, multi_label, config),
        )
        models = (self._model(variant, run) for run in runs)
        views = np.mean([readout(predictor(model, rows), rows, model.extras) for model in models], 0)
        predicted = views[:, 0]
        thresholds = np.mean([best_thresholds(splits["dev"]) for splits in runs.values()], 0) if multi_label else None
        table = pd.DataFrame({"id": corpus.examples.ids, **dict(zip(classes, predicted.T, strict=True))})
        table["label"] = _named(decide(predicted, thresholds), classes)
        if level := config.uncertainty.level:
            least = least_probabilities((splits["calibration"] for splits in runs.values()), level)
            table["label_set"] = _named(predicted >= least, classes)
            for name in np.array(classes)[least == 0]:
                say(f"Too few people have {name} for {level:.0%} coverage, so it is in every set.")
        if evidence:
            likeliest = views[rows, :, predicted.argmax(1)]
            hidden = [*facts["modalities"], *(f"task_{task}" for task in facts["tasks"])]
            table[[f"effect_{name}" for name in hidden]] = likeliest[:, :1] - likeliest[:, 1:]
        return self._labelled(table)

    def _sections(self, compare: Sequence[str | Path]) -> Iterator[Section]:
        return report_sections(self, compare)

    def _scorer(self) -> ClassScorer:
        return ClassScorer(any(facts["comorbid"] for facts in self.manifest["facts"].values()))


def _named(chosen: np.ndarray, classes: list[str]) -> list[str]:
    return [";".join(np.array(classes)[row]) for row in chosen]


def prepare(config: Config | ConfigDict | Mapping[str, Any], embed: bool = False) -> str:
    """Reads and checks the corpus, and returns its summary. `embed` also fills the embedding cache."""
    return Plan(Config.of(config), ClipStudy).prepare(embed)


def train(
    config: Config | ConfigDict | Mapping[str, Any], workdir: str | Path | None = None, profile: bool = False
) -> Experiment:
    """Runs both stages, evaluates and reports into `workdir`, resuming what is there."""
    return Plan(Config.of(config), ClipStudy).run(Experiment, workdir, profile)


def load(workdir: str | Path) -> Experiment:
    """Opens a run folder."""
    return Experiment(workdir)
