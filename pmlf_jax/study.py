"""A PMLF config with its corpus: what is embedded, trained in two stages and compared."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from pmlf_jax.config import Config
from pmlf_jax.data import mmh
from pmlf_jax.data.corpus import index_corpus, load_corpus
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.batches import Descriptions
from pmlf_jax.estimators.readout import Readout
from pmlf_jax.estimators.stage_1 import Pretraining
from pmlf_jax.estimators.stage_2 import Classification
from pmlf_jax.estimators.variants import NO_TASK, Variant, resolve
from pmlf_jax.report.metrics import probabilities
from psych_core.config import EncoderConfig
from psych_core.data.cells import plain
from psych_core.data.splits import Fold
from psych_core.encoders.text import TextEncoder
from psych_core.errors import require
from psych_core.evaluation.results import Predictions
from psych_core.runs.store import ModelStore
from psych_core.runs.sweeps import split_name
from psych_core.runtime.progress import say
from psych_core.training.method import Params, Run
from psych_core.training.trainer import Trainer

_FEWEST_PEOPLE = 3  # One each for training, dev and test.
_STAGE_1 = {
    "given": "Stage 1 aligns faces with the corpus's descriptions.",
    "templates": "Stage 1 aligns faces with templates from their action units, since the corpus has no descriptions.",
    "none": "Stage 1 is skipped: the corpus has neither descriptions of faces nor named action units.",
}


class ClipStudy:
    """See `psych_core.runs.study.Study`."""

    def __init__(self, config: Config) -> None:
        index = index_corpus(config.data.path, config.data)
        require(
            index.source != mmh.SOURCE or not any(name.startswith(NO_TASK) for name in config.variants),
            "variants: MMH's files do not say which task a frame belongs to, so none can be left out. Use a manifest.",
        )
        corpus = self._corpus = load_corpus(index, config.data)
        self._config, self.examples = config, corpus.examples
        self._variants = resolve(config.variants, corpus.tasks)
        self.variants = tuple(self._variants)
        for name, variant in self._variants.items():
            lacking = [modality for modality in variant.modalities if modality not in corpus.modalities]
            require(
                len(lacking) < len(variant.modalities),
                f"variants: {name} needs {' or '.join(lacking)}, which the corpus lacks.",
            )

        by_key = {plain(name): name for name in corpus.classes}
        for name in config.classes:
            require(plain(name) in by_key, f"classes: no class is named {name}. There are {', '.join(corpus.classes)}.")
        wanted = np.array(
            [not config.classes or key in map(plain, config.classes) for key in map(plain, corpus.classes)], bool
        )
        self._classes, self._labels = (tuple(np.array(corpus.classes)[wanted].tolist()), corpus.labels[:, wanted])
        self.usable = np.asarray(self._labels.any(1) | ~corpus.labels.any(1))
        self._comorbid = bool((self._labels.sum(1) > 1).any())
        self._multi_label = self._comorbid and config.model.multi_label
        self._check_class_sizes()

    def summary(self) -> str:
        """What was read."""
        corpus, sizes = self._corpus, Counter(filter(None, self.examples.strata))
        lines = [
            self.examples.summary("examples", "seconds recorded"),
            "classes: " + ", ".join(f"{count} {name}" for name, count in sizes.most_common()),
            f"{len(corpus.owner):,} clips with {', '.join(corpus.modalities)}; tasks: {', '.join(corpus.tasks)}",
            _STAGE_1[corpus.description_kind],
        ]
        return "\n  ".join(lines)

    def facts(self) -> dict[str, Any]:
        """What an input must be like, and how the outputs are to be read."""
        corpus = self._corpus
        return {
            "classes": self._classes,
            "tasks": corpus.tasks,
            "modalities": corpus.modalities,
            "widths": {name: moments.mean.shape[1] for name, moments in corpus.recordings.moments.items()},
            "face_names": corpus.face_names,
            "descriptions": corpus.description_kind,
            "comorbid": self._comorbid,
            "multi_label": self._multi_label,
        }

    def labels(self) -> Predictions:
        """Every example's classes."""
        truth = _truth(self._corpus.labels)
        return Predictions(np.array(self.examples.ids), self._corpus.classes, truth, truth)

    def encoders(self) -> list[EncoderConfig]:
        """The text encoder, if there is anything to embed."""
        return [self._config.encoder] if any(self._corpus.words) or self._pretrains else []

    def embed(self) -> None:
        """Fills the embedding cache."""
        _ = self._recordings, self._descriptions

    def references(self, fold: Fold) -> dict[str, Predictions]:
        """`majority`, whose probabilities are the training rows' shares, and `logistic`."""
        shares, statistics = self._labels[fold.train].sum(0), self._readout.statistics
        everything = np.ones((len(self._recordings.moments), self._recordings.tasks), bool)
        model = statistics.fit(self._labels, self._multi_label, everything, fold)
        logits = statistics.logits(model, fold.held_out, everything[None])[:, 0]
        return {
            "majority": self._block(fold, np.broadcast_to(shares / shares.sum(), logits.shape)),
            "logistic": self._block(fold, probabilities(logits, self._multi_label)),
        }

    def train(
        self, folds: Sequence[Fold], store: ModelStore, suffix: str
    ) -> Iterator[tuple[str, Fold, Predictions | None]]:
        """Stage 1 for every fold, then stage 2 for every variant and fold."""
        config, tasks, first_stages = self._config, self._corpus.tasks, self._pretrain(folds, store, suffix)

        def pretrained(run: Run) -> Params | None:
            name = run.fold.run_name(_first_stage(self._variants[split_name(run.variant)[0]]) + suffix)
            return store.model(name).params if name in first_stages else None

        stage = Classification(
            self._recordings, self._labels, self._multi_label, config, self._descriptions, pretrained
        )
        method = stage.method._replace(finish=functools.partial(self._readout.fit, self._labels))
        runs = []
        for fold in folds:
            for name, variant in self._variants.items():
                if first_stages.get(fold.run_name(_first_stage(variant) + suffix), True):
                    runs.append(stage.run(name + suffix, variant, variant.keeps(tasks), fold))
                else:
                    yield name + suffix, fold, None
        for run, trained in Trainer(method, stage.loader, config.train, config.lanes).fit(
            runs, store, f"Stage 2{suffix}"
        ):
            yield (
                run.variant,
                run.fold,
                None if trained.failed else self._block(run.fold, trained.extras["views"][:, 0]),
            )

    def _pretrain(self, folds: Sequence[Fold], store: ModelStore, suffix: str) -> dict[str, bool]:
        """Whether each run of stage 1 succeeded. Variants that see the same faces share one."""
        if not self._descriptions:
            return {}
        stage = Pretraining(self._recordings, self._descriptions, self._corpus.owner, self._config)
        tasks = {_first_stage(v): v.keeps(self._corpus.tasks)[0] for v in self._variants.values() if _first_stage(v)}
        runs = [stage.run(name + suffix, fold, kept) for fold in folds for name, kept in tasks.items()]
        for run in runs:
            if len(run.fold.train) < 2:
                say(f"Stage 1 is skipped for {run.name}: its training people have no described clips.")
        trainer = Trainer(stage.method, stage.loader, self._config.pretrain, self._config.lanes)
        ended = trainer.fit([run for run in runs if len(run.fold.train) >= 2], store, f"Stage 1{suffix}")
        return {run.name: not trained.failed for run, trained in ended}

    def _check_class_sizes(self) -> None:
        require(len(self._classes) > 1, f"{self._config.data.path}: the labels must name at least two classes.")
        table = self.examples.for_splitting()
        own_split = (table.split != "").any() and not self._config.folds
        for name, members in zip(self._classes, self._labels.T, strict=True):
            place, people = self.examples.identities[members.argmax()].place, table.person[members].nunique()
            if own_split:
                require((table.split[members] == "train").any(), f"{place}: the class {name} has no training example.")
            else:
                too_small = (
                    f"{place}: the class {name} is too small to split: {people} people, of {_FEWEST_PEOPLE} needed."
                )
                require(people >= _FEWEST_PEOPLE, too_small)

    @property
    def _pretrains(self) -> bool:
        return self._corpus.description_kind != "none" and any(map(_first_stage, self._variants.values()))

    @functools.cached_property
    def _encoder(self) -> TextEncoder:
        return TextEncoder(self._config.encoder, self._config.precision)

    @functools.cached_property
    def _recordings(self) -> Recordings:
        return self._corpus.embedded(lambda: self._encoder)

    @functools.cached_property
    def _descriptions(self) -> Descriptions | None:
        if not self._pretrains:
            return None
        rows, texts = pd.factorize(np.array(["", *self._corpus.descriptions], object))
        return Descriptions(np.pad(self._encoder(texts[1:].tolist()), ((1, 0), (0, 0))), rows[1:])

    @functools.cached_property
    def _readout(self) -> Readout:
        return Readout(self._recordings, self._multi_label, self._config)

    def _block(self, fold: Fold, predicted: Float[np.ndarray, "held_out classes"]) -> Predictions:
        truth = _truth(self._labels[fold.held_out])
        return Predictions(np.array(self.examples.ids)[fold.held_out], self._classes, truth, predicted)


def _truth(labels: Bool[np.ndarray, "examples classes"]) -> Float[np.ndarray, "examples classes"]:
    return np.where(labels.any(1, keepdims=True), labels, np.nan)


def _first_stage(variant: Variant) -> str:
    """The name of the stage 1 run that a variant starts from; empty if it has none."""
    if not variant.pretrain or "face" not in variant.modalities:
        return ""
    return f"stage1_{NO_TASK}{plain(variant.without_task)}" if variant.without_task else "stage1"
