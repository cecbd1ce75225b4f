"""Trains MTSP to predict PHQ-8 from English interviews: E-DAIC, DAIC-WOZ or your own table.

    python -m launch.train --config=configs/phq8.py [--config.data.path=E-DAIC]

It trains `stacked` beside the paper's model.

Without a path it trains on a synthetic demo, in about a minute on two cores. The paper reports a total MAE of 3.48
on E-DAIC's test set with MentalBERT, which the preset `paper` selects.
"""

from ml_collections import ConfigDict

from mtsp_jax import Config, presets
from psych_core.config.files import own_variants


def get_config(preset: str = "") -> ConfigDict:
    return presets.finish(Config(scale="phq8", variants=own_variants(preset)), preset, presets.MENTAL_BERT)
