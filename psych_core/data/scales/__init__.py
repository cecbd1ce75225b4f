"""Rating scales, which both methods can predict: their files, labels, metrics and parts of the report."""
