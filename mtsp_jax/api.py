"""Training, loading and predicting from Python."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import load_inputs
from mtsp_jax.data.sources import index_inputs
from mtsp_jax.metrics import ItemScorer
from mtsp_jax.scale import TOTAL, scale_from_json
from mtsp_jax.study import InterviewStudy, make_learner
from psych_core.data.files import existing
from psych_core.errors import require
from psych_core.progress import say
from psych_core.runs.experiment import Plan
from psych_core.runs.folder import RunFolder
from psych_core.runs.sweeps import split_name
from psych_core.training.trainer import Predictor


class Experiment(RunFolder[Config]):
    """A finished MTSP run folder."""

    _config_type = Config

    def predict(
        self, path: str | Path, variant: str | None = None, overrides: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Scores a transcript, a folder of them or a table, averaging the variant's seeds and folds."""
        variant = self._variant(variant)
        config, facts = self._arm(variant, overrides)
        scale, name = scale_from_json(facts["scale"]), split_name(variant)[0]
        data = dataclasses.replace(config.data, speakers=facts["speakers"])
        corpus = load_inputs(index_inputs(existing(path, "input"), data, scale), data, str(path))
        for identity, turns in zip(corpus.roster.identities, corpus.turns, strict=True):
            require(
                turns, f"{identity.place}: no turn is the {data.speakers}'s, whose turns the model reads."
            )
        say(corpus.roster.summary("interviews", "turns in an interview"))

        learner = make_learner(
            name, corpus, scale, config, self._encoder(config.encoder_for(name), config.precision)
        )
        predictor, rows = (
            Predictor(learner.method, learner.feed, config.train.batch_size),
            np.arange(len(corpus.turns)),
        )
        outputs = [predictor(self._model(variant, run), rows) for run in self._results.blocks[variant]]
        scores = scale.low + scale.span * np.mean([output["fraction"] for output in outputs], 0)
        table = pd.DataFrame({"id": corpus.roster.ids, **dict(zip(scale.names, scores.T, strict=True))})
        return self._labelled(table.assign(**{TOTAL: scores.sum(1)}))

    def report(self) -> None:
        (self.path / "report.html").write_text("")

    def _scorer(self) -> ItemScorer:
        return ItemScorer()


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
