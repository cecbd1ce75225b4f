"""Timings beside PyTorch. Nothing here imports TFDS, so it runs on a bare accelerator image."""
