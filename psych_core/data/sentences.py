"""Cuts English or Chinese text into sentences."""

import re

# A full stop ends a sentence only before a space, and not after a title.
_SENTENCE_END = re.compile(r"(?<=[。！？])(?![。！？”’」])\s*|(?<=[.!?])(?<!\b[DM]r\.)(?<!\bMs\.)(?<!\bMrs\.)\s+")


def sentences(text: str) -> list[str]:
    """Splits an English or Chinese text into its sentences, in order. A line break also ends a sentence."""
    return [part.strip() for line in text.splitlines() for part in _SENTENCE_END.split(line) if part.strip()]
