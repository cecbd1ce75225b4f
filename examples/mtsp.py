"""Trains MTSP on its synthetic demo and scores a new transcript: python examples/mtsp.py"""

from pathlib import Path

import mtsp_jax
import psych_core

config = psych_core.load_config("configs/phq8.py")
config.variants = ("evidence",)
experiment = mtsp_jax.train(config, "runs/example-mtsp")
print(experiment.summary())

transcript = Path("runs/example.txt")
transcript.write_text("Interviewer: How do you sleep?\nParticipant: I lie awake for hours, every night.")
print(mtsp_jax.load("runs/example-mtsp").predict(transcript, evidence=True).T)
