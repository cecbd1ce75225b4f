"""Converts a transcript in any layout to clean turns.

The reader of each format returns utterances, which are then given speakers and roles, and are cleaned.
"""
