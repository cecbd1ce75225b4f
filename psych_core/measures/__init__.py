"""Named clinical measures of the voice, of timing and of words."""
