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
    """The parts of PMLF that a variant uses. The defaults give the full model.

    Attributes:
        pretrain: Whether the face extractors start from stage 1.
        cross_attention: Whether the modalities attend to each other before they are classified.
        contrastive: Whether stage 2 has the contrastive losses between modalities.
        paradigm: Whether the model knows each clip's task. If not, all tasks share one face extractor and one
            embedding.
        modalities: The modalities that the model sees.
        without_task: The name of a task whose clips are hidden, or empty.
    """

    pretrain: bool = True
    cross_attention: bool = True
    contrastive: bool = True
    paradigm: bool = True
    modalities: tuple[str, ...] = MODALITIES
    without_task: str = ""

    @property
    def first_stage(self) -> str:
        """The name of the stage 1 that the variant starts from, or empty if it has none.

        Variants that see the same face clips share a stage 1.
        """
        if not self.pretrain or "face" not in self.modalities:
            return ""
        return f"stage1_{NO_TASK}{plain(self.without_task)}" if self.without_task else "stage1"

    def keeps(self, tasks: Sequence[str]) -> Bool[np.ndarray, "modalities tasks"]:
        """Returns whether the variant sees each modality in each task."""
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


FIGURE_6 = ("baseline", "full")  # The paper's Figure 6 contrasts the features of these variants.
ABLATIONS = {  # Each of these shows `full` beside the variants whose names match.
    "Table 4": re.compile(NO_TASK),
    "Figure 4": re.compile("modalities_"),
    "Figure 5": re.compile(f"(?!{NO_TASK})no_"),
}


def variant_of(name: str, tasks: Sequence[str]) -> Variant:
    """Returns the variant that a name stands for: a key of `VARIANTS`, or `no_task_` followed by one of `tasks`.

    Raises InputError if the name matches no task, or would leave out the only one.
    """
    if name in VARIANTS:
        return VARIANTS[name]
    require(len(tasks) > 1, f"variants: {name} needs several tasks, and this corpus has one.")
    by_key = {plain(task): task for task in tasks}
    key = plain(name.removeprefix(NO_TASK))
    require(key in by_key, f"variants: {name} names no task. The tasks are {', '.join(tasks)}.")
    return Variant(without_task=by_key[key])


def ablation(where: str, names: Sequence[str]) -> list[str]:
    """Returns those of `names` that belong in the table or figure `where`, which is a key of `ABLATIONS`.

    `full` comes last. The list is empty if there is no ablation to compare it with.
    """
    chosen = [name for name in names if ABLATIONS[where].match(name)]
    if not chosen:
        return []
    return [*chosen, *(name for name in names if split_name(name)[0] == "full")]
