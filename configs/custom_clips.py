"""Your own classes and tasks, from a manifest of tens to hundreds of people.

    python -m launch.train --config=configs/custom_clips.py --config.data.path=manifest.csv [--config.folds=5]

A small network, blended with logistic regression, which is hard to beat at this size. Without a path it trains on
a synthetic demo, in about a minute on two cores. docs/results.md has the figures to expect on RAVDESS.
"""

from ml_collections import ConfigDict

from pmlf_jax import Config, presets


def get_config(preset: str = "") -> ConfigDict:
    config = Config().replace(
        {
            "model.width": 32,
            "model.blocks": 2,
            "model.layers": 1,
            "model.linear_blend": True,
            "pretrain.epochs": 10,
            "train.epochs": 40,
            "train.patience": 15,
        }
    )
    return presets.finish(config, preset)
