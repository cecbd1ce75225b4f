"""Trains MTSP to predict HAMD-13 from Chinese interviews or their summaries, at the paper's model size for CIDH.

    python -m launch.train --config=configs/hamd13.py [--config.data.path=SUMMARIES]

It trains `stacked` beside the paper's model.

Without a path it trains on a synthetic demo, in about two minutes on two cores. The paper reports a total MAE of
3.63 on CIDH, a private corpus. It uses the encoder MedBERT, which the preset `paper` selects.
"""

from ml_collections import ConfigDict

from mtsp_jax import Config, presets
from psych_core.config import BERT_CHINESE, EncoderConfig
from psych_core.config.files import own_variants


def get_config(preset: str = "") -> ConfigDict:
    config = Config(
        scale="hamd13", encoder=EncoderConfig(f"auto:{BERT_CHINESE}", pooling="cls"), variants=own_variants(preset)
    )
    return presets.finish(config.replace({"data.demo_language": "zh"}), preset, presets.MED_BERT)
