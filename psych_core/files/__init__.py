"""Writes the files that commands produce."""
