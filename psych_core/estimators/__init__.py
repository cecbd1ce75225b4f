"""The `Estimator` interface that all models and baselines follow, and the estimators that both methods share."""
