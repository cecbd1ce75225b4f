"""Describes how each example was recorded and how good its recordings are, from the account of its files."""

import numpy as np
import pandas as pd

from psych_core.data.examples import Examples
from psych_core.files.cells import id_key

NO_SPEECH = "no speech"
_LEAST_SPEECH_SECONDS, _LEAST_SPEECH_SHARE = 0.1, 0.02
_MOST_CLIPPED, _LEAST_SNR_DB, _LEAST_WITH_FACE = 0.005, 18.0, 0.5
_CHANNEL = ("sample_rate", "channels", "bandwidth_hz", "width", "height", "frame_rate")


def recordings(examples: Examples) -> pd.DataFrame:
    """Returns a row for each recording that is used, with its figures from `files.csv` and its example's position."""
    positions = {id_key(name): row for row, name in enumerate(examples.ids)}
    rows = []
    for line in (line for line in examples.account.lines if line.uses and line.inspections):
        figures = {
            name: value for found in line.inspections if not found.why_unused for name, value in found.figures.items()
        }
        rows += [figures | {"example": positions[id_key(name)]} for name in line.ids if id_key(name) in positions]
    return pd.DataFrame(rows) if rows else pd.DataFrame({"example": []})


def channel(examples: Examples) -> pd.DataFrame:
    """Returns what the blind baseline `channel` sees of each example: the equipment and the sound of the pauses."""
    table = recordings(examples)
    numbers = table[[name for name in table if name in _CHANNEL or name.startswith("pause_db")]].astype(float)
    # A rate of 22,050 lies between two others, but belongs to a recorder of its own.
    kinds = table[[name for name in ("sample_rate", "codec") if name in table]].dropna(how="all").astype(str)
    features = numbers.join(pd.get_dummies(kinds, dtype=float)) if kinds.size else numbers
    return features.groupby(table.example).mean().reindex(range(len(examples.ids)))


def quality(examples: Examples, words: list[str]) -> pd.DataFrame:
    """Returns each example's seconds of speech, clipping, noise, bandwidth, share of frames with a face, and words.

    What an example lacks is NaN. `words` has each example's text, in which a Chinese character counts as a word.
    """
    table = recordings(examples)
    totals = table.filter(["speech_seconds", "sound_seconds_decoded"]).groupby(table.example).sum(min_count=1)
    means = table.filter(["clipped_share", "snr_db", "bandwidth_hz", "share_of_frames_with_the_face"])
    measures = totals.join(means.groupby(table.example).mean())
    columns = ["speech_seconds", "sound_seconds_decoded", "clipped_share", "snr_db", "bandwidth_hz"]
    measures = measures.reindex(index=range(len(words)), columns=[*columns, "share_of_frames_with_the_face"])
    counts = pd.Series(words, dtype=object).str.count(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")
    return measures.astype(float).assign(words=counts.replace(0, np.nan))


def flaws(measures: pd.DataFrame) -> pd.DataFrame:
    """Marks the examples that have each flaw, from the result of `quality`. A column's name continues "they have"."""
    least_speech = np.maximum(_LEAST_SPEECH_SECONDS, _LEAST_SPEECH_SHARE * measures.sound_seconds_decoded)
    return pd.DataFrame(
        {
            NO_SPEECH: measures.speech_seconds < least_speech,
            "clipped sound": measures.clipped_share > _MOST_CLIPPED,
            "much background noise": measures.snr_db < _LEAST_SNR_DB,
            "a face in less than half of the frames": measures.share_of_frames_with_the_face < _LEAST_WITH_FACE,
        }
    )
