"""A user's scikit-learn estimator or Flax module as an `Estimator`, on one vector of cached features an example."""

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import sklearn.base
from jaxtyping import Array, Float

from psych_core.config import EncoderConfig, ExperimentConfig, SpeechConfig
from psych_core.data.splits import Fold, Rows, Run
from psych_core.dropout import Key
from psych_core.errors import InputError, require
from psych_core.evaluation.predictions import Predictions
from psych_core.layers import Standardiser
from psych_core.packing import unroll
from psych_core.runs.fitted import Fitted, as_record
from psych_core.runs.store import ModelStore
from psych_core.training.method import BatchPlan, Logs, Method, MicroBatch, Params, Start
from psych_core.training.trainer import Trainer

SCORES, ONE_CLASS, SEVERAL_CLASSES = "scores", "one class", "several classes"
Features = Float[np.ndarray, "examples features"]
Shares = Float[np.ndarray, "rows outputs"]  # Fractions of each item's range, or each class's probability.


class Tabular(Protocol):
    """A method's corpus as a table."""

    def features(self, corpus: Any, widths: Mapping[str, Any] | None = None) -> tuple[Features, dict[str, int]]:
        """NaN is missing. With them comes each source's width, which lays another corpus out alike."""

    def kind(self, corpus: Any) -> str:
        """`SCORES`, `ONE_CLASS` or `SEVERAL_CLASSES`."""

    def targets(self, corpus: Any, rows: Rows) -> Shares:
        """What is to be learned from some rows."""

    def values(self, corpus: Any, shares: Shares) -> Shares:
        """What `Corpus.predictions` takes."""

    def encoders(self, corpus: Any) -> Sequence[EncoderConfig | SpeechConfig]:
        """Those behind the features."""


class _OnFeatures:
    """Features are standardised on the rows that a model learns from, and a missing one is then 0."""

    def __init__(self, table: Tabular) -> None:
        self._table = table

    def encoders(self, corpus: Any) -> Sequence[EncoderConfig | SpeechConfig]:
        """Those behind the features."""
        return self._table.encoders(corpus)

    def embed(self, corpus: Any) -> object:
        """Fills their caches."""
        return self._table.features(corpus)

    def predict(self, fitted: Fitted, corpus: Any, rows: Rows) -> Predictions:
        """Applies one run's model."""
        features, _ = self._table.features(corpus, fitted.model["widths"])
        x = _standardised(features[rows], as_record(Standardiser, fitted.model["standardiser"]))
        return corpus.predictions(
            fitted, rows, self._table.values(corpus, self._shares(fitted.model["own"], x, corpus))
        )

    def _shares(self, own: Any, x: Features, corpus: Any) -> Shares:
        raise NotImplementedError


