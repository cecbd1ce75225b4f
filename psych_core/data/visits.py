"""The order of a person's visits, from numbers, names or dates. Only the order is kept, since a date identifies."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from psych_core.errors import InputError, require

VISIT = "visit_order"  # The column of `examples.csv`, which counts each person's visits from 1.
_NAMED = {"screening": -2e9, "baseline": -1e9, "bl": -1e9, "pre": -1e9, "post": 1e9, "followup": 2e9}
_COUNTED = re.compile(r"(\D*?)(-?\d+(?:[.,]\d+)?)(\D*)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)日?")
_FIELD = "data.visit_column"


def visit_order(cells: Sequence[str], people: Sequence[str], places: Sequence[str]) -> list[str]:
    """Each example's place among its person's visits; empty where its cell is."""
    table = pd.DataFrame({"cell": cells, "person": people, "place": places}).query("cell != ''")
    orders = [pd.Series(times, table.index).groupby(table.person).rank(method="min") for times in _times(table)]
    require(
        all(order.equals(orders[0]) for order in orders),
        f"{_FIELD}: the visits' order depends on whether day or month comes first. Write dates as 2024-03-31.",
    )
    repeated = table[table.assign(order=orders[0]).duplicated(["person", "order"])]
    require(repeated.empty, f"{min(repeated.place, default='')}: {_FIELD}: this person has that visit twice.")
    return orders[0].astype(int).astype(str).reindex(range(len(cells)), fill_value="").tolist()


def _times(table: pd.DataFrame) -> list[np.ndarray]:
    """Every way to read the cells as points in time."""
    words = table.cell.str.casefold().str.replace(r"[\s_]|(?<=[a-z])-(?=[a-z])", "", regex=True)
    if words.str.fullmatch("[a-z]").all():
        return [words.map(ord).to_numpy()]
    counted = {word: _COUNTED.fullmatch(word) for word in set(words) - _NAMED.keys()}
    if all(counted.values()):
        numbers = {word: float(found[2].replace(",", ".")) for word, found in counted.items() if found}
        units = {re.sub(r"s$", "", found[1] + found[3]) for found in counted.values() if found}
        require(len(units) < 2, f"{_FIELD}: visits are counted in several units. Number them 1, 2, 3, or give dates.")
        return [words.map(_NAMED | numbers).to_numpy()]
    iso = table.cell.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True)
    readings = [_dates(iso, day_first) for day_first in (True, False)]
    if whole := [dates.to_numpy() for dates in readings if dates.notna().all()]:
        return whole
    place = table.place[min(readings, key=lambda dates: dates.isna().sum()).isna()].iloc[0]
    raise InputError(f"{place}: {_FIELD}: give every visit as a number, such as 2 or week 8, or every one as a date.")


def _dates(cells: pd.Series, day_first: bool) -> pd.Series:
    """Dates such as 31/03/2024 are rewritten here, since pandas would swap the day and the month where it must."""
    parts = r"\2-\1" if day_first else r"\1-\2"
    short = cells.str.replace(r"^(\d\d?[-/.]\d\d?[-/.])(\d\d)\b", r"\g<1>20\2", regex=True)
    iso = short.str.replace(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})", rf"\3-{parts}", regex=True)
    is_numeric = iso.str.match(r"\d{4}-\d")
    strict = pd.to_datetime(iso.str.extract(r"^(\d{4}-\d\d?-\d\d?)")[0], format="%Y-%m-%d", errors="coerce", utc=True)
    dates = pd.to_datetime(
        iso.where(iso.str.contains(r"\d{4}|\d-[A-Za-z]{3}-\d")), format="mixed", errors="coerce", utc=True
    )
    return dates.where(~is_numeric | strict.notna())
