"""From a corpus on disk to interviews as lists of turns."""
