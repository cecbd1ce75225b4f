"""PMLF's metrics, and the paper's tables and figures for a run folder."""
