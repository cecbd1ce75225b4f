"""Records a corpus by presenting a paradigm's tasks in a browser on the local computer."""
