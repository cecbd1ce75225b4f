"""Reads the columns of a user's table that are features, and keeps out those that would give the label away."""

import contextlib
import fnmatch
import itertools
import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from pmlf_jax.config import ClipDataConfig
from psych_core.data.examples import id_columns
from psych_core.data.scales.scale import BUILT_IN, load_scale
from psych_core.errors import InputError, counted, listed, placed, require
from psych_core.files.cells import category, is_missing, plain
from psych_core.files.numbers import decimal_marks, is_ambiguous, measurement
from psych_core.files.tables import Table

_UNDEFINED = ("--undefined--", "undefined", "?", "inf", "-inf")  # Praat, Weka and NumPy write these for no value.
_SAMPLE_CELLS = 2_000
_OF_CLIPS = ("task", "clip", "face", "audio", "video", "text", "description", "label", "split")
# These match a column's name in lower case, with its words joined by underscores.
_NO_FEATURES = {
    "an id": r"(?:.*_)?(?:id|uuid|subject|subj|speaker|participant|patient|person)(?:_?(?:no|nr|number|code))?"
    r"|unnamed.*|index|idx|row|no|nr|x|name|file(?:_?name)?|path|recording|fold",
    "a label or a score": r"(?:.*_)?(?:labels?|class|group|status|target|outcome|diagnos[ie]s|dx|severity)(?:_.*)?"
    r"|y|total(?:_score)?|sum|score|(?:is_)?(?:depress|anxi)\w*|(?:item|q)_?\d+\w?"
    r"|(?:.*_)?(?:phq|gad|hamd|hama|hdrs|madrs|bdi|bai|qids|cesd|panss|bprs|ymrs|pcl|updrs|mmse|moca|sds|dass)(?:[_\d].*)?",
    "a time": r"(?:frame_?)?(?:time|index)|(?:.*_)?(?:timestamp|date|datetime)|(?:start|end|test)(?:_?time)?"
    r"|frame|visit|session|week|day|month|year|wave|time_?point",
    "a covariate": r"(?:.*_)?(?:age|sex|gender|education)(?:_.*)?|male|female|site|cent(?:re|er)|hospital|race|bmi",
}


def feature_names(
    table: Table, config: ClipDataConfig, of_people: Collection[str], of_labels: Collection[str], notes: list[str]
) -> list[str]:
    """Returns the columns that `data.feature_columns` names or matches.

    Args:
        table: The user's table.
        config: The names and patterns.
        of_people: The columns that identities are read from, such as the id and the covariates.
        of_labels: The columns of the label, or of the items and the total.
        notes: Lines for the user, to which the columns that a pattern passes over are added.
    """
    never = set(map(plain, [*of_labels, *_OF_CLIPS, config.id_column, config.person_column, config.text_column]))
    taken = never | set(map(plain, [*of_people, *id_columns(table)]))
    taken |= {
        plain(name)
        for scale in map(load_scale, BUILT_IN)
        for item in scale.items
        for name in (item.name, *item.aliases)
    }
    labels = [_as_numbers(table, column) for column in of_labels if table.find(column)]
    chosen: dict[str, None] = {}
    passed_over: dict[str, str] = {}
    for wanted in config.feature_columns:
        # openSMILE's names have brackets, which are therefore no part of a pattern.
        if not re.search(r"[*?]", wanted):
            require(
                plain(wanted) not in never,
                f"data.feature_columns: {wanted} is an id, a label or a file, and no feature.",
            )
            chosen[table.column(wanted)] = None
            continue
        pattern = wanted.casefold().replace("[", "[[]")
        matches = [name for name in table.columns if fnmatch.fnmatchcase(name.casefold(), pattern)]
        require(matches, f"data.feature_columns: no column of {table.name} matches {wanted}.")
        for name in matches:
            reason = "read as something else" if plain(name) in taken else _why_no_feature(table, name, labels, config)
            if reason:
                passed_over[name] = reason
            else:
                chosen[name] = None
    require(chosen, f"data.feature_columns: every matching column of {table.name} is an id, a label or the like.")
    notes.append(f"{counted(len(chosen), 'feature')} from the table: {listed(list(chosen))}")
    for reason in dict.fromkeys(passed_over.values()):
        names = [name for name, why in passed_over.items() if why == reason and name not in chosen]
        notes += [f"no feature, because it is {reason}: {listed(names)}"] if names else []
    return list(chosen)


