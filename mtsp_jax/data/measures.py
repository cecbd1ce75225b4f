"""Takes the named measures of each interview: of the participant's turns and words, and of their voice if recorded."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus
from mtsp_jax.data.transcripts.turns import INTERVIEWER, PARTICIPANT, Turn
from psych_core.encoders.text import TextEncoder
from psych_core.measures import words
from psych_core.measures.dictionary import MEASURES, TOTALS, TURNS, WORDS, names_from
from psych_core.measures.recordings import measure_recordings
from psych_core.media.sound import Speech
from psych_core.speech.segments import Segment, alone

_LONGEST_GAP = 10.0


@functools.lru_cache(maxsize=1)  # Each variant and the report ask for the same table.
def measures_of(corpus: Corpus, config: Config) -> pd.DataFrame:
    """Returns a row of measures for each interview. What cannot be measured is NaN."""
    embedded, rows = corpus.embedded(TextEncoder(config.evidence_encoder, config.precision)), []
    for turns, given, vectors in zip(corpus.turns_of_all_speakers, corpus.turns, embedded.turns, strict=True):
        theirs = list(itertools.compress(turns, _are_the_participants(turns)))
        text = "\n".join(turn.text for turn in theirs)
        measures = words.word_measures(text, sum(turn.fillers for turn in theirs), words.language_for_measures(text))
        similarity = words.successive_similarity(embedded.vectors[vectors[_are_the_participants(given)]])
        rows.append(measures | turn_measures(turns) | {"sentence_similarity": similarity})
    table = pd.DataFrame(rows, columns=names_from(TURNS, WORDS), dtype=float)

    speech = {
        row: _speech(files, corpus.turns_of_all_speakers[row]) for row, files in enumerate(corpus.sounds) if files
    }
    if speech:
        by_file = measure_recordings([part for parts in speech.values() for part in parts])
        by_interview = by_file.groupby([row for row, parts in speech.items() for _ in parts] or by_file.index)
        table = table.join(by_interview.mean().assign(**by_interview[list(TOTALS)].sum(min_count=1)))
    return table.filter(list(MEASURES))


def turn_measures(turns: Sequence[Turn]) -> dict[str, float]:
    """Returns the measures of turn-taking that an interview's roles and times allow."""
    measures = {}
    theirs = itertools.compress(turns, _are_the_participants(turns))
    words_by_span: dict[tuple[float, float], int] = {}  # The pieces of a turn that was cut all have its times.
    for turn in theirs:
        if turn.start is not None and turn.end is not None and turn.end > turn.start:
            span = turn.start, turn.end
            words_by_span[span] = words_by_span.get(span, 0) + len(words.words_in(turn.text))
    if words_by_span:
        measures["speech_rate"] = sum(words_by_span.values()) / sum(end - start for start, end in words_by_span)

    runs = [list(run) for _, run in itertools.groupby(turns, lambda turn: turn.role)]
    sizes = [sum(len(words.words_in(turn.text)) for turn in run) for run in runs]
    replies = [size for size, run in zip(sizes, runs, strict=True) if run[0].role == PARTICIPANT]
    if sum(replies) and len(runs) > 1:
        measures |= {"turn_words": float(np.mean(replies)), "talk_share": sum(replies) / sum(sizes)}
    gaps = [_gap(asked[-1], answered[0]) for asked, answered in itertools.pairwise(runs)]
    known = np.array([gap for gap in gaps if gap is not None])
    # Where every turn ends just as the next begins, the ends were never measured.
    if known.any():
        measures["response_latency_s"] = float(known.clip(0, _LONGEST_GAP).mean())
    return measures


def _gap(question: Turn, reply: Turn) -> float | None:
    """Returns the seconds from the end of an interviewer's turn to the participant's reply, if they are known."""
    if (question.role, reply.role) != (INTERVIEWER, PARTICIPANT) or question.end is None or reply.start is None:
        return None
    return reply.start - question.end if question.start is None or reply.start > question.start else None


def _are_the_participants(turns: Sequence[Turn]) -> np.ndarray:
    """Marks the participant's turns. A text that names no speaker is all theirs."""
    has_speakers = any(turn.role or turn.speaker for turn in turns)
    return np.array([turn.role == PARTICIPANT or not has_speakers for turn in turns], bool)


def _speech(files: Sequence[Path], turns: Sequence[Turn]) -> list[Speech]:
    """Returns the participant's part of an interview's recordings, or nothing if that cannot be told."""
    if turns and not any(turn.role or turn.speaker for turn in turns):
        return list(map(Speech, files))
    timed = [Segment(turn.start or 0.0, turn.end, turn.role) for turn in turns if turn.end]
    spans = alone(timed, PARTICIPANT)
    return [Speech(files[0], spans)] if spans and len(files) == 1 else []
