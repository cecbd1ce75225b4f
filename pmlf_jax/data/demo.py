"""A seeded synthetic corpus. It shows that the pipeline learns, and says nothing of real people.

MD shows only in the order of frames: a smile that fades while others' grows. ANX shows in the voice's level when
reading and in the words. SC shows in the brow during sounds, and in the order of the voice's frames. Two traits of
each person show in both face and voice: with nothing in common, the contrastive loss could only memorise people.

With a scale, each person has a severity, from which every item is drawn. It lowers the smile and the voice, and makes
the smile fade.
"""

import functools
from collections import Counter
from collections.abc import Iterator

import numpy as np

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data import edaic
from pmlf_jax.data.entries import Clip, Index, Source
from pmlf_jax.data.features.frames import Frames
from pmlf_jax.data.paradigm import MMH_TASKS, Task
from psych_core.data.examples import DEMO, Identity
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import Scale

_UNITS = ("au01_r", "au04_r", "au06_r", "au12_r", "au15_r", "au25_r")
_BROW, _SMILE = 1, 3
_GROUPS = {
    "five_tasks": ["HC", "MD", "HC", "ANX", "SC", "HC", "ANX", "HC", "MD", "HC", "SC", "HC", "ANX"],
    "comorbid": ["HC", "MD", "MD+ANX", "ANX", "SC", "HC", "MD+ANX", "HC", "MD", "HC", "SC", "HC", "ANX"],
    "one_task": ["HC", "MD", "HC"],
}
_SPLIT_CYCLE = ("train", "dev", "train", "test", "train")
_WORDS = {  # Each language has a list of calm answers and a list of anxious ones.
    "en": (["It was an ordinary week.", "I went for a walk.", "The bus was late."], ["I keep worrying.", "I panic."]),
    "zh": (["这周和平时一样。", "我出去散步了。", "公交车来晚了。"], ["我一直在担心。", "我心里发慌。"]),
}


def demo_index(config: ClipDataConfig, scale: Scale | None = None) -> Index:
    """Returns the index of the synthetic demo, which comes with a 60/20/20 split."""
    index = Index(DEMO, [], [], [])
    groups = _GROUPS[config.demo_kind]
    one_task = config.demo_kind == "one_task"
    tasks = (Task("Interview", 6, speech=True),) if one_task else MMH_TASKS
    random, group_sizes = np.random.default_rng(0), Counter[str]()
    for row in range(config.demo_size):
        name, group = f"demo{row + 1:04}", groups[row % len(groups)]
        subgroups = {"sex": str(random.choice(["female", "male"])), "age": str(random.integers(18, 60))}
        index.identities.append(
            Identity(name, name, _SPLIT_CYCLE[group_sizes[group] % len(_SPLIT_CYCLE)], subgroups, name)
        )
        if scale:
            severity = random.random()
            items = scale.scores((severity + random.normal(0, 0.1, len(scale.items))).clip(0, 1)).round()
            index.labels.append(())
            index.scores.append(Scores.of(items.tolist()))
            read = functools.partial(_clips_of_severity, row, severity, tasks, config.demo_language)
        else:
            index.labels.append((edaic.CLASSES[group == "MD"],) if one_task else tuple(group.split("+")))
            read = functools.partial(_clips, row, group, tasks, config.demo_language)
        index.sources.append(Source(row, name, read, content=(row, group, tasks, config.demo_language)))
        group_sizes[group] += 1
    return index


def _clips_of_severity(
    row: int, severity: float, tasks: tuple[Task, ...], language: str, counts: Counter[str]
) -> Iterator[Clip]:
    """Yields one synthetic person's clips, in which a higher severity lowers the smile and the voice."""
    for clip in _clips(row, "HC", tasks, language, counts):
        face = clip.frames["face"].values
        face[:, _SMILE] = (face[:, _SMILE] + 1 - severity * np.linspace(0, 2, len(face))).clip(0, 5)
        if "audio" in clip.frames:
            clip.frames["audio"].values[:, :2] -= severity
        yield clip


def _clips(row: int, group: str, tasks: tuple[Task, ...], language: str, counts: Counter[str]) -> Iterator[Clip]:
    """Yields one synthetic person's clips for every task, with the signs of the diagnoses in `group`."""
    random = np.random.default_rng([1, row])
    traits = random.normal(size=2)
    face_mean, voice_mean = 1 + 0.25 * np.resize(traits, len(_UNITS)), 0.3 * np.resize(traits, 13)
    task_of_each_clip = [task for task in tasks for _ in range(task.clips)]
    for task in task_of_each_clip:
        face = face_mean + 0.3 * random.normal(size=(random.integers(8, 17), len(_UNITS)))
        if task.name.startswith("MS") or len(tasks) == 1:
            face[:, _SMILE] += np.linspace(-1, 1, len(face)) * (-1 if "MD" in group else 1)
        face[:, _BROW] += 0.8 * (task.name == "US" and "SC" in group)
        frames, words = {"face": Frames(face.clip(0, 5).astype(np.float32), _UNITS)}, ""
        if task.speech:
            voice = voice_mean + random.normal(size=(random.integers(48, 97), 13))
            voice[:, :4] += 0.8 * (task.name == "Reading" and "ANX" in group)
            voice[:, 4:7] += np.linspace(-1, 1, len(voice))[:, None] * (-1 if "SC" in group else 1)
            frames["audio"] = Frames(voice.astype(np.float32))
            is_anxious_answer = random.random() < (0.45 if "ANX" in group else 0.1)
            words = str(random.choice(_WORDS[language][is_anxious_answer]))
        yield Clip(task.name, frames, words)
