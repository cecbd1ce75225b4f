"""Reads users' files, prepares datasets and splits them by person."""
