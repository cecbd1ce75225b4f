"""MTSP's report: the paper's tables and figures for a run folder."""
