"""An elicitation paradigm is a list of tasks. MMH's (PMLF, section 3.1) is one; a manifest defines its own."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from psych_core.files.cells import plain

MODALITIES = ("face", "audio", "text")


class Task(NamedTuple):
    """Every clip shows the face. A task with speech has audio and text too."""

    name: str
    clips: int
    speech: bool


MMH_TASKS = (
    Task("MS-I", 4, speech=False),
    Task("US", 3, speech=False),
    Task("Reading", 1, speech=True),
    Task("MS-II", 3, speech=False),
    Task("Interview", 15, speech=True),
)
MMH_SOURCE = "MMH"
MMH_CLASSES = ("HC", "MD", "ANX", "SC")


def in_order(names: Iterable[str], usual: Sequence[str]) -> tuple[str, ...]:
    """Names in the paper's order where it has them, and else in the alphabet's."""
    places = {plain(name): place for place, name in enumerate(usual)}
    return tuple(sorted(set(names), key=lambda name: (places.get(plain(name), len(places)), plain(name), name)))
