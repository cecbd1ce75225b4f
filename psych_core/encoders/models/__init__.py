"""The pretrained architectures in Flax, for inference. Each file also converts its checkpoints' weights."""
