"""The commands. Each turns flags into one call to the library."""
