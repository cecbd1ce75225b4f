"""The tasks and classes of MMH's elicitation paradigm (PMLF, section 3.1). A manifest defines its own tasks."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from psych_core.files.cells import plain

MODALITIES = ("face", "audio", "text")


class Task(NamedTuple):
    """One task of a paradigm, with its number of clips.

    Every clip shows the face. A task with speech has audio and text too.
    """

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


def in_order(names: Iterable[str], paper_order: Sequence[str]) -> tuple[str, ...]:
    """Returns the distinct names, with those of `paper_order` first and in that order, and the rest alphabetically."""
    places = {plain(name): place for place, name in enumerate(paper_order)}
    return tuple(sorted(set(names), key=lambda name: (places.get(plain(name), len(places)), plain(name), name)))
