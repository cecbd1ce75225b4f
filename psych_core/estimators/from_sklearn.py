"""Wraps a user's scikit-learn estimator as an `Estimator`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import sklearn.base

from psych_core.data.splits import Fold, Rows, Run
from psych_core.errors import InputError, require
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.store import ModelStore
from psych_core.estimators.tabular import (
    ONE_CLASS,
    SCORES,
    Features,
    OnFeatures,
    Shares,
    Tabular,
    standardised,
    standardiser_of,
)

# Fitting gives scikit-learn's estimators these types. A `SplineTransformer` holds SciPy's splines, and their `asarray`.
_TRUSTED_TYPES = re.compile(r"sklearn\..+|numpy\.dtype.*|scipy\.interpolate\..*BSpline|(scipy\..+|numpy)\.asarray")


class FromSklearn(OnFeatures):
    """Fits a scikit-learn estimator to cached features.

    Like a baseline, it learns from the training and development examples. The development examples themselves are
    predicted by a second fit, to the training examples alone.
    """

    may_hold_rows = True

    def __init__(self, estimator: Any, table: Tabular) -> None:
        super().__init__(table)
        self._estimator = estimator

    def fit(self, corpus: Any, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Fits the estimator to each run's fold, and yields the run with its model.

        Models are stored with skops, which unlike pickle runs no code when it reads them.
        """
        import skops.io  # It is imported here because it imports all of scikit-learn.

        if self._table.kind(corpus) == SCORES:
            is_suitable, wanted = sklearn.base.is_regressor(self._estimator), "a regressor"
        else:
            is_suitable, wanted = hasattr(self._estimator, "predict_proba"), "a classifier with predict_proba"
        require(is_suitable, f"variants: {runs[0].variant} must be {wanted}.")
        features, widths = self._table.features(corpus)

        def fitted_to(rows: Rows, fold: Fold) -> Fitted:
            standardiser = standardiser_of(features[rows])
            models = self._models(standardised(features[rows], standardiser), corpus, rows, fold.seed)
            serialised = np.frombuffer(skops.io.dumps(models), np.uint8)
            # "own" is the name under which run folders store the user's model, so it must not change.
            return Fitted({"widths": widths, "standardiser": standardiser, "own": serialised})

        def values(fitted: Fitted, rows: Rows) -> Shares:
            """Returns a model's item scores or class probabilities for `rows`."""
            x = standardised(features[rows], fitted.model["standardiser"])
            return self._table.values(corpus, self._shares(fitted.model["own"], x, corpus))

        for run in runs:
            fold = run.fold
            fitted = fitted_to(fold.train_and_dev, fold)
            held_out = values(fitted, fold.held_out)
            held_out[: len(fold.dev)] = values(fitted_to(fold.train, fold), fold.dev)
            yield run, Fitted(fitted.model, held_out)

    def _models(self, x: Features, corpus: Any, rows: Rows, seed: int) -> list[Any]:
        """Fits copies of the estimator: one for exclusive classes, or else one for each item or diagnosis.

        Any `random_state` that the user left unset becomes `seed`.
        """
        seeds = {name: value for name, value in self._estimator.get_params().items() if name.endswith("random_state")}
        unseeded = [name for name, value in seeds.items() if value is None]
        estimator = sklearn.base.clone(self._estimator).set_params(**dict.fromkeys(unseeded, seed))
        targets = self._table.targets(corpus, rows)
        if self._table.kind(corpus) == ONE_CLASS:
            examples, classes = np.nonzero(targets)
            return [estimator.fit(x[examples], classes)]
        return [sklearn.base.clone(estimator).fit(x, column) for column in targets.T]

    def _shares(self, stored_model: Any, x: Features, corpus: Any) -> Shares:
        """Applies the stored models, and returns fractions of each item's range or each class's probability."""
        models, kind = self._loaded(stored_model.tobytes()), self._table.kind(corpus)
        if kind == SCORES:
            return np.stack([model.predict(x) for model in models], 1).clip(0, 1)
        by_class = [pd.DataFrame(model.predict_proba(x), columns=model.classes_) for model in models]
        if kind == ONE_CLASS:
            return np.array(by_class[0].reindex(columns=range(len(corpus.classes)), fill_value=0.0))
        return np.hstack([table.reindex(columns=[1], fill_value=0.0) for table in by_class])

    def _loaded(self, content: bytes) -> Any:
        """Loads models that skops stored. Raises `InputError` if they contain a type that is not trusted.

        The trusted types are those of the scientific libraries, and those in the estimator that the user registered.
        """
        import skops.io

        registered_types = skops.io.get_untrusted_types(data=skops.io.dumps(self._estimator))
        stored_types = skops.io.get_untrusted_types(data=content)
        for name in stored_types:
            if name not in registered_types and not _TRUSTED_TYPES.fullmatch(name):
                raise InputError(f"The stored model has the type {name}, which the registered estimator does not.")
        return skops.io.loads(content, trusted=stored_types)
