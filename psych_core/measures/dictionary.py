"""The name, unit and definition of every measure."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

VOICE, TIMING, TURNS, WORDS, FACE = "voice", "timing", "turns", "words", "face"
_VOWELS = "It is meant for sustained vowels, and lossy codecs and 8 kHz sound change it."
_BY_SEX = "It depends on sex."


class Measure(NamedTuple):
    """What a measure is taken from, what a clinician calls it, its unit, its definition, and any caution."""

    source: str
    title: str
    unit: str
    definition: str
    caution: str = ""


MEASURES = {
    "f0_median_hz": Measure(VOICE, "pitch", "Hz", "The median of Praat's pitch, between 75 and 600 Hz.", _BY_SEX),
    "f0_sd_semitones": Measure(VOICE, "pitch variation", "semitones", "The SD of Praat's pitch.", _BY_SEX),
    "jitter_local": Measure(VOICE, "jitter", "fraction", "Praat's local jitter of the periods.", _VOWELS),
    "shimmer_local": Measure(VOICE, "shimmer", "fraction", "Praat's local shimmer of the amplitudes.", _VOWELS),
    "hnr_db": Measure(VOICE, "harmonics-to-noise ratio", "dB", "The mean of Praat's harmonicity (cc)."),
    "cpps_db": Measure(VOICE, "cepstral peak prominence", "dB", "Praat's CPPS, on a sample of the voiced sound."),
    "f1_median_hz": Measure(VOICE, "first formant", "Hz", "The median of Praat's F1 in voiced sound.", _BY_SEX),
    "f2_median_hz": Measure(VOICE, "second formant", "Hz", "The median of Praat's F2 in voiced sound.", _BY_SEX),
    "loudness_sd_db": Measure(TIMING, "loudness variation", "dB", "The SD of the level while speaking."),
    "talk_seconds": Measure(TIMING, "time talking", "s", "The time from first to last speech, over clips or turns."),
    "pause_share": Measure(
        TIMING, "time in pauses", "fraction", "The share of talking time in pauses of 0.25 s or more."
    ),
    "pause_count": Measure(TIMING, "number of pauses", "count", "The number of pauses of 0.25 s or more."),
    "pause_mean_s": Measure(TIMING, "length of pauses", "s", "The mean length of the pauses of 0.25 s or more."),
    "syllables_per_s": Measure(TIMING, "syllable rate", "1/s", "The peaks of loudness in a second of talking time."),
    "response_latency_s": Measure(
        TURNS, "response time", "s", "The mean gap between the interviewer's turn and the reply, cut to 0 to 10 s."
    ),
    "speech_rate": Measure(TURNS, "speech rate", "1/s", "The words or Chinese characters in a second of talking."),
    "turn_words": Measure(TURNS, "length of replies", "words", "The mean words or Chinese characters in a reply."),
    "talk_share": Measure(TURNS, "share of the talk", "fraction", "The participant's share of all the words."),
    "lexical_diversity": Measure(
        WORDS, "lexical diversity", "fraction", "The mean share of distinct words in 50 successive ones (MATTR)."
    ),
    "first_person_share": Measure(
        WORDS,
        "first-person singular",
        "fraction",
        "The share of words such as I, me and my.",
        "It is measured in English, Chinese, German, French and Dutch.",
    ),
    "filler_share": Measure(
        WORDS,
        "fillers",
        "fraction",
        "The share of words such as um, in English or Chinese.",
        "Whisper leaves most fillers out of its transcripts.",
    ),
    "sentence_similarity": Measure(
        WORDS, "coherence", "cosine", "The mean similarity of the embeddings of successive sentences or turns."
    ),
    "blinks_per_minute": Measure(FACE, "blink rate", "1/min", "The peaks of action unit 45 in a minute."),
    "head_speed_deg_s": Measure(FACE, "head movement", "degrees/s", "The mean speed at which the head turns."),
    "gaze_sd_deg": Measure(FACE, "gaze variation", "degrees", "The root mean square distance from the mean gaze."),
    "smile_share": Measure(FACE, "smiling", "fraction", "The share of frames with action unit 12 at 1 of 5 or more."),
    "expressiveness": Measure(FACE, "facial expressiveness", "0 to 5", "The mean SD of the action units but blinks."),
}
TOTALS = ("talk_seconds", "pause_count")  # These add up over clips, and all the others are averaged.


def of_task(name: str, task: str) -> str:
    """Returns the column of a measure in one task."""
    return f"{name}_in_{task}"


def describe(column: str) -> Measure:
    """Returns the measure in a column, with any task in its title. A column of the user's own keeps its name."""
    if column in MEASURES:
        return MEASURES[column]
    for name, measure in MEASURES.items():
        if column.startswith(of_task(name, "")):
            return measure._replace(title=f"{measure.title} ({column.removeprefix(of_task(name, ''))})")
    return Measure("table", column, "", "A column of your table.")


def dictionary(columns: Iterable[str]) -> pd.DataFrame:
    """Returns the data dictionary of some columns."""
    return pd.DataFrame([{"name": column, **describe(column)._asdict()} for column in columns])


def names_from(*sources: str) -> list[str]:
    """Returns the names of the measures that are taken from some sources."""
    return [name for name, measure in MEASURES.items() if measure.source in sources]
