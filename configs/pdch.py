"""Trains MTSP to predict HAMD-13 on PDCH's 99 consultations, raw or summarised, with the authors' smaller model.

    python -m launch.train --config=configs/pdch.py [--config.data.path=PDCH]

Without a path it trains on a synthetic demo, in about a minute on two cores. The preset `authors` computes what the
authors' released code does. docs/results.md has the figures to expect on PDCH.
"""

from ml_collections import ConfigDict

from mtsp_jax import Config, presets
from psych_core.config import BERT_CHINESE, EncoderConfig


def get_config(preset: str = "") -> ConfigDict:
    config = Config(scale="hamd13", encoder=EncoderConfig(f"auto:{BERT_CHINESE}")).replace(
        {
            "data.demo_language": "zh",
            "data.demo_size": 100,
            "model.width": 100,
            "model.layers": 1,
            "model.dropout": 0.5,
            "train.batch_size": 8,
            "train.learning_rate": 5e-5,
            "loss.first_pace": 0.2,
        }
    )
    return presets.finish(config, preset, presets.MED_BERT, authors=presets.AUTHORS_ON_PDCH)
