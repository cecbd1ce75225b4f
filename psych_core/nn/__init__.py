"""Layers, attention, dropout, initialisers and packing, which both methods' networks are built from."""
