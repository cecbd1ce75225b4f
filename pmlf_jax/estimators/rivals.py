"""Trains DepMamba and MulT with PMLF's features, folds and trainer. docs/rivals.md lists the assumptions."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.inputs import with_widths
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.aligned_clips import STEPS, AlignedLoader, Batch, Frames
from pmlf_jax.estimators.targets import targets_of
from pmlf_jax.model.depmamba import DepMamba, Statistics
from pmlf_jax.model.mult import Mult
from psych_core.config import RATES, EncoderConfig, SpeechConfig
from psych_core.data.splits import Rows, Run
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.networks import fit_networks
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.store import ModelStore
from psych_core.nn import initializers
from psych_core.nn.dropout import Key
from psych_core.nn.layers import masked_mean
from psych_core.nn.standardiser import Standardiser
from psych_core.runtime.devices import products_in
from psych_core.training.method import Logs, Method, Params, Start, Trained
from psych_core.training.predictor import Predictor
from psych_core.training.trainer import Trainer

_SAMPLE = 32  # BatchNorm's statistics are measured on this many clips of each modality.


class Calibration(NamedTuple):
    """What a network takes from its training rows besides its parameters.

    Attributes:
        standardisers: The mean and SD of each modality's features.
        start: What is added to the network's logits.
        statistics: BatchNorm's statistics for predicting. In training, each batch is normalised by its own.
    """

    standardisers: dict[str, Standardiser]
    start: Float[Any, "outputs"]
    statistics: Statistics | None = None


class Constants(NamedTuple):
    """The values that stay fixed while a run trains.

    `sample` holds the training clips on which BatchNorm's statistics are measured, as rows of the loader's frames.
    """

    calibration: Calibration
    class_weights: Any
    sample: Int[Any, "clips"]


class RivalModel(NamedTuple):
    """What is stored of a trained DepMamba or MulT."""

    params: Params
    calibration: Calibration


class _Network:
    """Wraps DepMamba or MulT as the method and the loader that the trainer needs."""

    def __init__(self, rival: "Rival", recordings: Recordings, corpus: Corpus, config: Config) -> None:
        self._recordings = recordings
        self._config = config
        self.targets = targets_of(corpus, config)
        self._module = rival.module(self.targets.outputs)
        self.loader = AlignedLoader(recordings, self.targets.table, config.train.batch_size)
        self.method = Method(self._init, self._loss, self._predict, self._score)

    def logits(
        self, params: Params, calibration: Calibration, batch: Batch, key: Key = None
    ) -> Float[Array, "examples outputs"]:
        """Returns each example's logits, which are the mean of its clips' logits plus `calibration.start`."""
        streams, mask = _streams(batch.frames, batch.clips.ravel(), calibration)
        clip_logits: Any
        if isinstance(self._module, DepMamba):
            clip_logits, _ = self._module.apply({"params": params}, streams, mask, key, calibration.statistics)
        else:
            clip_logits = self._module.apply({"params": params}, streams, mask, key)
        present = mask.any((0, 2)).reshape(batch.clips.shape)
        return masked_mean(clip_logits.reshape(*present.shape, -1), present) + calibration.start[None]

    def calibrated(self, params: Params, constants: Constants, frames: Frames) -> Calibration:
        """Returns the calibration with BatchNorm's statistics measured under `params`, if the network is DepMamba.

        They are measured anew because running averages would lag behind the best epoch's parameters.
        """
        if not isinstance(self._module, DepMamba):
            return constants.calibration
        with products_in(self.method.dtype):
            inputs = _streams(frames, constants.sample, constants.calibration)
            logits_and_statistics: Any = self._module.apply({"params": params}, *inputs)
        return constants.calibration._replace(statistics=logits_and_statistics[1])

    @functools.cached_property
    def _declarations(self) -> Params:
        """The shape and the initialiser of each of the network's parameters."""
        streams = [jnp.zeros((1, STEPS, width)) for _, width in sorted(self._recordings.widths.items())]
        return initializers.declarations(self._module.init, streams, jnp.ones((len(streams), 1, STEPS), bool))

    def _init(self, run: Run) -> Start:
        """Draws a run's initial parameters, and computes its constants from its training clips."""
        fold, moments = run.fold, self._recordings.moments
        clips = self._recordings.of(fold.train)
        random = np.random.default_rng([fold.seed, fold.index])
        sample = np.zeros((len(moments), _SAMPLE), np.int32)
        for index, modality_moments in enumerate(moments.values()):
            drawn = random.permutation(np.flatnonzero(clips & (modality_moments.usable > 0)))[:_SAMPLE]
            sample[index, : len(drawn)] = 1 + drawn
        standardisers = {name: modality_moments.standardiser(clips) for name, modality_moments in moments.items()}
        calibration = Calibration(standardisers, self.targets.start(fold.train))
        constants = Constants(calibration, self.targets.class_weights(fold.train), sample.ravel())
        params = initializers.draw(self._declarations, [fold.seed, fold.index])
        return Start(params, (), constants, self._config.replace(run.changes).train)

    def _loss(
        self, params: Params, state: tuple[()], constants: Constants, batch: Batch, key: Key
    ) -> tuple[Float[Array, ""], tuple[tuple[()], Logs]]:
        """Returns a batch's loss as the trainer expects it, with the unchanged state and no logs."""
        logits = self.logits(params, constants.calibration, batch, key)
        return self.targets.loss(logits, batch.targets, constants.class_weights), (state, {})

    def _predict(self, params: Params, constants: Constants, batch: Batch) -> Float[Array, "examples outputs"]:
        return self.logits(params, self.calibrated(params, constants, batch.frames), batch)

    def _score(self, logits: Float[np.ndarray, "rows outputs"], run: Run) -> float:
        """Returns the dev score by which the best epoch is chosen. Lower is better."""
        return self.targets.dev_score(logits, run.fold.dev)


