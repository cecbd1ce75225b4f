"""Training, loading and predicting from Python."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from mtsp_jax.config import EVIDENCE, Config, InterviewDataConfig
from mtsp_jax.data.corpus import Corpus, load_inputs
from mtsp_jax.data.scale import TOTAL, Scale, scale_from_json
from mtsp_jax.data.sources import index_inputs
from mtsp_jax.estimators.evidence import EvidenceLearner
from mtsp_jax.report.evidence import evidence_columns, evidence_page
from mtsp_jax.report.metrics import ItemScorer
from mtsp_jax.report.sections import report_sections
from mtsp_jax.report.uncertainty import half_widths, intervals
from mtsp_jax.study import InterviewStudy, make_learner
from psych_core.data.files import existing
from psych_core.errors import require
from psych_core.report.page import Section
from psych_core.runs.experiment import Plan
from psych_core.runs.folder import RunFolder
from psych_core.runs.outputs import write_whole
from psych_core.runs.sweeps import split_name
from psych_core.runtime.progress import say
from psych_core.training.trainer import Predictor


class Experiment(RunFolder[Config]):
    """A finished MTSP run folder."""

    _config_type = Config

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

        `evidence` adds the turns that drove each item; `page` names an HTML file that then marks them up.
        """
        if evidence and not variant:
            variant = next((name for name in self.variants if split_name(name)[0] == EVIDENCE), None)
        variant = self._variant(variant)
        config, facts = self._arm(variant, overrides)
        scale, name, runs = self._scale, split_name(variant)[0], self._results.by_variant[variant]
        require(
            name == EVIDENCE or not evidence, f"evidence: {variant} has none. Train with --config.variants={EVIDENCE}."
        )
        corpus = _read_inputs(path, dataclasses.replace(config.data, speakers=facts["speakers"]), scale)

        learner = make_learner(name, corpus, scale, config, self._encoder(config.encoder_for(name), config.precision))
        predictor, rows = (
            Predictor(learner.method, learner.loader, config.train.batch_size),
            np.arange(len(corpus.turns)),
        )
        models = [self._model(variant, run) for run in runs]
        scores = scale.low + scale.span * np.mean(
            [predictor(learner.adopt(model), rows)["fraction"] for model in models], 0
        )
        predicted = pd.DataFrame(np.c_[scores, scores.sum(1)], columns=[*scale.names, TOTAL])
        table = pd.DataFrame({"id": corpus.examples.ids}).join(predicted)
        if level := config.uncertainty.level:
            half = half_widths((splits["calibration"] for splits in runs.values()), level)
            for end, values in zip(("low", "high"), intervals(predicted.to_numpy(), half, scale), strict=True):
                table = table.join(pd.DataFrame(values, columns=predicted.columns).add_suffix(f"_{end}"))
        if evidence and isinstance(learner, EvidenceLearner):
            effects = learner.reading.influence([model.extras for model in models])
            table = table.join(evidence_columns(corpus.turns, effects, scale.names))
            if page:
                content = evidence_page(table, corpus.turns, effects, scale.names, self.manifest["synthetic"])
                write_whole(self._outside(page), content.encode())
        return self._labelled(table)

    @property
    def _scale(self) -> Scale:
        return scale_from_json(next(iter(self.manifest["facts"].values()))["scale"])

    def _sections(self, compare: Sequence[str | Path]) -> Iterator[Section]:
        return report_sections(self, self._scale, compare)

    def _scorer(self) -> ItemScorer:
        return ItemScorer()


def _read_inputs(path: str | Path, config: InterviewDataConfig, scale: Scale) -> Corpus:
    corpus = load_inputs(index_inputs(existing(path, "input"), config, scale), config, str(path))
    for identity, turns in zip(corpus.examples.identities, corpus.turns, strict=True):
        require(turns, f"{identity.place}: no turn is the {config.speakers}'s, whose turns the model reads.")
    say(corpus.examples.summary("interviews", "turns in an interview"))
    return corpus


def prepare(config: Config | ConfigDict | Mapping[str, Any], embed: bool = False) -> str:
    """Reads and checks the corpus, and returns its summary. `embed` also fills the embedding cache."""
    return Plan(Config.of(config), InterviewStudy).prepare(embed)


def train(
    config: Config | ConfigDict | Mapping[str, Any], workdir: str | Path | None = None, profile: bool = False
) -> Experiment:
    """Trains, evaluates and reports into `workdir`, resuming what is there."""
    return Plan(Config.of(config), InterviewStudy).run(Experiment, workdir, profile)


def load(workdir: str | Path) -> Experiment:
    """Opens a run folder."""
    return Experiment(workdir)
