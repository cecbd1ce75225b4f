"""Every estimator of PMLF, by the name of its variant."""

from collections.abc import Callable

from etils import epy

from pmlf_jax.config import Config, ModelConfig
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.paradigm import MMH_SOURCE
from pmlf_jax.estimators.baselines import Linear, Majority
from pmlf_jax.estimators.stacked import MeasuresAlone, StackedClips
from pmlf_jax.estimators.two_stages import TwoStages
from pmlf_jax.estimators.variants import EACH_TASK, NO_TASK, VARIANTS, variant_of
from psych_core.config import WITH_STACKED
from psych_core.errors import require
from psych_core.estimators.constant import Constant, means, medians
from psych_core.estimators.interface import Estimator
from psych_core.estimators.registry import Registry
from psych_core.files.cells import plain

with epy.lazy_imports():
    from pmlf_jax.estimators import rivals

ESTIMATORS: dict[str, Callable[[Config], Estimator]] = {
    **dict.fromkeys([*VARIANTS, EACH_TASK], TwoStages),
    "depmamba": lambda config: rivals.DepMambaRival(config),
    "mult": lambda config: rivals.MultRival(config),
    "stacked": StackedClips,
    "measures": MeasuresAlone,
    "majority": Majority,
    "logistic": Linear,
    "mean": lambda config: Constant(means),
    "median": lambda config: Constant(medians),
    "ridge": Linear,
}
_FOR_CLASSES, _FOR_A_SCALE = ("majority", "logistic"), ("mean", "median", "ridge")
_OF_NETWORKS = (
    "train.",
    "pretrain.",
    "loss.",
    *(f"model.{name}=" for name in vars(ModelConfig()) if name != "multi_label"),
)
_IGNORED = dict.fromkeys(("depmamba", "mult"), ("model.backbone=",)) | dict.fromkeys(
    ("stacked", "measures"), _OF_NETWORKS
)


def _variants(config: Config, corpus: Corpus) -> tuple[str, ...]:
    """Returns the names of the variants to train, with `no_task_*` expanded into one variant for each task.

    Raises InputError if the corpus lacks the modalities or the tasks that a variant needs.
    """
    require(
        corpus.examples.source != MMH_SOURCE or not any(name.startswith(NO_TASK) for name in config.variants),
        "variants: MMH's files do not say which task a frame belongs to, so none can be left out. Use a manifest.",
    )
    each_task = [NO_TASK + plain(task) for task in corpus.tasks]
    names: list[str] = []
    for requested in config.variants:
        names += each_task if requested == EACH_TASK else [requested]
    if corpus.is_a_table and config.variants == WITH_STACKED:
        names = ["stacked"]  # The paper's model needs clips.
    for name in names:
        is_a_network = name in VARIANTS or name.startswith(NO_TASK) or name in ("depmamba", "mult")
        require(
            not (is_a_network and corpus.is_a_table),
            f"variants: {name} needs clips. For a table, use stacked or measures.",
        )
        if name in VARIANTS or name.startswith(NO_TASK):
            needed = variant_of(name, corpus.tasks).modalities
            has_any = set(needed) & set(corpus.modalities)
            require(has_any, f"variants: {name} needs {' or '.join(needed)}, which the corpus lacks.")
    return tuple(dict.fromkeys(names))


REGISTRY = Registry(
    ESTIMATORS,
    baselines=(*_FOR_CLASSES, *_FOR_A_SCALE),
    has_baseline=lambda name, config: name in (_FOR_A_SCALE if config.scale else _FOR_CLASSES),
    baseline_fields=("data.", "classes=", "encoder.", "speech.", "model.multi_label=", "loss.class_weights="),
    variants=_variants,
    ignores=lambda name: _IGNORED.get(name, ()),
)
