"""Reads a table with a row for each turn of many interviews, whose labels are in it or in a second table."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.entries import Index
from mtsp_jax.data.own_table import open_table, read_own_table
from mtsp_jax.data.turn_columns import grouped, interview_columns
from psych_core.data.account import Account
from psych_core.data.folders.reading import labels_table
from psych_core.data.scales.scale import Scale
from psych_core.data.scales.score_columns import ScoreColumns
from psych_core.errors import InputError, NoLabels, listed, require
from psych_core.files import tables
from psych_core.files.cells import id_key, identifier, is_empty, plain
from psych_core.files.reading import is_hidden
from psych_core.files.tables import FRAME, Row, Table

_MOST_TABLES = 10  # A folder with more tables than this holds a table for each interview.


def turn_table_beside(labels: Table, config: InterviewDataConfig, scale: Scale) -> Table | None:
    """Returns the table of several interviews' turns that lies beside a table of labels, or None if none does."""
    if labels.name == FRAME or config.layout:
        return None
    path = Path(labels.name)
    files = [file for file in path.parent.iterdir() if file.suffix.lower() in tables.SUFFIXES and not is_hidden(file)]
    found = []
    for file in sorted(set(files) - {path}) if len(files) <= _MOST_TABLES else ():
        with contextlib.suppress(InputError):  # The account names a table that is not read.
            table = open_table(file, dataclasses.replace(config, sheet=""), scale)
            columns = interview_columns(table, config)
            if columns and len(grouped(table, columns)) > 1:
                found.append(table)
    require(len(found) < 2, f"{listed([table.name for table in found])} are all tables of turns. Join them into one.")
    return found[0] if found else None


def read_turn_table(
    turns: Table, labels: Table | None, config: InterviewDataConfig, scale: Scale, account: Account, labelled: bool
) -> Index:
    """Returns the index of the interviews in a table of turns.

    Args:
        turns: The table of turns.
        labels: A table with a row for each interview. Without it, the labels are looked for in the turns' rows, and
            then in a table such as `labels.csv` beside them.
        config: The names of the columns.
        scale: The rating scale.
        account: The corpus's account.
        labelled: Whether scores are read.
    """
    columns = interview_columns(turns, config)
    account.add_table(turns, "turns")
    account.notes.append(f"rows are turns, and the interviews are told apart by {' and '.join(columns)}")
    score_columns = _score_columns(turns, config, scale) if labelled else []
    if labelled and not labels and not score_columns and turns.name != FRAME:
        file = labels_table(Path(turns.name).parent, by_name_only=True)
        labels = open_table(file, config, scale) if file and file != Path(turns.name) else None
    groups = {}
    for rows in grouped(turns, columns).values():
        name = _id_of(rows[0], columns)
        groups[id_key(name)] = Table(turns.name, turns.columns, rows)
        for row in rows:
            account.use(row.place, "turn", name)
    if labels:
        account.add_table(labels, "labels")
        missing = [column for column in columns if not labels.find(column)]
        require(
            not missing,
            f"{labels.name} has no column {listed(missing)}, by which {turns.name} tells its interviews apart. Tables "
            "are joined only by ids that both have, so give the columns the same name.",
        )
        scored = {id_key(_id_of(row, columns)) for row in labels.rows}
        account.leave_out_examples(dict.fromkeys(groups.keys() - scored, "its id has no row of scores"))
    else:
        constant = [*score_columns, "split", config.person_column, config.visit_column, *config.subgroup_columns]
        labels = _collapsed(turns, list(groups.values()), constant)
    return read_own_table(_with_ids(labels, columns, config), config, scale, account, labelled, groups)


def _score_columns(table: Table, config: InterviewDataConfig, scale: Scale) -> list[str]:
    """Returns the columns of a table of turns that hold scores, of which there may be none."""
    try:
        return ScoreColumns(table, scale, dataclasses.replace(config, item_coding="scale")).columns
    except NoLabels:
        return []


def _id_of(row: Row, columns: Sequence[str]) -> str:
    """Returns the id of a row's interview, which joins the cells that tell the interviews apart."""
    for column in columns:
        require(row[column], f"{row.place}: column {column} is empty, as merged cells are. Fill it in on every row.")
    return "_".join(identifier(row.code(column)) for column in columns)


def _collapsed(turns: Table, interviews: Sequence[Table], constant: Sequence[str]) -> Table:
    """Returns a row for each interview, with the columns that do not change from turn to turn.

    A cell may be filled on just one of the turns. Raises InputError if a column that must be `constant` changes.
    """
    required, varying, rows = set(map(plain, constant)), set[str](), []
    for interview in interviews:
        cells: dict[str, str] = {}
        codes: dict[str, str] = {}
        for row in interview.rows:
            for column, cell in row.cells.items():
                if column in varying or is_empty(cell):
                    continue
                codes.setdefault(column, row.code(column))
                if id_key(cells.setdefault(column, cell)) != id_key(cell):
                    require(
                        column not in required,
                        f"{row.place}: {column} is not the same as in the earlier turns of this interview. If the id "
                        "has several interviews, add a column session.",
                    )
                    varying.add(column)
        rows.append(Row(interview.rows[0].place, cells, codes if interview.rows[0].codes else None))
    return Table(turns.name, tuple(column for column in turns.columns if plain(column) not in varying), rows)


def _with_ids(table: Table, columns: Sequence[str], config: InterviewDataConfig) -> Table:
    """Returns a table of interviews with a column of ids. If an id has several interviews, it becomes their person."""
    has_visits = len(columns) > 1 and config.person_column and not table.find(config.person_column)
    rows = []
    for row in table.rows:
        added = {plain(config.id_column): _id_of(row, columns)}
        added |= {plain(config.person_column): row.code(columns[0])} if has_visits else {}
        rows.append(Row(row.place, row.cells | added, row.codes and {**row.codes, **added}))
    added_names = [config.id_column, *([config.person_column] if has_visits else [])]
    names = (*table.columns, *(name for name in added_names if not table.find(name)))
    return Table(table.name, names, rows)
