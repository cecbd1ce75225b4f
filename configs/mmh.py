"""Trains PMLF to tell depression, anxiety, schizophrenia and health apart, on MMH or a Chinese corpus of its size.

    python -m launch.train --config=configs/mmh.py [--config.data.path=MMH]

Without a path it runs both stages on a synthetic demo, with a narrow model, in about three minutes on two cores. On
real data it needs an accelerator. The paper reports a macro-F1 of 0.70 on MMH.
"""

from ml_collections import ConfigDict

from pmlf_jax import Config, presets
from psych_core.config import BERT_CHINESE


def get_config(preset: str = "") -> ConfigDict:
    config = Config().replace(
        {"encoder.name": f"auto:{BERT_CHINESE}", "encoder.pooling": "cls", "data.demo_language": "zh"}
    )
    return presets.finish(config, preset)
