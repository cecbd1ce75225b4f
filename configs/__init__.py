"""The config files, of which there is one for each experiment."""
