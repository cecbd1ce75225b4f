"""Trains PMLF on your own classes and tasks, from a manifest of tens to hundreds of people.

    python -m launch.train --config=configs/custom_clips.py --config.data.path=manifest.csv

It trains `stacked`, and a small network that starts from a linear model. Without a path it
trains on a synthetic demo, in about two minutes on two cores. docs/results.md has the figures to expect on RAVDESS.
"""

from ml_collections import ConfigDict

from pmlf_jax import Config, presets
from psych_core.config.files import own_variants


def get_config(preset: str = "") -> ConfigDict:
    return presets.finish(Config(variants=own_variants(preset)).replace(presets.SMALL_CORPUS), preset)
