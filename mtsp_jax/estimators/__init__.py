"""MTSP's estimators: the paper's variants, `evidence`, the language model's ratings, and the baselines."""
