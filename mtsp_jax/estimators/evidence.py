"""The variant `evidence`, in which each item attends to the turns that concern it. It is not from the paper."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from etils import epy
from jaxtyping import Float
from sklearn.preprocessing import normalize

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus, Embedded
from mtsp_jax.estimators.attention_ridge import AttentionRidge
from mtsp_jax.estimators.diagnostics import Diagnostics
from mtsp_jax.estimators.variants import PER_RUN_FIELDS
from psych_core.config import SMALLEST_GROUP, EncoderConfig
from psych_core.data.splits import Rows, Run
from psych_core.encoders.text import TextEncoder
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.predictions import Predictions, ratio
from psych_core.estimators.scored import learned_items
from psych_core.estimators.store import ModelStore

with epy.lazy_imports():
    from mtsp_jax.estimators import batches, evidence_network
    from mtsp_jax.model import evidence as correction
    from psych_core.estimators import networks
    from psych_core.training import trainer


class Evidence:
    """Ridge regression on what each item attends to, which a small network then corrects."""

    per_run_fields = (*PER_RUN_FIELDS, "evidence.learning_rate")

    def __init__(self, config: Config) -> None:
        self._config = config
        self.knows_rare_terms = config.evidence.lexical and config.evidence.term_people < SMALLEST_GROUP
        self._network = functools.lru_cache(maxsize=1)(self.embed)

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Yields each run with its fitted model. A run's ridge is fitted when it starts, and then its network."""
        network = self._network(corpus)
        cohort = trainer.Trainer(network.method, network.loader, network.train_config, self._config.lanes)

        def finish(run: Run, trained: Any) -> Fitted:
            ridge, _ = network.ridges.pop(run.name)
            return Fitted(
                model=evidence_network.EvidenceModel(ridge, trained.params, trained.constants._replace(start=None)),
                held_out=corpus.scale.scores(trained.outputs.fraction),
                diagnostics=Diagnostics.of(trained.outputs, trained.constants.switches),
            )

        return networks.fit_networks(cohort, runs, store, finish)

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """Returns the predictions of one run's ridge and correction network for the interviews `rows`."""
        model = as_record(evidence_network.EvidenceModel, fitted.model)
        network = self._network(corpus)
        start = batches.padded_table(network.ridge.predict(model.ridge).astype(np.float32))
        scored = network.predictor(model.params, model.constants._replace(start=start), rows)
        return corpus.predictions(fitted, rows, corpus.scale.scores(scored.fraction))

    def explain(self, models: Iterable[Fitted], corpus: Corpus) -> list[Float[np.ndarray, "_ items"]]:
        """Returns for each interview the points that each turn adds to each item, averaged over the models.

        A turn's effect is the ridge's prediction minus its prediction without the turn, scaled by the network's gains.
        An item that no model learned has NaN.
        """
        ridge = self._network(corpus).ridge
        effects = np.zeros((sum(map(len, corpus.turns)), len(corpus.scale.items)))
        learned = np.zeros(len(corpus.scale.items))
        for fitted in models:
            model = as_record(evidence_network.EvidenceModel, fitted.model)
            ridge_effects = ridge.turn_effects(model.ridge, model.constants.mean)
            effects += (
                ridge_effects + correction.rescaled(ridge_effects, model.params["gain_change"])
            ) * learned_items(fitted)
            learned += learned_items(fitted)
        points = ratio(effects * corpus.scale.span, learned)
        return np.split(points, np.cumsum([len(turns) for turns in corpus.turns])[:-1])

    def encoders(self, corpus: Corpus) -> list[EncoderConfig]:
        """Returns the settings of the one sentence encoder that this variant uses."""
        return [self._config.evidence_encoder]

    def embed(self, corpus: Corpus) -> "evidence_network.EvidenceNetwork":
        """Embeds a corpus's turns and the scale's items, and returns the network that is built on them."""
        data, queries = _embedded(corpus, self._config)
        return evidence_network.EvidenceNetwork(
            data, corpus.texts, queries, corpus.examples.people, corpus.scale, self._config
        )


def attention_ridge(corpus: Corpus, config: Config) -> AttentionRidge:
    """Returns the ridge regression of this variant for a corpus, without the network."""
    data, queries = _embedded(corpus, config)
    return AttentionRidge(normalize(data.vectors), corpus.texts, data.turns, queries, config.evidence)


def _embedded(corpus: Corpus, config: Config) -> tuple[Embedded, Float[np.ndarray, "items features"]]:
    """Embeds a corpus's turns, and each item's query, which is the mean embedding of its descriptions."""
    encoder = TextEncoder(config.evidence_encoder, config.precision)
    data = corpus.embedded(encoder)
    descriptions = [item.description or (item.name,) for item in corpus.scale.items]
    vectors = normalize(encoder([text for texts in descriptions for text in texts]))
    by_item = np.split(vectors, np.cumsum([len(texts) for texts in descriptions])[:-1])
    return data, normalize([item_vectors.mean(0) for item_vectors in by_item]).astype(np.float32)
