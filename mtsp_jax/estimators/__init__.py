"""Every way of predicting: the paper's variants, `evidence`, and the baselines."""
