"""Turns speech into text."""
