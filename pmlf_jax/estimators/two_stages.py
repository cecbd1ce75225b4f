"""The paper's model and its ablations: stage 1 for each fold, then stage 2 for each variant and fold."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from etils import epy
from jaxtyping import Bool, Float

from pmlf_jax.config import Config, ModelConfig
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.inputs import with_widths
from pmlf_jax.data.paradigm import MODALITIES
from pmlf_jax.estimators.targets import targets_of
from pmlf_jax.estimators.variants import NO_TASK, VARIANTS, variant_of
from psych_core.config import RATES, EncoderConfig, SpeechConfig
from psych_core.data.splits import Rows, Run
from psych_core.encoders.text import TextEncoder
from psych_core.errors import require_choice
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.store import ModelStore
from psych_core.runtime.progress import say

with epy.lazy_imports():
    from pmlf_jax.estimators import batches, stage_1, stage_2
    from pmlf_jax.estimators import readout as readouts
    from pmlf_jax.model import backbones
    from psych_core.estimators import networks
    from psych_core.training import predictor as predictors
    from psych_core.training import trainer


class Diagnostics(NamedTuple):
    """What the report shows of a model besides its predictions. Any of it may be absent.

    Attributes:
        features: The classifier's input for each of the fold's held-out rows.
        views: Those rows' predictions with each modality or task hidden. See `stage_2.views`.
        linear_share: The linear model's share of a blended model's logits.
        has_linear_path: Whether the network's logits are added to a linear model's.
    """

    features: Float[np.ndarray, "rows features"] | None = None
    views: Float[np.ndarray, "rows views classes"] | None = None
    linear_share: Float[np.ndarray, ""] | None = None
    has_linear_path: Bool[Any, ""] = np.False_


class TwoStages:
    """The estimator of the paper's model, of its ablations in `VARIANTS`, and of the variants that leave out a task.

    The runs of each stage train together as one cohort.
    """

    per_run_fields = (
        *(f"{stage}.{name}" for stage in ("pretrain", "train") for name in RATES),
        *("loss.contrastive_weight", "loss.class_weights"),
    )

    def __init__(self, config: Config) -> None:
        if config.model.backbone != ModelConfig.backbone:  # Looking one up imports JAX.
            require_choice("model.backbone", config.model.backbone, backbones.BACKBONES)
        self._config = config
        self._for_predicting = functools.lru_cache(maxsize=1)(self._new_predictor)

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Trains both stages, and yields each run with its model. A run whose stage 1 fails is yielded as failed."""
        config = self._config
        recordings, descriptions = corpus.features(config), self.embed(corpus)
        succeeded = self._pretrain(corpus, descriptions, runs, store) if descriptions else {}

        def pretrained(run: Run) -> Any:
            name = _first_stage(run, corpus).name
            return store.model(name).model if name in succeeded else None

        ready = []
        for run in runs:
            if succeeded.get(_first_stage(run, corpus).name, True):
                ready.append(run)
            else:
                yield run, Fitted(None)
        readout, targets = readouts.Readout(recordings, corpus, config), functools.partial(targets_of, corpus)
        stage = stage_2.Classification(
            recordings, corpus.tasks, targets, config, descriptions, pretrained, readout.offsets
        )

        def finish(run: Run, trained: Any) -> Fitted:
            balanced = config.replace(run.changes).loss.class_weights
            readout_model, views = readout.fit(
                trained.outputs.logits, trained.constants.switches.keeps, run.fold, balanced
            )
            has_linear_path = np.bool_(config.model.linear_path)
            return Fitted(
                model=readouts.PmlfModel(trained.params, trained.constants._replace(offsets=None), readout_model),
                held_out=views[:, 0],
                diagnostics=Diagnostics(trained.outputs.features, views, readout_model.linear_share, has_linear_path),
            )

        cohort = trainer.Trainer(stage.method, stage.loader, config.train, config.lanes)
        yield from networks.fit_networks(cohort, ready, store, finish, "Stage 2")

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """Returns the predictions of one run's model for some rows of a corpus."""
        return corpus.predictions(fitted, rows, self._views(fitted, corpus, rows)[:, 0])

    def explain(self, models: Iterable[Fitted], corpus: Corpus) -> Float[np.ndarray, "examples hidden"]:
        """Returns how far each example's prediction falls when each modality, and then each task, is hidden.

        The prediction is the likeliest class's probability, or the scale's total, averaged over `models`.
        """
        rows = np.arange(corpus.recordings.examples)
        views = np.mean([self._views(fitted, corpus, rows) for fitted in models], 0)
        explained = views.sum(-1) if self._config.scale else views[rows, :, views[:, 0].argmax(1)]
        return explained[:, :1] - explained[:, 1:]

    def encoders(self, corpus: Corpus) -> list[EncoderConfig | SpeechConfig]:
        """Returns the configs of the pretrained encoders that the features and stage 1's descriptions need."""
        return corpus.encoders(self._config) + ([self._config.description_encoder] if self._pretrains(corpus) else [])

    def embed(self, corpus: Corpus) -> "batches.Descriptions | None":
        """Encodes the corpus's text and speech. Returns its descriptions' embeddings if any variant has a stage 1."""
        corpus.features(self._config)
        if not self._pretrains(corpus):
            return None
        rows, texts = pd.factorize(np.array(["", *corpus.descriptions], object))
        vectors = TextEncoder(self._config.description_encoder, self._config.precision)(texts[1:].tolist())
        return batches.Descriptions(np.pad(vectors, ((1, 0), (0, 0))), rows[1:])

    def _pretrains(self, corpus: Corpus) -> bool:
        """Returns whether any variant has a stage 1, and the corpus has descriptions to train it on."""
        variants = self._config.variants
        wanted = any(name.startswith(NO_TASK) or (name in VARIANTS and VARIANTS[name].first_stage) for name in variants)
        return wanted and corpus.description_kind in ("given", "templates")

    def _pretrain(
        self, corpus: Corpus, descriptions: "batches.Descriptions", runs: Sequence[Run], store: ModelStore
    ) -> dict[str, bool]:
        """Trains or loads the runs of stage 1 that `runs` start from, and returns whether each succeeded, by name.

        A run with fewer than two described training clips is skipped, and is absent from the result.
        """
        stage = stage_1.Pretraining(corpus.features(self._config), descriptions, corpus.owner, self._config)
        first_stages: dict[str, Run] = {}
        for run in runs:
            first = _first_stage(run, corpus)
            if first.variant and first.name not in first_stages:
                tasks = variant_of(run.variant, corpus.tasks).keeps(corpus.tasks)[MODALITIES.index("face")]
                first_stages[first.name] = stage.run(first, tasks)
        ready = []
        for run in first_stages.values():
            if len(run.fold.train) >= 2:
                ready.append(run)
            else:
                say(f"Stage 1 is skipped for {run.name}: its training people have no described clips.")
        return {run.name: not fitted.failed for run, fitted in store.fitted(ready, functools.partial(stage.fit, store))}

    def _views(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Float[np.ndarray, "rows views classes"]:
        """Returns one run's probabilities or scores for `rows`, in each of the views of `stage_2.views`."""
        model = as_record(readouts.PmlfModel, fitted.model)
        widths = tuple(
            (name, len(standardiser.mean)) for name, standardiser in sorted(model.constants.standardisers.items())
        )
        predictor, readout = self._for_predicting(corpus, widths)
        return readout(model.readout, predictor(model.params, model.constants, rows).logits, rows)

    def _new_predictor(
        self, corpus: Corpus, widths: tuple[tuple[str, int], ...]
    ) -> "tuple[predictors.Predictor, readouts.Readout]":
        """Builds the predictor and the readout for a corpus, with the feature widths that a stored model expects."""
        config = self._config
        recordings = with_widths(corpus.features(config), dict(widths), corpus.name)
        stage = stage_2.Classification(recordings, corpus.tasks, functools.partial(targets_of, corpus), config)
        return predictors.Predictor(stage.method, stage.loader, config.train.batch_size), readouts.Readout(
            recordings, corpus, config
        )


def _first_stage(run: Run, corpus: Corpus) -> Run:
    """Returns the run of stage 1 that a run starts from. Under `tune`, that is the one of the setting that it chose."""
    return dataclasses.replace(run, variant=variant_of(run.variant, corpus.tasks).first_stage, arm=run.arm + run.trial)
