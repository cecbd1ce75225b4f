"""From a corpus on disk to clips."""
