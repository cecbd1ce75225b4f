"""Gathers, while an experiment runs, what its checks and its judging of new input need from the corpus."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from psych_core.data import traits
from psych_core.estimators.interface import UsesEncoders
from psych_core.evaluation import blind
from psych_core.evaluation.checks import NOT_RUN, Check
from psych_core.evaluation.novelty import familiar
from psych_core.runtime.cache import digest
from psych_core.study import contents_checks
from psych_core.study.fitting import Job
from psych_core.study.method import MethodSpec
from psych_core.study.plan import Plan

_NOTHING_TO_SEE = {
    blind.STRUCTURE: "Every example has the same tasks, modalities and length, so those give nothing away.",
    blind.CHANNEL: "The corpus has no sound or video files whose equipment could be compared.",
    blind.INTERVIEWER: "The model is given no words that are known to be an interviewer's.",
}


class TrainingData:
    """Summarises the examples that each variant is trained on, as its encoders represent them.

    Attributes:
        summaries: Each distinct summary by its hash: a `Familiar` as a dict for each view, by the view's name.
        of_variant: The hash of each variant's summary.
    """

    def __init__(self, method: MethodSpec) -> None:
        self._method = method
        self.summaries: dict[str, dict[str, Any]] = {}
        self.of_variant: dict[str, str] = {}

    def noting(self, jobs: Iterable[Job]) -> Iterator[Job]:
        """Yields the jobs unchanged, and summarises each one's corpus while it is in memory."""
        for job in jobs:
            yield job
            estimator = self._method.registry.estimator(job.runs[0].variant, job.config)
            if not isinstance(estimator, UsesEncoders):
                continue
            corpus, encoders = job.corpus, estimator.encoders(job.corpus)
            key = digest([encoders, job.runs[0].arm])[:16]
            self.of_variant |= {run.variant + run.arm: key for run in job.runs}
            if key not in self.summaries:
                rows = np.unique(np.concatenate([run.fold.train_and_dev for run in job.runs])).tolist()
                views = self._method.views(corpus, job.config, encoders)
                summaries = {name: familiar(view, rows, corpus.examples.people) for name, view in views.items()}
                self.summaries[key] = {name: summary._asdict() for name, summary in summaries.items() if summary}


def blind_baselines(method: MethodSpec, plan: Plan, splits: pd.DataFrame) -> tuple[pd.DataFrame, list[Check]]:
    """Fits the blind baselines. Returns their rows of `predictions.csv`, and why any could not be fitted."""
    corpus, examples = plan.corpus, plan.corpus.examples.table()
    tables = {
        blind.COVARIATES: blind.covariates_of(examples, plan.config.data),
        blind.STRUCTURE: corpus.structure(),
        blind.CHANNEL: traits.channel(corpus.examples),
    }
    features = {name: blind.as_features(table) for name, table in tables.items()} | method.words_by_speaker(corpus)
    # A user's own estimator may have one of these names.
    features = {
        name: matrix for name, matrix in features.items() if matrix.shape[1] and name not in plan.config.variants
    }
    rows = np.flatnonzero(corpus.usable)
    truth = corpus.truth()
    labels = pd.DataFrame(truth.truth, truth.ids, list(truth.targets)).iloc[rows]
    targets = blind.targets_of(labels[list(getattr(corpus, "classes", ()) or truth.targets)])
    predictions = blind.blind_predictions(features, examples.set_index("id").person, targets, splits)
    return predictions, [Check(name, NOT_RUN, why) for name, why in _NOTHING_TO_SEE.items() if name not in features]


def checks_of_content(plan: Plan) -> list[Check]:
    """Returns the checks of a corpus's quality, languages and duplicates."""
    corpus = plan.corpus
    return [
        contents_checks.quality(corpus),
        contents_checks.language(corpus, plan.config.encoder.model),
        contents_checks.duplicates(corpus),
    ]
