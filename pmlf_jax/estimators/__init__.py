"""PMLF's estimators: the paper's two-stage model, the rival networks, and the baselines."""
