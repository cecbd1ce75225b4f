"""Every way of predicting: the two stages, and the baselines."""
