"""The sources that the variants `stacked` and `measures` have in a corpus of clips."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse
from jaxtyping import Float

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.measures import Kept, named_measures
from pmlf_jax.data.recordings import Moments, Recordings
from psych_core.config import SMALLEST_GROUP, EncoderConfig, SpeechConfig
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.sources import FACE, MEASURES, NGRAMS, SPEECH, TABLE, TEXT, VOICE, Features, Source, Terms
from psych_core.estimators.stacked import Stacked, StackedModel
from psych_core.estimators.terms import TermCounts


class MeasuresAlone(Stacked):
    """The variant `measures`, which is a ridge regression on the named measures and on any table of features."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config

    def encoders(self, corpus: Corpus) -> list[EncoderConfig | SpeechConfig]:
        """Returns the settings of the text encoder, if the corpus has words."""
        return [encoder for encoder in corpus.encoders(self._config) if encoder == self._config.encoder]

    def embed(self, corpus: Corpus) -> dict[str, Source]:
        """Returns every source that the corpus has."""
        return self._from_clips(corpus, dict.fromkeys(corpus.modalities, corpus.recordings.example >= 0))

    def explain(self, models: Iterable[Fitted], corpus: Corpus) -> Float[np.ndarray, "examples hidden"]:
        """Returns how far each example's prediction falls when each modality, and then each task, is hidden.

        The prediction is the likeliest class's probability, or the scale's total, averaged over `models`.
        """
        recordings, trained = corpus.recordings, [as_record(StackedModel, fitted.model) for fitted in models]
        everything = dict.fromkeys(corpus.modalities, recordings.example >= 0)
        views = [everything, *(everything | {name: recordings.task < 0} for name in corpus.trained_modalities)]
        for task in range(recordings.tasks):
            views.append({name: kept & (recordings.task != task) for name, kept in everything.items()})
        by_view = []
        for view in views:
            sources = self._from_clips(corpus, view)
            values = (model.values(*model.deviations(sources, recordings.examples), corpus) for model in trained)
            by_view.append(np.mean(list(values), 0))
        stacked = np.stack(by_view, 1)
        explained = (
            stacked.sum(-1) if self._config.scale else stacked[np.arange(len(stacked)), :, stacked[:, 0].argmax(1)]
        )
        return np.asarray(explained[:, :1] - explained[:, 1:])

    def _from_clips(self, corpus: Corpus, kept: dict[str, Kept]) -> dict[str, Source]:
        """Returns the sources as the clips that are `kept` of each modality give them."""
        tables = {MEASURES: named_measures(corpus, self._config, kept), TABLE: corpus.table}
        return {name: Features.of(table) for name, table in tables.items() if table.shape[1]}


class StackedClips(MeasuresAlone):
    """The variant `stacked`, on the terms, the statistics of each modality, the measures and any table of features."""

    def encoders(self, corpus: Corpus) -> list[EncoderConfig | SpeechConfig]:
        """Returns the settings of the pretrained encoders that the corpus's features need."""
        return corpus.encoders(self._config)

    def _from_clips(self, corpus: Corpus, kept: dict[str, Kept]) -> dict[str, Source]:
        recordings, encoded = corpus.recordings, corpus.features(self._config).moments
        statistics = {
            FACE: ("face", encoded.get("face")),
            TEXT: ("text", encoded.get("text")),
            VOICE: ("audio", recordings.moments.get("audio")),
            SPEECH: ("audio", encoded.get("audio") if self._config.uses_speech else None),
        }
        sources = super()._from_clips(corpus, kept)
        for name, (modality, moments) in statistics.items():
            if moments:
                sources[name] = Features(_by_task(recordings, moments, kept[modality], with_deviations=name != TEXT))
        if any(corpus.words):
            clips = np.flatnonzero(kept["text"])
            entries = np.ones(len(clips)), (recordings.example[clips], clips)
            has_text = scipy.sparse.csr_matrix(entries, (recordings.examples, len(corpus.words)))
            sources[NGRAMS] = Terms(TermCounts(corpus.words), has_text, SMALLEST_GROUP)
        return sources


def _by_task(
    recordings: Recordings, moments: Moments, kept: Kept, with_deviations: bool
) -> Float[np.ndarray, "examples _"]:
    """Returns the statistics of each example's clips, averaged in each task and, if there are several, over all."""
    values = np.hstack([moments.mean, moments.deviation]) if with_deviations else moments.mean
    groups = [recordings.task == task for task in range(recordings.tasks)]
    averages = []
    for group in [*groups, kept] if len(groups) > 1 else groups:
        clips = np.flatnonzero(group & kept & (moments.usable > 0))
        entries = np.ones(len(clips), np.float32), (recordings.example[clips], clips)
        members = scipy.sparse.csr_matrix(entries, (recordings.examples, len(values)))
        counts = members.getnnz(axis=1)
        averages.append(members @ values / np.where(counts, counts, np.nan).astype(np.float32)[:, None])
    return np.hstack(averages)
