"""The ablations of PMLF's Table 4 and Figures 4 and 5, as switches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from pmlf_jax.data.paradigm import MODALITIES
from psych_core.data.cells import plain
from psych_core.errors import require, require_choice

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


def check_name(name: str) -> None:
    """Refuses a name that is no variant's, whatever the corpus."""
    if not name.startswith(NO_TASK):
        require_choice("variants", name, [*VARIANTS, f"{NO_TASK}<name>"])


def resolve(names: Sequence[str], tasks: Sequence[str]) -> dict[str, Variant]:
    """The variants for a corpus. `no_task_*` stands for leaving out each task in turn."""
    by_key, found = {plain(task): task for task in tasks}, {}
    for name in names:
        if name in VARIANTS:
            found[name] = VARIANTS[name]
            continue
        require(len(tasks) > 1, f"variants: {name} needs several tasks, and this corpus has one.")
        if name == EACH_TASK:
            found |= {NO_TASK + key: Variant(without_task=task) for key, task in by_key.items()}
        else:
            key = plain(name.removeprefix(NO_TASK))
            require(key in by_key, f"variants: {name} names no task. The tasks are {', '.join(tasks)}.")
            found[name] = Variant(without_task=by_key[key])
    return found