class FromSklearn(_OnFeatures):
    """Like a reference it learns from the training and dev rows, and predicts the dev rows without them."""

    may_hold_rows = True

    def __init__(self, estimator: Any, table: Tabular) -> None:
        super().__init__(table)
        self._estimator = estimator

    def fit(self, corpus: Any, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Models are stored by skops, which unlike pickle runs no code when it reads them."""
        import skops.io  # It imports all of scikit-learn.

        is_regressor = self._table.kind(corpus) == SCORES
        fits = sklearn.base.is_regressor(self._estimator) if is_regressor else hasattr(self._estimator, "predict_proba")
        wanted = "a regressor" if is_regressor else "a classifier with predict_proba"
        require(fits, f"variants: {runs[0].variant} must be {wanted}.")
        features, widths = self._table.features(corpus)

        def fitted_to(rows: Rows, fold: Fold) -> Fitted:
            standardiser = _standardiser(features[rows])
            models = self._models(_standardised(features[rows], standardiser), corpus, rows, fold.seed)
            own = np.frombuffer(skops.io.dumps(models), np.uint8)
            return Fitted({"widths": widths, "standardiser": standardiser, "own": own})

        def values(fitted: Fitted, rows: Rows) -> Shares:
            x = _standardised(features[rows], fitted.model["standardiser"])
            return self._table.values(corpus, self._shares(fitted.model["own"], x, corpus))

        for run in runs:
            fold = run.fold
            fitted = fitted_to(fold.train_and_dev, fold)
            held_out = values(fitted, fold.held_out)
            held_out[: len(fold.dev)] = values(fitted_to(fold.train, fold), fold.dev)
            yield run, Fitted(fitted.model, held_out)

    def _models(self, x: Features, corpus: Any, rows: Rows, seed: int) -> list[Any]:
        """One for all classes, or one for each item or diagnosis. A seed that the user left open is the run's."""
        unseeded = [
            name
            for name, value in self._estimator.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        estimator = sklearn.base.clone(self._estimator).set_params(**dict.fromkeys(unseeded, seed))
        targets = self._table.targets(corpus, rows)
        if self._table.kind(corpus) == ONE_CLASS:
            examples, classes = np.nonzero(targets)
            return [estimator.fit(x[examples], classes)]
        return [sklearn.base.clone(estimator).fit(x, column) for column in targets.T]

    def _shares(self, own: Any, x: Features, corpus: Any) -> Shares:
        models, kind = self._loaded(own.tobytes()), self._table.kind(corpus)
        if kind == SCORES:
            return np.stack([model.predict(x) for model in models], 1).clip(0, 1)
        by_class = [pd.DataFrame(model.predict_proba(x), columns=model.classes_) for model in models]
        if kind == ONE_CLASS:
            return np.array(by_class[0].reindex(columns=range(len(corpus.classes)), fill_value=0.0))
        return np.hstack([table.reindex(columns=[1], fill_value=0.0) for table in by_class])

    def _loaded(self, content: bytes) -> Any:
        """Trusts the types of the scientific libraries, and those of the estimator that the user registered."""
        import skops.io

        own = skops.io.get_untrusted_types(data=skops.io.dumps(self._estimator))
        found = skops.io.get_untrusted_types(data=content)
        if others := [name for name in found if name not in own and not name.startswith(("sklearn.", "numpy.dtype"))]:
            raise InputError(f"The stored model has the type {others[0]}, which the registered estimator does not.")
        return skops.io.loads(content, trusted=found)


class FromFlax(_OnFeatures):
    """Trained under the config's `train`, and stopped on the dev loss.

    A module that takes `train` gets a dropout key.
    """

    def __init__(self, module: nn.Module, table: Tabular, config: ExperimentConfig) -> None:
        super().__init__(table)
        self._module = module
        self._config = config

    def fit(self, corpus: Any, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """All runs are one cohort."""
        features, widths = self._table.features(corpus)
        kind = self._table.kind(corpus)

        def init(run: Run) -> Start:
            """A run's targets are among its constants, since filling in a missing item depends on the fold."""
            learned = self._table.targets(corpus, run.fold.train)
            targets = np.zeros((1 + len(features), learned.shape[1]), np.float32)
            targets[1 + run.fold.train] = learned
            key = jax.random.fold_in(jax.random.key(run.fold.seed), run.fold.index)
            x = jnp.zeros((1, features.shape[1]))
            logits, variables = self._module.init_with_output(key, x, **self._mode(False))
            shape = f"(examples, {learned.shape[1]})"
            require(jnp.shape(logits) == (1, learned.shape[1]), f"variants: {run.variant} must give {shape} logits.")
            require(set(variables) == {"params"}, f"variants: {run.variant} must have parameters, and no other state.")
            return Start(jax.device_get(variables["params"]), (), (_standardiser(features[run.fold.train]), targets))

        def predict(params: Params, constants: Any, batch: Any, key: Key = None) -> Float[Array, "places outputs"]:
            return self._logits(params, jnp.nan_to_num(constants[0](batch[0])), key)

        def loss(params: Params, state: Any, constants: Any, batch: Any, key: Key) -> tuple[Array, tuple[Any, Logs]]:
            _, example, share = batch
            each = _losses(predict(params, constants, batch, key), constants[1][example], kind)
            return share * jnp.where(example > 0, each, 0).sum(), (state, {})

        def score(logits: Any, run: Run) -> float:
            return float(_losses(logits, self._table.targets(corpus, run.fold.dev), kind).mean())

        loader = _TableLoader(features, self._config.train.batch_size)
        trainer = Trainer(Method(init, loss, predict, score), loader, self._config.train, self._config.lanes)
        for run, trained in trainer.fit(runs, store):
            model = trained.params and {"widths": widths, "standardiser": trained.constants[0], "own": trained.params}
            yield run, Fitted(model, history=trained.history, best_epoch=trained.best_epoch)

    def _shares(self, own: Any, x: Features, corpus: Any) -> Shares:
        squash = jax.nn.softmax if self._table.kind(corpus) == ONE_CLASS else jax.nn.sigmoid
        return np.array(squash(jax.jit(functools.partial(self._logits, key=None))(own, x)), float)

    def _logits(self, params: Params, x: Any, key: Key) -> Any:
        rngs = {} if key is None else {"dropout": jax.random.key(key)}
        return self._module.apply({"params": params}, x, rngs=rngs, **self._mode(key is not None))

    def _mode(self, train: bool) -> dict[str, Any]:
        return {"train": train} if "train" in inspect.signature(self._module.__call__).parameters else {}


class _TableLoader:
    """A batch is its examples' features, their rows plus 1, and each one's share of the loss."""

    streams = False

    def __init__(self, features: Features, batch_size: int) -> None:
        self.tables = np.pad(features, ((1, 0), (0, 0))).astype(np.float32)
        self._size = min(batch_size, len(features))

    def plan(self, batches: Sequence[Rows]) -> BatchPlan:
        sizes = np.array([len(rows) for rows in batches])
        example = np.zeros((len(batches), self._size), np.int32)
        example[unroll(sizes)] = np.concatenate(batches) + 1
        return BatchPlan(MicroBatch(example, (1 / sizes).astype(np.float32), ()), np.arange(len(batches)))

    def gather(self, tables: Any, micro_batch: MicroBatch) -> Any:
        return tables[micro_batch.example], micro_batch.example, micro_batch.share


def _losses(logits: Any, targets: Any, kind: str) -> Any:
    if kind == SCORES:
        return jnp.square(jax.nn.sigmoid(logits) - targets).mean(-1)
    if kind == ONE_CLASS:
        return optax.softmax_cross_entropy(logits, targets)
    return optax.sigmoid_binary_cross_entropy(logits, targets).sum(-1)


def _standardiser(features: Features) -> Standardiser:
    table = pd.DataFrame(features)
    return Standardiser.of(table.mean().fillna(0).to_numpy(), table.std(ddof=0).fillna(0).to_numpy())


def _standardised(features: Features, standardiser: Standardiser) -> Features:
    return np.nan_to_num((features - standardiser.mean[None]) / standardiser.deviation[None])
