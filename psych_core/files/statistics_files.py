"""Reads the data files of SPSS and Stata."""

import io
import math
from collections.abc import Iterator
from typing import Any

from psych_core.config import limits
from psych_core.errors import InputError

SUFFIXES = (".sav", ".zsav", ".dta")


def read_cases(content: bytes, name: str, most_rows: int) -> tuple[list[str], Iterator[list[tuple[Any, str]]]]:
    """Reads an SPSS or Stata file, and returns its variables' names and an iterator over its cases.

    A case is a list with a (value, label) pair for each variable. A value that is declared missing is None.
    """
    import pyreadstat  # It is imported here because few runs need it.

    program = "Stata" if name.lower().endswith(".dta") else "SPSS"
    read: Any = pyreadstat.read_dta if program == "Stata" else pyreadstat.read_sav
    try:
        _, metadata = read(io.BytesIO(content), metadataonly=True)
        limits.check(name, metadata.number_rows or 0, most_rows, "rows")
        limits.check(
            name, (metadata.number_rows or 0) * metadata.number_columns, most_rows * limits.CELLS_IN_A_ROW, "cells"
        )
        columns, metadata = read(io.BytesIO(content), output_format="dict", row_limit=most_rows + 1)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
        raise InputError(f"{name} is not a whole {program} data file. Save it again, or export it as CSV.") from None
    labels = [metadata.variable_value_labels.get(column, {}) for column in columns]

    def case(values: tuple[Any, ...]) -> list[tuple[Any, str]]:
        values_or_none = (None if isinstance(value, float) and math.isnan(value) else value for value in values)
        return [
            (value, value_labels.get(value, "")) for value, value_labels in zip(values_or_none, labels, strict=True)
        ]

    return list(columns), map(case, zip(*columns.values(), strict=True))
