"""The ablations of PMLF's Table 4 and Figures 4 and 5, as switches."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from pmlf_jax.data.paradigm import MODALITIES
from psych_core.errors import require
from psych_core.estimators.sweeps import split_name
from psych_core.files.cells import plain

NO_TASK = "no_task_"
EACH_TASK = f"{NO_TASK}*"
_LETTERS = {"v": "face", "a": "audio", "t": "text"}


@dataclass(frozen=True)
class Variant:
    """A variant that does not know the paradigm has one face extractor and no task embeddings."""

    pretrain: bool = True
    cross_attention: bool = True
    contrastive: bool = True
    paradigm: bool = True
    modalities: tuple[str, ...] = MODALITIES
    without_task: str = ""

    @property
    def first_stage(self) -> str:
        """The name of the stage 1 that it starts from; empty if it has none. Variants with the same faces share one."""
        if not self.pretrain or "face" not in self.modalities:
            return ""
        return f"stage1_{NO_TASK}{plain(self.without_task)}" if self.without_task else "stage1"

    def keeps(self, tasks: Sequence[str]) -> Bool[np.ndarray, "modalities tasks"]:
        """Which clips the variant sees."""
        return np.outer([name in self.modalities for name in MODALITIES], [task != self.without_task for task in tasks])


VARIANTS = {
    "full": Variant(),
    "baseline": Variant(pretrain=False, cross_attention=False, contrastive=False, paradigm=False),
    "no_pretrain": Variant(pretrain=False),
    "no_cross_attention": Variant(cross_attention=False),
    "no_contrastive": Variant(contrastive=False),
    "no_cross_attention_contrastive": Variant(cross_attention=False, contrastive=False),
} | {
    f"modalities_{letters}": Variant(modalities=tuple(map(_LETTERS.__getitem__, letters)))
    for letters in ("a", "v", "t", "av", "at", "vt")
}


FIGURE_6 = ("baseline", "full")  # The variants whose features the paper contrasts.
ABLATIONS = {  # Where the paper shows which variants, each beside `full`.
    "Table 4": re.compile(NO_TASK),
    "Figure 4": re.compile("modalities_"),
    "Figure 5": re.compile(f"(?!{NO_TASK})no_"),
}


def variant_of(name: str, tasks: Sequence[str]) -> Variant:
    """The switches of a name in `VARIANTS`, or of `no_task_` and one of a corpus's tasks."""
    if name in VARIANTS:
        return VARIANTS[name]
    require(len(tasks) > 1, f"variants: {name} needs several tasks, and this corpus has one.")
    by_key = {plain(task): task for task in tasks}
    key = plain(name.removeprefix(NO_TASK))
    require(key in by_key, f"variants: {name} names no task. The tasks are {', '.join(tasks)}.")
    return Variant(without_task=by_key[key])


def ablation(where: str, names: Sequence[str]) -> list[str]:
    """Those of `names` that a table or figure of `ABLATIONS` shows; none if it would show only `full`."""
    chosen = [name for name in names if ABLATIONS[where].match(name)]
    return chosen and [*chosen, *(name for name in names if split_name(name)[0] == "full")]
