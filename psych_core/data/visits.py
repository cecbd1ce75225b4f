"""Orders a person's visits by their numbers, names or dates. Only the order is kept, since dates identify people."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from psych_core.errors import InputError, require

VISIT = "visit_order"  # In this column of `examples.csv`, the baseline visit is 1.
_SCREENING, _BASELINE = -2e9, -1e9
_NAMED = {"screening": _SCREENING, "post": 1e9, "followup": 2e9} | dict.fromkeys(("baseline", "bl", "pre"), _BASELINE)
_COUNTED = re.compile(r"(\D*?)(-?\d+(?:[.,]\d+)?)(\D*)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)日?")
_MONTH_THEN_YEAR = re.compile(r"^(\d\d?)[-/.,] ?(\d{4})$")
_YEAR_THEN_MONTH = re.compile(r"^(\d{4})[-/.,年] ?(\d\d?)月?$")
_REDCAP_ARM = re.compile(r"_arm_\d+$| \(arm \d+: .*\)$")  # REDCap adds the study's arm to the name of an event.
_FIRST_YEAR = 1900  # A number from here on is a year or a date, which differs from person to person.
_FIELD = "data.visit_column"


def visit_order(cells: Sequence[str], people: Sequence[str], places: Sequence[str]) -> list[str]:
    """Numbers each person's visits in order, with the baseline as 1. A visit whose cell is empty gets no number.

    Visits before the baseline count down from 0. A person without the baseline has no 1. With dates, the baseline is
    the person's first visit, and is unknown if one of their dates is missing.
    """
    every_row = pd.DataFrame({"cell": cells, "person": people, "place": places})
    table = every_row.query("cell != ''")
    readings, baseline = _times(table)
    orders = [pd.Series(times, table.index).groupby(table.person).rank(method="min") for times in readings]
    require(
        all(order.equals(orders[0]) for order in orders),
        f"{_FIELD}: the visits' order depends on whether day or month comes first. Write dates as 2024-03-31.",
    )
    repeated = table[table.assign(order=orders[0]).duplicated(["person", "order"])]
    require(repeated.empty, f"{min(repeated.place, default='')}: {_FIELD}: this person has that visit twice.")
    if baseline:
        times = pd.Series(readings[0], table.index)
        baseline_order = orders[0].where(times.isin(baseline)).groupby(table.person).transform("min")
        is_before = times < min(baseline)
        visits_before = is_before.groupby(table.person).transform("sum")
        without_baseline = orders[0] - visits_before + ~is_before
        order = (orders[0] - baseline_order + 1).fillna(without_baseline)
    else:
        order = orders[0] + table.person.isin(every_row.person[every_row.cell == ""])
    return order.astype(int).astype(str).reindex(range(len(cells)), fill_value="").tolist()


def _times(table: pd.DataFrame) -> tuple[list[np.ndarray], list[float]]:
    """Returns every way to read the cells as points in time, and the times that mean the baseline. Dates have none."""
    words = table.cell.str.casefold().str.replace("−", "-").str.replace(_REDCAP_ARM, "", regex=True)
    # A hyphen between a word and a number is no minus sign, unless a space or a second hyphen stands before it.
    words = words.str.replace(r"[\s_]|(?<=[a-z])-", "", regex=True)
    if words.str.fullmatch("[a-z]").all():
        letters = words.map(ord).to_numpy()
        return [letters], sorted(letters.tolist())[:1]
    iso = table.cell.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True)
    months = iso.str.replace(_MONTH_THEN_YEAR, r"\2-\1-1", regex=True)
    months = months.str.replace(_YEAR_THEN_MONTH, r"\1-\2-1", regex=True)
    require(
        not iso.str.fullmatch(r"(?:19|20)\d\d[.,]1|\d\d?[.,]20[1-9]").any(),
        f"{_FIELD}: a month such as 2023.1 or 11.202 may have lost a final zero in a spreadsheet. Write it as 2023-10.",
    )
    counted = {word: _COUNTED.fullmatch(word) for word in set(words) - _NAMED.keys()}
    is_month_name = words.str.match(r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z.]*\d{4}$").any()
    if all(counted.values()) and months.equals(iso) and not is_month_name:
        numbers = _numbers(counted, table.cell)
        if "post" in set(words):
            numbers = _after_treatment(numbers)
        times = words.map(_NAMED | numbers).to_numpy()
        return [times], _baseline(set(times.tolist()))
    readings = [_dates(months, day_first) for day_first in (True, False)]
    if complete_readings := [dates.to_numpy() for dates in readings if dates.notna().all()]:
        return complete_readings, []
    place = table.place[min(readings, key=lambda dates: dates.isna().sum()).isna()].iloc[0]
    raise InputError(f"{place}: {_FIELD}: give every visit as a number, such as 2 or week 8, or every one as a date.")


def _numbers(counted: dict[str, re.Match[str] | None], cells: pd.Series) -> dict[str, float]:
    """Returns the number in each visit's name, such as 8 for `week 8`.

    Raises InputError if the visits are counted in several units, or if a sign or a number is ambiguous.
    """
    matches = {word: match for word, match in counted.items() if match}
    units = {re.sub(r"s$", "", match[1] + match[3]) for match in matches.values()}
    require(len(units) < 2, f"{_FIELD}: visits are counted in several units. Number them 1, 2, 3, or give dates.")
    has_hyphen = cells.str.contains(r"[A-Za-z]-\d").any()
    require(
        not (has_hyphen and cells.str.contains(r"[A-Za-z][\s_]*\d").any()),
        f"{_FIELD}: only some visits have a hyphen before their number, which may be a minus sign. Write a negative "
        "one with a space, as week -2, and the others without a hyphen.",
    )
    require(
        not cells.str.fullmatch(r"\d\d[.,]\d\d|0\d[.,]\d+").any(),
        f"{_FIELD}: a visit such as 11.23 may be a number, a day or a month. Write dates as 2023-11-30.",
    )
    return {word: float(match[2].replace(",", ".")) for word, match in matches.items()}


def _after_treatment(numbers: dict[str, float]) -> dict[str, float]:
    """Returns times that place numbered follow-ups after the visit `post`.

    Raises InputError for any other numbered visit, since it could come before `post` or after it.
    """
    require(
        all(re.search(r"followup|^fu\d", word) for word in numbers),
        f"{_FIELD}: it is not clear whether post comes before or after the numbered visits. Number all the visits "
        "1, 2, 3, or give dates.",
    )
    return {word: _NAMED["followup"] + number for word, number in numbers.items()}


def _baseline(times: set[float]) -> list[float]:
    """Returns the times that stand for the baseline visit, or an empty list if the numbers are years or dates.

    The baseline is the visit of that name or the number 0, and otherwise the first visit that is not a screening.
    """
    if named := sorted(times & {_BASELINE, 0}):
        return named
    later = sorted(time for time in times if time > 0) or sorted(times)
    return [] if not later or _FIRST_YEAR <= later[0] < _NAMED["post"] else later[:1]


def _dates(cells: pd.Series, day_first: bool) -> pd.Series:
    """Parses cells as dates, with either the day or the month first. A cell that is not a date gives NaT.

    Dates such as 31/03/2024 are rewritten before parsing, since pandas would swap day and month to make one valid.
    """
    parts = r"\2-\1" if day_first else r"\1-\2"
    with_century = cells.str.replace(r"^(\d\d?[-/.]\d\d?[-/.])(\d\d)\b", r"\g<1>20\2", regex=True)
    iso = with_century.str.replace(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})", rf"\3-{parts}", regex=True)
    is_numeric = iso.str.match(r"\d{4}-\d")
    strict = pd.to_datetime(iso.str.extract(r"^(\d{4}-\d\d?-\d\d?)")[0], format="%Y-%m-%d", errors="coerce", utc=True)
    dates = pd.to_datetime(
        iso.where(iso.str.contains(r"\d{4}|\d-[A-Za-z]{3}-\d")), format="mixed", errors="coerce", utc=True
    )
    return dates.where(~is_numeric | strict.notna())
