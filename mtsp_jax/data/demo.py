"""A seeded synthetic corpus for any scale. It shows that the pipeline learns, and says nothing of real people."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtsp_jax.data.entries import Entry, Index
from psych_core.data.examples import DEMO, Identity
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import Item, Scale

_SPLIT_CYCLE = ("train", "dev", "train", "test", "train")


class DemoInterview(NamedTuple):
    """A synthetic interview with its item scores. `planted` has, for each item, the one answer that concerns it."""

    text: str
    scores: list[float]
    planted: list[str]


def demo_interviews(scale: Scale, size: int, language: str) -> list[DemoInterview]:
    """Generates `size` synthetic interviews for a scale, the same ones on every call.

    Each person has an overall severity, around which the items vary. The answers that reveal the scores are shuffled
    among small talk.
    """
    phrases = json.loads((Path(__file__).parent / "demo_phrases.json").read_text("utf-8"))
    words, random = phrases[language], np.random.default_rng(0)
    topics = [_topic(item, phrases["topics"], language) for item in scale.items]
    interviews = []
    for _ in range(size):
        severity = np.clip(0.38 + 0.25 * random.normal() + 0.22 * random.normal(size=len(topics)), 0, 1)
        scores = np.clip(np.round(scale.low + severity * scale.span), scale.low, scale.low + scale.span)
        levels = np.round((scores - scale.low) / scale.span * (len(words["levels"]) - 1)).astype(int)
        planted = [
            f"{random.choice(topic)}{words['join']}{random.choice(words['levels'][level])}{words['stop']}"
            for topic, level in zip(topics, levels, strict=True)
        ]
        answers = random.permutation([*planted, *random.choice(words["small_talk"], random.integers(2, 9))])
        asks, replies = words["speakers"]
        text = "\n".join(f"{asks}: {random.choice(words['prompts'])}\n{replies}: {answer}" for answer in answers)
        interviews.append(DemoInterview(text, scores.tolist(), planted))
    return interviews


def demo_index(scale: Scale, size: int, language: str) -> Index:
    """Returns the index of the synthetic demo corpus, split 60/20/20 into training, dev and test sets."""
    random, entries = np.random.default_rng(1), []
    for row, interview in enumerate(demo_interviews(scale, size, language)):
        name = f"demo{row + 1:04}"
        subgroups = {"sex": str(random.choice(["female", "male"])), "age": str(random.integers(18, 70))}
        identity = Identity(name, name, _SPLIT_CYCLE[row % len(_SPLIT_CYCLE)], subgroups, name)
        entries.append(Entry(identity, Scores.of(interview.scores), interview.text))
    return Index(DEMO, entries)


def _topic(item: Item, topics: list[dict[str, Any]], language: str) -> list[str]:
    """Returns the phrases that the demo uses for an item, or the item's descriptions if it has none for it."""
    descriptions = [text.rstrip(".?!。？！") for text in item.description or [item.name]]
    return next((topic[language] for topic in topics if item.name in topic["items"]), descriptions)
