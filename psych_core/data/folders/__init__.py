"""Works out whose each file in a folder is, from a pattern or from the names themselves."""
