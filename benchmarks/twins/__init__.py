"""The same models in ordinary PyTorch, for the parity tests and the timings."""
