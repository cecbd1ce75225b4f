"""The paper's model and its ablations (Table 2)."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epy

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus, Embedded
from mtsp_jax.estimators.diagnostics import Diagnostics
from mtsp_jax.estimators.variants import PER_RUN_FIELDS, VARIANTS
from psych_core.config import EncoderConfig
from psych_core.data.splits import Rows, Run
from psych_core.encoders.text import TextEncoder
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.store import ModelStore

with epy.lazy_imports():
    from mtsp_jax.estimators import paper_network
    from psych_core.estimators import networks
    from psych_core.training import predictor, trainer


class Paper:
    """The estimator of the paper's model and its ablations, which are listed in `VARIANTS` and train as one cohort."""

    per_run_fields = PER_RUN_FIELDS

    def __init__(self, config: Config) -> None:
        self._config = config
        self._predictor = functools.lru_cache(maxsize=1)(self._new_predictor)

    def fit(self, corpus: Corpus, runs: Sequence[Run], store: ModelStore) -> Iterator[tuple[Run, Fitted]]:
        """Yields each run with its network, which is trained on the training rows and stopped early on the dev rows."""
        network = paper_network.PaperNetwork(self.embed(corpus), corpus.scale, self._config)
        cohort = trainer.Trainer(network.method, network.loader, self._config.train, self._config.lanes)

        def finish(run: Run, trained: Any) -> Fitted:
            return Fitted(
                model=paper_network.PaperModel(trained.params, trained.constants),
                held_out=corpus.scale.scores(trained.outputs.fraction),
                diagnostics=Diagnostics.of(trained.outputs, trained.constants.switches),
                total_only=not VARIANTS[run.variant].items,
            )

        return networks.fit_networks(cohort, runs, store, finish)

    def predict(self, fitted: Fitted, corpus: Corpus, rows: Rows) -> Predictions:
        """Returns the predictions of one run's network for the interviews `rows`."""
        model = as_record(paper_network.PaperModel, fitted.model)
        scored = self._predictor(corpus)(model.params, model.constants, rows)
        return corpus.predictions(fitted, rows, corpus.scale.scores(scored.fraction))

    def encoders(self, corpus: Corpus) -> list[EncoderConfig]:
        """Returns the settings of the one text encoder that the paper's model uses."""
        return [self._config.encoder]

    def embed(self, corpus: Corpus) -> Embedded:
        """Returns the corpus's interviews with an embedding for each turn."""
        return corpus.embedded(TextEncoder(self._config.encoder, self._config.precision))

    def _new_predictor(self, corpus: Corpus) -> "predictor.Predictor":
        network = paper_network.PaperNetwork(self.embed(corpus), corpus.scale, self._config)
        return predictor.Predictor(network.method, network.loader, self._config.train.batch_size)
