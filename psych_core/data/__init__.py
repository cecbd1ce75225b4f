"""Reading users' files, preparing datasets and splitting them by person."""