class Rival:
    """The base of the estimators whose network gives logits for each clip. Each subclass's runs train as one cohort."""

    per_run_fields = tuple(f"train.{name}" for name in RATES)

    def __init__(self, config: Config) -> None:
        self._config = config
        self._for_predicting = functools.lru_cache(maxsize=1)(self._new_predictor)

    def module(self, outputs: int) -> DepMamba | Mult:
        """Returns the network, at the config's size and with `outputs` logits."""
        raise NotImplementedError

    def encoders(self, corpus: Corpus) -> list[EncoderConfig | SpeechConfig]:
        """Returns the configs of the pretrained encoders that the corpus's features need."""
        return corpus.encoders(self._config)

    def embed(self, corpus: Corpus) -> Recordings:
        """Encodes the corpus's text and speech, and returns the features of every clip."""
        return corpus.features(self._config)

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Trains a network for each run with the config's `train` settings, and yields the run with its model."""
        config = self._config
        network = _Network(self, self.embed(corpus), corpus, config)
        calibrated = jax.jit(network.calibrated)

        def finish(run: Run, trained: Trained) -> Fitted:
            calibration = calibrated(trained.params, trained.constants, network.loader.tables.frames)
            model = RivalModel(trained.params, jax.device_get(calibration))
            return Fitted(model, network.targets.values(trained.outputs))

        return fit_networks(Trainer(network.method, network.loader, config.train, config.lanes), runs, store, finish)

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """Returns the predictions of one run's network for some rows of a corpus."""
        model = as_record(RivalModel, fitted.model)
        widths = tuple(
            (name, len(standardiser.mean)) for name, standardiser in sorted(model.calibration.standardisers.items())
        )
        predictor, network = self._for_predicting(corpus, widths)
        logits = predictor(model.params, model.calibration, rows)
        return corpus.predictions(fitted, rows, network.targets.values(logits))

    def _new_predictor(self, corpus: Corpus, widths: tuple[tuple[str, int], ...]) -> tuple[Predictor, _Network]:
        """Builds the network and its predictor for a corpus, with the feature widths that a stored model expects."""
        network = _Network(self, with_widths(self.embed(corpus), dict(widths), corpus.name), corpus, self._config)
        method = network.method._replace(predict=network.logits)
        return Predictor(method, network.loader, self._config.train.batch_size), network


class DepMambaRival(Rival):
    """The estimator of the variant `depmamba`."""

    def module(self, outputs: int) -> DepMamba:
        """Returns DepMamba with the config's width and dropout. Its depth is fixed, as in its paper."""
        return DepMamba(self._config.size.width, outputs, self._config.size.dropout)


class MultRival(Rival):
    """The estimator of the variant `mult`."""

    def module(self, outputs: int) -> Mult:
        """Returns MulT with the same sizes as PMLF's backbones."""
        size = self._config.size
        return Mult(size.width, outputs, size.layers, size.heads, size.dropout)


def _streams(
    frames: Frames, clips: Int[Array, "rows"], calibration: Calibration
) -> tuple[list[Float[Array, "rows steps _"]], Bool[Array, "streams rows steps"]]:
    """Returns the clips' standardised frames for each modality, in order of name, and a mask of the usable steps."""
    streams = [calibration.standardisers[name](frames[name][clips]) for name in sorted(frames)]
    return [jnp.nan_to_num(stream) for stream in streams], jnp.stack(
        [jnp.isfinite(stream[..., 0]) for stream in streams]
    )
