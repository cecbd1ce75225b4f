"""The paper's experiments as changes to a config, chosen as `FILE.py:NAME`."""

from typing import Any

from ml_collections import ConfigDict

from mtsp_jax.config import Config
from psych_core.config.files import Preset, with_presets

MENTAL_BERT = "mental/mental-bert-base-uncased"
MED_BERT = "trueto/medbert-base-wwm-chinese"


# The authors' code pulls these pairs of HAMD-13 items together. Each number is the cluster's weight times the pair's.
_AUTHORS_PAIRS = (
    *("Guilt:Suicide:0.7", "Guilt:WorkInterests:0.65", "Suicide:WorkInterests:0.68", "Guilt:Insight:0.15"),
    *("InsomniaInitial:InsomniaMiddle:0.375", "InsomniaMiddle:InsomniaLate:0.375", "InsomniaInitial:InsomniaLate:0.35"),
    *("PsychicAnxiety:Hypochondriasis:0.52", "GISymptoms:SomaticSymptoms:0.42", "SomaticSymptoms:GenitalSymptoms:0.39"),
    *("GISymptoms:WeightLoss:0.36", "SomaticSymptoms:WeightLoss:0.36"),
)
# The authors' split of PDCH has some people in more than one part. Only the presets that reproduce the paper keep it.
_PAPERS_SPLIT: dict[str, Any] = {"data.keep_split": "published"}
AUTHORS_ON_PDCH = _PAPERS_SPLIT | {
    "encoder.pooling": "cls",
    "model.standardise": False,
    "model.start": "pytorch",
    "model.output": "clamp",
    "model.fusion": "item_gate",
    "model.head_dropout": 0.5,
    "graph.form": "dense",
    "loss.sum_items": True,
    "loss.pace_update": "batch",
    "loss.prior_pairs": _AUTHORS_PAIRS,
    "loss.prior_units": "raw",
    "loss.prior_weight": 0.01 / len(_AUTHORS_PAIRS),
    "loss.dev_by_batch": True,
    "train.final_rate_fraction": 2.0,  # Their floor of 1e-4 lies above their rate, which therefore rises.
}


def _table5(config: Config) -> dict[str, Any]:
    """Returns the sweep of the paper's Table 5 (Appendix F), which varies one setting at a time.

    A number of heads is tried only if it divides the model's width. Eight heads do not divide 100, for example.
    """
    heads = ",".join(str(count) for count in (2, 4, 8) if config.model.width % count == 0)
    sweep = (
        *("model.layers=1,2,3", "model.width=100,200,300", f"model.heads={heads}"),
        *("graph.embedding=32,64,128", "graph.width=64,128,200", "graph.layers=1,2,3", "graph.heads=2,4,8"),
        *("graph.inter_weight=0.4,0.6,0.8", "model.fusion=concat,add,gate"),
        *("train.learning_rate=0.0001,0.0002,0.0005", "train.batch_size=16,32,50"),
    )
    return _PAPERS_SPLIT | {"sweep": sweep}


def finish(config: Config, names: str, paper_encoder: str, **extra_presets: Preset) -> ConfigDict:
    """Applies the named presets to a config, and returns it in the form that a config file must return.

    Args:
        config: The config file's settings before any preset.
        names: The presets to apply, separated by commas.
        paper_encoder: The text encoder that the preset `paper` selects.
        **extra_presets: Presets that only this config file offers.
    """
    presets: dict[str, Preset] = {
        "paper": _PAPERS_SPLIT | {"encoder.name": paper_encoder, "encoder.pooling": "cls"},
        "table2": _PAPERS_SPLIT | {"variants": ("total", "subscore", "spl", "prior", "full"), "seeds": (0, 1, 2, 3, 4)},
        "table5": _table5,
        "speakers": {"sweep": ("data.speakers=participant,interviewer,both",)},
    }
    return with_presets(config, names, presets | extra_presets)
