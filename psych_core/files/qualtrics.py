"""Knows the rows of a Qualtrics export that are no participant's answers."""

import itertools
import re
from collections.abc import Iterator, Sequence

from psych_core.files.cells import plain

TRIAL = "Qualtrics marks it as a preview, a test or spam"
_TRIAL_BITS = 1 | 2 | 8  # A numeric status adds up 1 for a preview, 2 for a test and 8 for spam, among others.

NumberedRows = Iterator[tuple[int, Sequence[str]]]


def is_trial(status: str) -> bool:
    """Tells whether a response's `Status`, as a number or in words, marks a preview, a generated test or spam."""
    if re.fullmatch("[0-9]{1,3}", status):
        return bool(int(status) & _TRIAL_BITS)
    return bool(re.search("preview|surveytest|spam", plain(status)))


def without_extra_headers(keys: list[str], body: NumberedRows) -> NumberedRows:
    """Returns a table's numbered rows without the extra header rows of a Qualtrics export.

    Under its header Qualtrics puts each question's wording and, in a CSV file, its internal name for the question.
    """
    top = list(itertools.islice(body, 2))
    if len(top) == 2 and any(cell.startswith('{"ImportId"') for cell in top[1][1]):
        top = []
    elif top and dict(zip(keys, map(plain, top[0][1]), strict=False)).get("responseid") == "responseid":
        top = top[1:]
    return itertools.chain(top, body)
