"""Turns one file into a sequence of feature frames. A failed frame is a row of NaN."""
