"""An MTSP config with its corpus: what is embedded, trained and compared."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from mtsp_jax.config import EVIDENCE, Config
from mtsp_jax.data.corpus import Corpus, load_corpus
from mtsp_jax.data.scale import Scale, load_scale
from mtsp_jax.data.sources import index_corpus
from mtsp_jax.estimators.evidence import EvidenceLearner
from mtsp_jax.estimators.paper import Embedded, PaperLearner
from mtsp_jax.estimators.references import reference_scores, term_counts
from mtsp_jax.report.metrics import as_predictions
from psych_core.config import EncoderConfig
from psych_core.data.splits import Fold
from psych_core.encoders.text import TextEncoder
from psych_core.errors import require
from psych_core.evaluation.results import Predictions
from psych_core.runs.store import ModelStore
from psych_core.runtime.progress import bar
from psych_core.training.trainer import Trainer

Learner = PaperLearner | EvidenceLearner


def make_learner(variant: str, corpus: Corpus, scale: Scale, config: Config, encoder: TextEncoder) -> Learner:
    """Embeds a corpus for a variant and those that share its model."""
    rows, distinct = pd.factorize(np.array([turn.text for turns in corpus.turns for turn in turns], object))
    texts, turns = distinct.tolist(), np.split(rows, np.cumsum([len(turns) for turns in corpus.turns])[:-1])
    if variant != EVIDENCE:
        return PaperLearner(Embedded(encoder(texts), turns, corpus.scores, corpus.totals), scale, config)
    descriptions = [item.description or (item.name,) for item in scale.items]
    vectors, *described = np.split(
        encoder([*texts, *itertools.chain(*descriptions)]), np.cumsum([len(texts), *map(len, descriptions)])[:-1]
    )
    people = [identity.person for identity in corpus.examples.identities]
    return EvidenceLearner(
        Embedded(vectors, turns, corpus.scores, corpus.totals), texts, described, people, scale, config
    )


class InterviewStudy:
    """See `psych_core.runs.study.Study`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._scale = load_scale(config.scale, config.data.encoding)
        self._corpus = load_corpus(index_corpus(config.data, self._scale), config.data)
        self.examples, self.variants = self._corpus.examples, config.variants
        self.usable = np.array([bool(turns) for turns in self._corpus.turns])
        require(
            self.usable.any(),
            f"data.speakers: no turn is the {self._corpus.speakers}'s. Check data.{self._corpus.speakers}_names.",
        )

    def summary(self) -> str:
        """What was read."""
        return self.examples.summary("interviews", "turns in an interview")

    def facts(self) -> dict[str, Any]:
        """The scale itself, so that the run folder does not need its file."""
        return {"scale": self._scale.to_json(), "speakers": self._corpus.speakers}

    def labels(self) -> Predictions:
        """Every interview's scores."""
        corpus = self._corpus
        return as_predictions(np.array(self.examples.ids), corpus.scores, corpus.totals, corpus.scores, self._scale)

    def encoders(self) -> list[EncoderConfig]:
        """The text encoders that the variants use."""
        return [self._config.encoder_for(variants[0]) for variants in self._cohorts()]

    def embed(self) -> None:
        """Fills the embedding cache."""
        for variants in self._cohorts():
            self._learner(variants[0])

    def references(self, fold: Fold) -> dict[str, Predictions]:
        """`mean`, `median` and `tfidf`."""
        corpus, people = self._corpus, [identity.person for identity in self.examples.identities]
        found = reference_scores(self._term_counts, corpus.scores, corpus.totals, people, self._scale, fold)
        return {name: self._block(fold, scores) for name, scores in found.items()}

    def train(
        self, folds: Sequence[Fold], store: ModelStore, suffix: str
    ) -> Iterator[tuple[str, Fold, Predictions | None]]:
        """Trains every variant on every fold."""
        for variants in self._cohorts():
            learner = self._learner(variants[0])
            runs = [
                run for fold in bar("Starting", "fold", folds, delay=2) for run in learner.runs(variants, fold, suffix)
            ]
            trainer = Trainer(learner.method, learner.loader, learner.train_config, self._config.lanes)
            for run, trained in trainer.fit(runs, store, f"Training{suffix}"):
                scores = None if trained.failed else self._scale.low + self._scale.span * trained.outputs["fraction"]
                yield run.variant, run.fold, None if scores is None else self._block(run.fold, scores)

    def _cohorts(self) -> list[list[str]]:
        """The variants, grouped by their model."""
        paper = [variant for variant in self.variants if variant != EVIDENCE]
        return [group for group in (paper, [EVIDENCE] * (EVIDENCE in self.variants)) if group]

    def _learner(self, variant: str) -> Learner:
        encoder = TextEncoder(self._config.encoder_for(variant), self._config.precision)
        return make_learner(variant, self._corpus, self._scale, self._config, encoder)

    @functools.cached_property
    def _term_counts(self) -> Any:
        return term_counts(["\n".join(turn.text for turn in turns) for turns in self._corpus.turns])

    def _block(self, fold: Fold, predicted: Float[np.ndarray, "held_out items"]) -> Predictions:
        rows, corpus = fold.held_out, self._corpus
        return as_predictions(
            np.array(self.examples.ids)[rows], corpus.scores[rows], corpus.totals[rows], predicted, self._scale
        )
