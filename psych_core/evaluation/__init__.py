"""Computes metrics, confidence intervals and comparisons from predictions."""
