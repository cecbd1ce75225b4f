"""The frozen text encoder and its cache."""
