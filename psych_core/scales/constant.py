"""The references `mean` and `median`. A dev row's own prediction is made without the dev rows."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from jaxtyping import Float

from psych_core.data.splits import Rows, Run
from psych_core.evaluation.results import Predictions
from psych_core.runs.fitted import Fitted
from psych_core.runs.store import ModelStore
from psych_core.scales.labels import Labels
from psych_core.scales.scored import Scored


class Constant:
    """Predicts one statistic of the scores for everybody."""

    def __init__(self, statistic: Callable[[Labels, Rows], Float[np.ndarray, "items"]]) -> None:
        self._statistic = statistic

    def fit(self, corpus: Scored, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Takes the statistic of each fold."""
        for run in runs:
            fold = run.fold
            scores = corpus.scale.scores(self._statistic(corpus.fractions, fold.train_and_dev))
            held_out = np.tile(scores, (len(fold.held_out), 1))
            held_out[: len(fold.dev)] = corpus.scale.scores(self._statistic(corpus.fractions, fold.train))
            yield run, Fitted({"scores": scores}, held_out)

    def predict(self, fitted: Fitted, corpus: Scored, rows: Rows) -> Predictions:
        """The same scores for every row."""
        return corpus.predictions(fitted, rows, np.tile(fitted.model["scores"], (len(rows), 1)))
