"""Reads a corpus from disk, and returns its interviews as lists of turns with their scores."""
