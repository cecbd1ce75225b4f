"""Puts a transcript's pieces back into turns as they were spoken: joins single words, and undoes a sort by speaker."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Sequence

from mtsp_jax.data.transcripts.turns import Turn, Utterance

_ONE_WORD = re.compile(r"[\u3040-\u9fff]{1,3}\W?|[^\s\u3040-\u9fff]{1,30}")
_NO_SPACE = re.compile(r"(?<=[\u3000-\u9fff，]) (?=[\u3000-\u9fff])| (?=[,.!?;:，。！？])")
_SENTENCE_ENDS = (".", "?", "!", "。", "？", "！")
_PAUSE_SECONDS = 1.0


def with_words_joined(rows: list[Utterance], counts: Counter[str]) -> list[Utterance]:
    """Joins rows that each hold one word. A turn then ends with its speaker, its sentence, or a pause of a second."""
    if not _are_single_words([row for row in rows if any(map(str.isalnum, row.text))]):
        return rows
    groups: list[list[Utterance]] = []
    last_time = None
    for row in (row for row in rows if row.text):
        is_paused = last_time is not None and row.start is not None and row.start - last_time > _PAUSE_SECONDS
        is_new = not groups or row.speaker not in ("", groups[-1][0].speaker)
        if is_new or (any(map(str.isalnum, row.text)) and (is_paused or groups[-1][-1].text.endswith(_SENTENCE_ENDS))):
            groups.append([])
        groups[-1].append(row)
        last_time = next((time for time in (row.end, row.start, last_time) if time is not None), None)
    counts["rows of single words joined into turns"] += len(rows)
    joined = []
    for group in groups:
        end = max((row.end for row in group if row.end is not None), default=None)
        joined.append(group[0]._replace(text=_NO_SPACE.sub("", " ".join(row.text for row in group)), end=end))
    return joined


def _are_single_words(rows: Sequence[Utterance]) -> bool:
    """Tells whether rows are the words of running speech, and not one-word answers."""
    words = [row.text for row in rows if _ONE_WORD.fullmatch(row.text)]
    if len(words) < max(4, 0.9 * len(rows)) or sum(word.endswith(_SENTENCE_ENDS) for word in words) > 0.6 * len(words):
        return False
    runs = len(list(itertools.groupby(row.speaker for row in rows)))
    starts = [row.start for row in rows if row.start is not None]
    if len(starts) > 1 and statistics.median(b - a for a, b in itertools.pairwise(starts)) < _PAUSE_SECONDS:
        return len(rows) >= 1.5 * runs
    return len(rows) >= 3 * runs and len(set(words)) >= 12


def in_spoken_order(turns: list[Turn], counts: Counter[str]) -> list[Turn]:
    """Sorts turns by time if they are grouped by speaker, and warns if they are grouped but have no times.

    Any other order is kept, because E-DAIC's times are not monotonic.
    """
    runs = [(speaker, len(list(run))) for speaker, run in itertools.groupby(turn.speaker for turn in turns)]
    if len(runs) < 2 or len(dict(runs)) < len(runs) or "" in dict(runs):
        return turns
    if any(turn.start is None for turn in turns):
        is_suspect = min(length for _, length in runs) >= 3
        counts["Warning: transcripts that seem sorted by speaker, and have no times to restore the order"] += is_suspect
        return turns
    ordered = sorted(turns, key=lambda turn: turn.start or 0)
    counts["transcripts sorted by speaker put in the order of time"] += any(
        turn is not other for turn, other in zip(turns, ordered, strict=True)
    )
    return ordered
