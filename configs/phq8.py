"""Trains MTSP to predict PHQ-8 from English interviews: E-DAIC, DAIC-WOZ or your own table.

    python -m launch.train --config=configs/phq8.py [--config.data.path=E-DAIC]

Without a path it trains on a synthetic demo, in about a minute on two cores. The paper reports a total MAE of 3.48
on E-DAIC's test set with MentalBERT, which the preset `paper` selects.
"""

from ml_collections import ConfigDict

from mtsp_jax import Config, presets


def get_config(preset: str = "") -> ConfigDict:
    return presets.finish(Config(scale="phq8"), preset, presets.MENTAL_BERT)
