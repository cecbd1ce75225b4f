"""Presets, which are named changes to a config that give the paper's experiments. One is chosen as `FILE.py:NAME`."""

from ml_collections import ConfigDict

from pmlf_jax.config import CLIP, FOR_FEW_PEOPLE, Config
from pmlf_jax.estimators.variants import EACH_TASK, VARIANTS
from psych_core.config import BERT_CHINESE
from psych_core.config.fields import dotted
from psych_core.config.files import Preset, with_presets

SMALL_CORPUS = FOR_FEW_PEOPLE | {
    "model.width": 32,
    "model.blocks": 2,
    "model.layers": 1,
    "pretrain.epochs": 10,
    "train.epochs": 40,
    "train.patience": 15,
}
# The ablations study the network, so none of them has the linear model. As in the paper, the most probable class wins.
_ALONE = {"model.linear_blend": False, "model.linear_path": False, "decision.rule": "most_probable"}
_PAPERS_ENCODERS = {
    "encoder.name": BERT_CHINESE,
    "encoder.pooling": "cls",
    "model.description_encoder": CLIP,
    "speech.name": "",
}
_BACKBONES = "model.backbone=resnet,transformer,resnet_transformer,mamba"
_PRESETS: dict[str, Preset] = {
    "paper": _ALONE
    | _PAPERS_ENCODERS
    | {name: dotted(Config())[name] for name in FOR_FEW_PEOPLE}
    | {"train.patience": 0},
    "time": _ALONE | {"sweep": ("model.shuffle_frames=false,true",)},
    "table3": _ALONE | {"variants": ("full", "baseline", "depmamba", "mult"), "sweep": (_BACKBONES,)},
    "figure4": _ALONE | {"variants": ("full", *(name for name in VARIANTS if name.startswith("modalities_")))},
    "figure5": _ALONE | {"variants": ("full", *(name for name in VARIANTS if name.startswith("no_")))},
}
_PRESETS_FOR_SEVERAL_TASKS: dict[str, Preset] = {
    "table4": _ALONE | {"variants": ("full", EACH_TASK)},
    "table5": _ALONE | {"variants": ("full", "baseline"), "sweep": ("classes=MD,ANX,SC|MD,ANX|MD,SC|ANX,SC",)},
}


def finish(config: Config, names: str, **extra_presets: Preset) -> ConfigDict:
    """Applies the named presets to a config, and returns it in the editable form that a config file returns.

    Args:
        config: The config file's settings before any preset.
        names: The presets to apply, as written after the colon in `FILE.py:NAME`.
        **extra_presets: Further presets that only this config file offers.
    """
    task_presets = {} if config.data.demo_kind == "one_task" else _PRESETS_FOR_SEVERAL_TASKS
    return with_presets(config, names, _PRESETS | task_presets | extra_presets)
