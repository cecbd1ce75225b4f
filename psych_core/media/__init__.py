"""Decodes sound and video."""
