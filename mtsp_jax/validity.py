"""Gives the checks what they need of interviews: their turns' embeddings, and each speaker's words."""

from collections.abc import Sequence
from typing import Any

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus
from mtsp_jax.data.transcripts.turns import INTERVIEWER, PARTICIPANT
from psych_core.config import SMALLEST_GROUP, EncoderConfig
from psych_core.encoders.text import TextEncoder
from psych_core.estimators.terms import TermCounts, idf_of, tfidf
from psych_core.evaluation import blind
from psych_core.evaluation.novelty import View


def views(corpus: Corpus, config: Config, encoders: Sequence[EncoderConfig]) -> dict[str, View]:
    """Returns each interview's turns as the first of a variant's encoders embeds them, if it has any."""
    if not encoders:
        return {}
    embedded = corpus.embedded(TextEncoder(encoders[0], config.precision))
    return {"words": View([embedded.vectors[turns] for turns in embedded.turns], is_text=True)}


def words_by_speaker(corpus: Corpus) -> dict[str, Any]:
    """Returns the TF-IDF vectors of the interviewer's and of the participant's turns, if the models read the former."""
    features = {}
    for name, role in ((blind.INTERVIEWER, INTERVIEWER), (blind.PARTICIPANT, PARTICIPANT)):
        texts = ["\n".join(turn.text for turn in turns if turn.role == role) for turns in corpus.turns]
        if not any(texts):
            break
        terms = TermCounts(texts)
        counts = terms.of_vocabulary(terms.vocabulary(terms.counts, corpus.examples.people, SMALLEST_GROUP))
        features[name] = tfidf(counts, idf_of(counts))
    return features
