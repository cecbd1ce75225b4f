"""Run folders: what an experiment leaves behind."""
