"""Frozen pretrained encoders, and their cache."""
