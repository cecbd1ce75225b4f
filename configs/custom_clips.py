"""Trains PMLF on your own classes and tasks, from a manifest of tens to hundreds of people.

    python -m launch.train --config=configs/custom_clips.py --config.data.path=manifest.csv

The model is a small network that starts from a linear model, which is hard to beat at this size. Without a path it
trains on a synthetic demo, in about two minutes on two cores. docs/results.md has the figures to expect on RAVDESS.
"""

from ml_collections import ConfigDict

from pmlf_jax import Config, presets


def get_config(preset: str = "") -> ConfigDict:
    return presets.finish(Config().replace(presets.SMALL_CORPUS), preset)
