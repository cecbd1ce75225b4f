"""Records a paradigm in a browser on this machine, into a corpus."""
