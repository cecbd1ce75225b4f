"""Trains MTSP on your own table of transcripts, rated on your own scale.

    python -m launch.train --config=configs/custom_scale.py --config.data.path=interviews.csv --config.scale=scale.json

Without a path it trains on a synthetic demo of GAD-7, in about a minute on two cores.
"""

from ml_collections import ConfigDict

from mtsp_jax import Config, presets


def get_config(preset: str = "") -> ConfigDict:
    return presets.finish(Config(scale="gad7"), preset, presets.MENTAL_BERT)
