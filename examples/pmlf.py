"""Trains PMLF briefly on its synthetic demo and reads the results: python examples/pmlf.py"""

import pmlf_jax
import psych_core

config = psych_core.load_config("configs/custom_clips.py")
config.pretrain.epochs, config.train.epochs = 2, 10
experiment = pmlf_jax.train(config, "runs/example-pmlf")

print(experiment.summary())
print(experiment.metrics["full"]["test"]["recall/MD"])
print(experiment.predictions.head())
