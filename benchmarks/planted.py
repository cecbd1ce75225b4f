"""Invented corpora in which the label can be told from one shortcut, or from nothing but the illness."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.io.wavfile
from jaxtyping import Float

from mtsp_jax.data.demo import demo_interviews
from psych_core.data.scales.scale import load_scale

# Each shortcut, with the check that is to find it.
SHORTCUTS = {
    "age": "covariates",
    "site": "covariates",
    "hum": "channel",
    "sample rate": "channel",
    "number of clips": "structure",
    "interviewer's words": "interviewer",
}
_SHARES = (0.15, 0.85)  # A planted trait is had by these shares of the healthy and of the ill.
_PHQ8 = load_scale("phq8")
_NEUTRAL = ("What happened next?", "Could you give an example?", "How was the past week?", "Please go on.")
_PROBING = ("Have you been diagnosed with anything?", "Do you still go to therapy?", "Does the medicine help?")
_POOL = 2_000


class Corpus(NamedTuple):
    """An invented corpus: its table, and whether it is one of interviews for MTSP or of clips for PMLF."""

    path: Path
    has_interviews: bool


def write_corpus(folder: Path, seed: int, shortcut: str | None, people: int = 100) -> Corpus:
    """Writes a corpus with a shortcut and no sign of the illness or, without `shortcut`, an honest one.

    In an honest corpus every trait that could be a shortcut varies at random. It has 60 to 200 people, and holds
    interviews for every other seed.
    """
    random = np.random.default_rng([seed, [None, *SHORTCUTS].index(shortcut)])
    people = people if shortcut else int(random.integers(60, 201))
    is_ill = random.permutation(np.arange(people) < random.uniform(0.35, 0.65) * people)

    def trait(name: str) -> np.ndarray:
        return random.random(people) < (np.take(_SHARES, is_ill * 1) if name == shortcut else 0.5)

    table = pd.DataFrame({"id": [f"p{number}" for number in range(people)], "sex": random.choice(["f", "m"], people)})
    table["age"] = np.round(random.normal(45 + 15 * is_ill * (shortcut == "age"), 10)).clip(18)
    table["site"] = np.where(trait("site"), "north", "south")
    has_interviews = shortcut == "interviewer's words" or (not shortcut and seed % 2 == 1)
    if has_interviews:
        table = table.join(_interviews(random, is_ill, trait("interviewer's words"), is_honest=not shortcut))
    else:
        effect = 0 if shortcut else random.uniform(0.5, 2)
        voices = pd.DataFrame({"pitch": 160 * np.exp(0.1 * random.normal(-effect * is_ill)), "has_hum": trait("hum")})
        voices["rate"] = np.where(trait("sample rate"), 8_000, 16_000)
        clips = [range(1 + has_more) for has_more in trait("number of clips")]
        table = table.assign(label=np.where(is_ill, "ill", "healthy"), task="talk", clip=clips).explode("clip")
        table["audio"] = table.id + "_" + table["clip"].astype(str) + ".wav"
        for name, voice in zip(table.audio, voices.loc[table.index].to_dict("records"), strict=True):
            samples = recording(random, **voice)
            scipy.io.wavfile.write(folder / name, voice["rate"], (32_767 * samples).astype(np.int16))
    table.to_csv(folder / "corpus.csv", index=False)
    return Corpus(folder / "corpus.csv", has_interviews)


def recording(random: np.random.Generator, pitch: float, has_hum: bool, rate: int) -> Float[np.ndarray, "samples"]:
    """Returns two sung syllables between pauses, in a quiet room of its own."""
    time = np.arange(int(random.uniform(1.2, 1.6) * rate)) / rate
    phase = 2 * np.pi * np.cumsum(pitch * (1 + 0.03 * np.sin(random.uniform(4, 9) * time))) / rate
    voice = sum(random.uniform(0.5, 1) / number * np.sin(number * phase) for number in range(1, 13))
    is_spoken = ((time > 0.2) & (time < 0.5)) | ((time > 0.7) & (time < 1.0))
    noise = random.normal(scale=random.uniform(3e-4, 1e-3), size=len(time))
    return np.asarray(0.1 * voice * is_spoken + noise + 0.004 * has_hum * np.sin(2 * np.pi * 50 * time))


def _interviews(random: np.random.Generator, is_ill: np.ndarray, is_probed: np.ndarray, is_honest: bool) -> Any:
    """Returns each person's transcript and PHQ-8 scores. Only in an honest corpus are the answers the person's own."""
    pool = sorted(demo_interviews(_PHQ8, _POOL, "en"), key=lambda interview: sum(interview.scores))
    rows = []
    for ill, probed, place in zip(is_ill, is_probed, random.permutation(_POOL // 2), strict=False):
        interview = pool[place + ill * _POOL // 2]
        answers = (interview if is_honest else pool[random.integers(_POOL)]).text.splitlines()[1::2]
        questions = random.choice([*_NEUTRAL, *(_PROBING if probed else ())], len(answers))
        text = "\n".join(f"Interviewer: {asked}\n{answer}" for asked, answer in zip(questions, answers, strict=True))
        rows.append({"text": text, **dict(zip(_PHQ8.names, interview.scores, strict=True))})
    return pd.DataFrame(rows)
