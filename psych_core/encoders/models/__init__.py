"""The pretrained architectures in Flax, for inference. Each file also maps its checkpoints' names to its own."""
