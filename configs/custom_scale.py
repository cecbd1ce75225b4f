"""Trains MTSP on your own table of transcripts, rated on your own scale.

    python -m launch.train --config=configs/custom_scale.py --config.data.path=interviews.csv --config.scale=scale.json

It trains `stacked` beside the paper's model.

Without a path it trains on a synthetic demo of GAD-7, in about a minute on two cores.
"""

from ml_collections import ConfigDict

from mtsp_jax import Config, presets
from psych_core.config.files import own_variants


def get_config(preset: str = "") -> ConfigDict:
    return presets.finish(Config(scale="gad7", variants=own_variants(preset)), preset, presets.MENTAL_BERT)
