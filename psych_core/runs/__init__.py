"""A run folder on disk: a read-only record of it, its identity, and the old formats."""
