"""The interface of every way of predicting, and the estimators that both methods share."""
