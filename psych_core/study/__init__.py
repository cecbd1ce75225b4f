"""The verbs, written once for both methods: prepare, train, report, predict, evaluate and export."""
