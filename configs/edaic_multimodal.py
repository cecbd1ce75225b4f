"""Trains PMLF to detect a PHQ-8 total of 10 or more from E-DAIC's face, voice and text.

    python -m launch.train --config=configs/edaic_multimodal.py [--config.data.path=E-DAIC]

Without a path it trains on a synthetic demo of one task, in about a minute on two cores. The preset `severity`
predicts PHQ-8's items and total in place of two classes, which is the task of AVEC 2019. Neither paper has a figure
for these experiments.
"""

from ml_collections import ConfigDict

from pmlf_jax import Config, presets
from pmlf_jax.config import FOR_FEW_PEOPLE


def get_config(preset: str = "") -> ConfigDict:
    config = Config().replace(
        {
            "data.demo_kind": "one_task",
            "model.width": 64,
            "model.blocks": 2,
            "model.layers": 1,
            "loss.class_weights": True,
            "pretrain.epochs": 20,
        }
    )
    return presets.finish(config, preset, severity=FOR_FEW_PEOPLE | {"scale": "phq8"})
