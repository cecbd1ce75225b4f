"""Benchmarks that time the toolkit against PyTorch. None imports TFDS, so they run on a bare accelerator image."""
