"""The baselines `mean` and `median`, which predict the same scores for everybody."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from jaxtyping import Float

from psych_core.data.scales.labels import items_in_total, mean_fractions, median_fractions
from psych_core.data.splits import Rows, Run
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.scored import Scored
from psych_core.estimators.store import ModelStore


def means(corpus: Scored, rows: Rows) -> Float[np.ndarray, "items"]:
    """Returns each item's mean score over `rows`."""
    return corpus.scale.scores(mean_fractions(corpus.fractions, rows))


def medians(corpus: Scored, rows: Rows) -> Float[np.ndarray, "items_and_total"]:
    """Returns each item's median over `rows`, followed by the median total, which is not the sum of those.

    A total of only some items is first completed with the other items' medians.
    """
    items = corpus.scale.scores(median_fractions(corpus.fractions, rows))
    lacking = ~items_in_total(corpus.scores[rows], corpus.totals[rows]) & corpus.labelled(rows).in_total
    return np.append(items, np.median(corpus.totals[rows] + lacking @ items))


class Constant:
    """A baseline that predicts one statistic of the training scores, such as the mean, for everybody."""

    def __init__(self, statistic: Callable[[Scored, Rows], Float[np.ndarray, "outputs"]]) -> None:
        self._statistic = statistic

    def fit(self, corpus: Scored, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Yields each run with the statistic of its fold's training and development examples.

        The development examples themselves are predicted from the training examples alone.
        """
        for run in runs:
            fold = run.fold
            scores = self._statistic(corpus, fold.train_and_dev)
            held_out = np.tile(scores, (len(fold.held_out), 1))
            held_out[: len(fold.dev)] = self._statistic(corpus, fold.train)
            yield run, Fitted({"scores": scores}, held_out)

    def predict(self, fitted: Fitted, corpus: Scored, rows: Rows) -> Predictions:
        """Returns the fitted scores as the prediction for every row."""
        return corpus.predictions(fitted, rows, np.tile(fitted.model["scores"], (len(rows), 1)))
