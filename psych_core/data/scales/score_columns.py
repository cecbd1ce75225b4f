"""An example's scores from its row: a column for each item, one list of them, or a total alone."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from psych_core.config import DataConfig
from psych_core.data.scales.item_columns import find_items
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import TOTAL, Item, Scale
from psych_core.errors import InputError, NoLabels, require
from psych_core.files.cells import is_code, is_empty, number, plain
from psych_core.files.reading import parse_json
from psych_core.files.tables import Row, Table

_NUMBER_AND_WORDS = re.compile(r"(-?\d{1,3}) ?[-–=:,.)] ?(\D.*)|\((-?\d{1,3})\) ?(\D.*)")
_WORDS_AND_NUMBER = re.compile(r"(\D.{0,200}?) ?\((-?\d{1,3})\)")
_IF_UNASSESSED = "If it means unassessed, set data.unassessed."
_ENOUGH_ROWS, _ENOUGH_ANSWERS = 10, 50  # With fewer, the lowest score may be absent by chance.
_ROUNDING = 1e-3  # Of each item.


def checked_score(
    cell: str, item: Item, column: str, unassessed: Collection[str] = (), code: str = "", from_one: bool = False
) -> float:
    """An item's score, which must be in its range. An answer may be a number, the scale's words for it, or both.

    Words that the scale knows count for more than a number beside or behind them, which is `code`. With
    `from_one`, the number 1 stands for the item's lowest score.
    """
    words = cell
    if found := _NUMBER_AND_WORDS.fullmatch(cell):
        code, words = found[1] or found[3], found[2] or found[4]
    elif found := _WORDS_AND_NUMBER.fullmatch(cell):
        words, code = found[1], found[2]
    code = code or cell
    if is_code(cell, unassessed) or is_code(code, unassessed):
        return math.nan
    for label, score in item.labels:
        if plain(label) in (plain(cell), plain(words)):
            return score
    try:
        score = number(code, column)
    except InputError:
        raise InputError(
            f"column {column} does not hold a number, or one of the item's labels in the scale file. {_IF_UNASSESSED}"
        ) from None
    shift = 1 - item.min if from_one else 0
    require(
        math.isnan(score) or item.min <= score - shift <= item.max,
        f"{column} is {score:g}, outside {item.min + shift:g} to {item.max + shift:g}. {_IF_UNASSESSED}",
    )
    return score - shift


class ScoreColumns:
    """Reads scores from a table's rows. `notes` say which columns it took, and `counts` what it changed."""

    def __init__(self, table: Table, scale: Scale, config: DataConfig, without_labels: str = "") -> None:
        self._scale = scale
        self._codes = config.unassessed
        self._from_one = config.item_coding == "from_one"
        self._sums_items = config.total_from == "items"
        self.notes: list[str] = []
        self.counts = Counter[str]()
        self._items = find_items(table, scale, config.item_columns, self.notes)
        has_items = any(self._items.columns)
        self._listed = None if has_items else table.find("scores", "subscales")
        self._total = table.column(config.total_column) if config.total_column else self._find_total(table)
        self._has_item_scores = any(
            not is_empty(row[column]) for row in table.rows for column in (*self._items.columns, self._listed)
        )
        if not (has_items or self._listed or self._total):
            raise NoLabels(
                f"{table.name}: no column for the items of {scale.name} ({', '.join(scale.names)}) or for their total. "
                f"Check the config's scale, or set data.item_columns or data.total_column. {without_labels}".strip()
            )
        if any(plain(row["model_labelled"]) in ("true", "1") for row in table.rows):
            self.notes.append("Warning: the scores are model-labelled, so errors measure agreement with that model")
        if config.item_coding == "auto":
            self._check_coding(table)
        items = str(self._items) or self._listed or "none found, so only the total is learned"
        self.notes.insert(0, f"items: {items}; total: {self._total or 'their sum'}")

    @property
    def columns(self) -> list[str]:
        """The columns that are read."""
        return [name for name in (*self._items.columns, self._listed, self._total, "model_labelled") if name]

    def __call__(self, row: Row) -> Scores:
        if row[self._listed]:
            items = self._from_list(row[self._listed])
        else:
            pairs = zip(self._scale.items, self._items.columns, strict=True)
            items = [self._score(row, item, column) for item, column in pairs]
        total = self._total_of(row)
        scores = Scores.of(items, total)
        is_missing = np.isnan(items)
        if math.isnan(total) or (not is_missing.all() and abs(scores.total - total) <= _ROUNDING * len(items)):
            return scores
        require(
            not (total == 0 and is_missing.all() and self._has_item_scores),
            f"{self._total} is 0 and every item is empty, which may be a spreadsheet's sum of a blank questionnaire. "
            "If it was not filled in, empty the total. If every answer was 0, fill in the items.",
        )
        if self._sums_items and not is_missing.all():
            self.counts["totals replaced by the sum of the items that were assessed"] += 1
            return scores
        remedy = "To use the items' sum, set data.total_from=items."
        require(not self._from_one, f"{self._total} may add up the codes or the scores. {remedy}")
        require(is_missing.any(), f"{self._total} is {total:g}, but the items sum to {scores.total:g}. {remedy}")
        low = np.nansum(items) + self._scale.low[is_missing].sum()
        high = low + self._scale.span[is_missing].sum()
        advice = _IF_UNASSESSED if is_missing.all() else f"That is what the row's items allow. {remedy}"
        require(low <= total <= high, f"{self._total} is {total:g}, outside {low:g} to {high:g}. {advice}")
        return Scores(scores.items, total)

    def _score(self, row: Row, item: Item, column: str | None) -> float:
        """Reads and checks one item's score in a row. An item that was not assessed gives NaN."""
        code = row.code(column) if row.codes else ""
        return checked_score(row[column], item, column or "", self._codes, code, self._from_one)

    def _total_of(self, row: Row) -> float:
        """A code that is also a possible total, such as 9, is one, unless every item holds a code as well."""
        cell = row.code(self._total)
        if not is_code(cell, self._codes):
            return number(cell, self._total or "")
        all_coded = all(is_code(row.code(column), self._codes) for column in self._items.columns)
        with contextlib.suppress(InputError):
            if not all_coded and 0 <= number(cell, "") - self._scale.low.sum() <= self._scale.span.sum():
                return number(cell, "")
        return math.nan

    def _find_total(self, table: Table) -> str | None:
        """One named for the scale comes first. Beside a longer scale's items, any other is that scale's."""
        name, family = self._scale.name, plain(self._scale.name).rstrip("0123456789")
        named_for_scale = [f"{name} {word}" for word in (TOTAL, "score", "sum", "total score")] + [f"total {name}"]
        general = [TOTAL, "total_score", "总分", *(f"{family} {word}" for word in (TOTAL, "score", "sum") if family)]
        total = table.find(*named_for_scale) or (None if self._items.among_more else table.find(*general))
        unused = [column for column in table.columns if re.search("total|sum$|总分", plain(column)) and column != total]
        if unused:
            self.notes.append(
                f"Warning: not read as the total: {', '.join(unused[:5])}. To choose, set data.total_column"
            )
        return total

    def _check_coding(self, table: Table) -> None:
        """Survey tools number answers from 1, which would make every score one too high."""
        above_lowest = Counter[float]()
        too_high = False
        for item, column in zip(self._scale.items, self._items.columns, strict=True):
            for cell, count in Counter(self._number_in(row, item, column) for row in table.rows).items():
                if cell is not None and item.min <= cell <= item.max + 1:
                    above_lowest[cell - item.min] += count
                    too_high |= cell == item.max + 1
        if not above_lowest or min(above_lowest) < 1:
            return
        answers = above_lowest.total()
        is_impossible = too_high and answers >= len(self._scale.items)
        is_implausible = len(table.rows) >= _ENOUGH_ROWS and answers >= _ENOUGH_ANSWERS and len(above_lowest) > 1
        require(
            not (is_impossible or is_implausible),
            f"{table.name}: no item ever has its lowest score, so the answers look coded from one above it, such as "
            "from 1 for 0. If they are, set data.item_coding=from_one. If they are the scale's own scores, set "
            "data.item_coding=scale.",
        )

    def _number_in(self, row: Row, item: Item, column: str | None) -> float | None:
        """The number of an answer that is not in the scale's words."""
        if not is_empty(row[column]) and not any(plain(label) in plain(row[column]) for label, _ in item.labels):
            with contextlib.suppress(InputError):
                return number(row.code(column), "")
        return None

    def _from_list(self, cell: str) -> list[float]:
        """Reads all the items' scores from one cell, which holds a JSON list, or an object with the items' names."""
        values, items = parse_json(cell, self._listed or ""), self._scale.items
        if isinstance(values, dict):
            by_name = {plain(name): value for name, value in values.items()}
            values = [by_name[plain(item.name)] for item in items if plain(item.name) in by_name]
        require(
            isinstance(values, list) and len(values) == len(items),
            f"{self._listed} must hold the {len(items)} scores of {self._scale.name}. Check the config's scale.",
        )
        pairs = zip(values, items, strict=True)
        return [
            checked_score(str(value), item, item.name, self._codes, from_one=self._from_one) for value, item in pairs
        ]
