"""Finds a table's header below any title rows, and guesses the separator of a text table from that header."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

TITLE_ROWS = 30  # The header is looked for in this many rows at the top of a table.
_SEPARATORS = ",\t;|"

Grid = Iterable[Sequence[str]]
HeaderScore = Callable[[Sequence[str]], int]  # It rates a row's cells as a header. A row that cannot be one gets 0.


class Header(NamedTuple):
    """The row of a table that names its columns.

    Attributes:
        rank: The row's score and the negative of its number, so that the earlier of two equal rows ranks higher.
        cells: The headings.
        body: The rows below the header, each with its row number.
    """

    rank: tuple[int, int]
    cells: Sequence[str]
    body: Iterator[tuple[int, Sequence[str]]]


def find_header(grid: Grid, score: HeaderScore) -> Header | None:
    """Returns the row near the top of a table that scores highest as a header, or None if every row scores 0."""
    rows = enumerate(grid, 1)
    top = list(itertools.islice(rows, TITLE_ROWS))
    scores = [score(cells) for _, cells in top]
    if not any(scores):
        return None
    number, cells = top[scores.index(max(scores))]
    return Header((max(scores), -number), cells, itertools.chain(top[number:], rows))


def guess_separator(split_rows: Callable[[str], Grid], score: HeaderScore) -> tuple[str, Header] | None:
    """Returns the separator that gives a text table its best header, and that header, or None if none gives one.

    A comma, a tab, a semicolon and a vertical bar are tried. If two headers rank the same, the wider one wins.

    Args:
        split_rows: Given a separator, returns the table's rows as lists of cells.
        score: Rates a row's cells as a header.
    """
    guesses = []
    for separator in _SEPARATORS:
        header = find_header(split_rows(separator), score)
        if header:
            guesses.append((separator, header))
    return max(guesses, key=lambda guess: (guess[1].rank, len(guess[1].cells)), default=None)
