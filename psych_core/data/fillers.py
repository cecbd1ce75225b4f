"""Finds filler words, such as "um", in English and Chinese."""

import re

_FILLER = re.compile(r"(?<![\w'-])(?:u+m+|u+h+|erm+|h+m+|m{2,})(?![\w'-]),?|[嗯呃]+[，,、]?", re.IGNORECASE)
_AMOUNT = re.compile(
    r"(?:\d|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+ty|hundred|few))\s?$", re.I
)
# In German and Portuguese "um" is a word. These words tell which language a turn is in.
_WITH_UM = re.compile(
    r"\b(?:ich|du|er|sie|es|wir|und|nicht|ist|bin|das|der|den|dem|ein|eine|ins|zu|mit|mich|mir|sich|uhr|habe|geht"
    r"|eu|não|uma|que|com|para|por|muito|pouco|tenho|estou|é|de|foi|mas|mais|dia|há)\b",
    re.IGNORECASE,
)
_ENGLISH = re.compile(r"\b(?:i|you|he|she|it|we|they|the|and|to|of|is|was|not|that|my|in|have|yes|yeah|well)\b", re.I)


def without_fillers(text: str) -> tuple[str, int]:
    """Returns the text without filler words such as "um", and the number that were removed.

    A word that only looks like a filler stays: a unit, an abbreviation, or a word of another language.
    """
    is_all_capitals = text.isupper()
    um_is_a_word = "um" in text.lower() and len(_WITH_UM.findall(text)) > len(_ENGLISH.findall(text))
    removed = 0

    def replacement(filler: re.Match[str]) -> str:
        nonlocal removed
        word = filler[0].rstrip(",")
        is_unit = word == "mm" and _AMOUNT.search(text[max(filler.start() - 12, 0) : filler.start()])
        if is_unit or (word.isupper() and not is_all_capitals) or (word.lower() == "um" and um_is_a_word):
            return filler[0]
        removed += 1
        return ""

    return _FILLER.sub(replacement, text), removed
