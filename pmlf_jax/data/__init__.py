"""Reads a corpus on disk into clips of face, voice and text."""