def read_features(table: Table, names: Sequence[str], examples: Sequence[int], config: ClipDataConfig) -> pd.DataFrame:
    """Returns the features of each example, as the mean of its rows. `examples` has the example of each row."""
    columns = {name: _values(table, table.column(name), config) for name in names}
    return pd.DataFrame(columns, dtype=float).groupby(list(examples)).mean()


def _values(table: Table, column: str, config: ClipDataConfig) -> list[float]:
    """Returns a column's numbers, with NaN for a missing one. Raises InputError at a cell with anything else."""
    key, values = plain(column), []
    cells = [(row.codes or {}).get(key, row.cells.get(key, "")) for row in table.rows]
    decimal_mark = _decimal_mark(table, cells) if any(map(is_ambiguous, cells)) else ""
    for row, cell in zip(table.rows, cells, strict=True):
        if cell.lower() in _UNDEFINED or is_missing(cell, config.unassessed):
            values.append(np.nan)
            continue
        try:
            values.append(measurement(cell, column, decimal_mark))
        except InputError:
            with placed(row.place):
                raise
    return values


def _decimal_mark(table: Table, cells: Sequence[str]) -> str:
    """Returns a column's decimal mark, as its cells or else the table's first ones show it, or "" if it is unclear."""
    marks = decimal_marks(cells)
    if not marks:
        every_cell = (cell for row in table.rows for cell in row.cells.values())
        marks = decimal_marks(itertools.islice(every_cell, _SAMPLE_CELLS))
    if not marks and not any("," in cell or cell.isdigit() for cell in cells):
        return "."  # Every number has three decimals.
    return marks.pop() if len(marks) == 1 else ""


def _why_no_feature(table: Table, column: str, labels: Sequence[pd.Series], config: ClipDataConfig) -> str:
    """Says what a column seems to be, by its name or its cells, or returns an empty string for a feature."""
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column)).strip("_").casefold()
    for kind, pattern in _NO_FEATURES.items():
        if re.fullmatch(pattern, words):
            return f"named like {kind}"
    cells = [row.code(column) for row in table.rows]
    filled = [cell for cell in cells if not is_missing(cell, config.unassessed) and cell.lower() not in _UNDEFINED]
    # A column of numbers in a form that cannot be read, such as `(3.5)`, is refused below and not passed over.
    if 2 * sum(_is_a_number(cell.strip("()%-")) for cell in filled) <= len(filled):
        return "without numbers"
    values = pd.Series(_values(table, column, config))
    if len(values) > 5 and (values.diff()[1:] == 1).all():
        return "a running number"
    if values.nunique() > 1 and any(_is_a_recoding(values, label) for label in labels):
        return "the label in another form"
    return ""


def _is_a_number(cell: str) -> bool:
    with contextlib.suppress(InputError):
        return bool(np.isfinite(measurement(cell, "", ".")))
    return False


def _as_numbers(table: Table, column: str) -> pd.Series:
    """Returns a column of labels as numbers: its own, or else one for each of its values."""
    cells = [row.code(column) for row in table.rows]
    if any(map(_is_a_number, cells)):
        return pd.Series([measurement(cell, column, ".") if _is_a_number(cell) else np.nan for cell in cells])
    return pd.Series(pd.factorize(np.array([category(cell).casefold() or None for cell in cells], object))[0]).replace(
        -1, np.nan
    )


def _is_a_recoding(values: pd.Series, label: pd.Series) -> bool:
    """Tells whether the label fixes a column's value, as it does that of its code, its band or its percentage."""
    is_known = values.notna().to_numpy() & label.notna().to_numpy()
    pairs = set(zip(label[is_known], values[is_known], strict=True))
    levels = len({level for level, _ in pairs})
    return len(pairs) == levels and is_known.sum() >= levels + 10 and len({value for _, value in pairs}) > 1
