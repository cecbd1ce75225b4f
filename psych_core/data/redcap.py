"""Puts together what a REDCap export spreads over several rows of a record."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from psych_core.errors import require
from psych_core.files.cells import id_key, plain
from psych_core.files.tables import Row, Table

_EVENT = ("redcap_event_name", "Event Name")
_INSTRUMENT = ("redcap_repeat_instrument", "Repeat Instrument")
_INSTANCE = ("redcap_repeat_instance", "Repeat Instance")


class Completed(NamedTuple):
    """A row with the cells that other rows of its record add to it, and the places of those rows."""

    row: Row
    sources: list[str]


def is_export(table: Table) -> bool:
    """Tells whether a table is a REDCap export with several rows for a record."""
    return bool(table.find(*_EVENT, *_INSTRUMENT))


def completed(
    table: Table, is_example: Callable[[Row], object], of_the_visit: Sequence[str], of_the_person: Sequence[str]
) -> dict[str, Completed]:
    """Returns each row that is an example, by its place, completed from the other rows of its record.

    REDCap gives a row to each event, and one more to each instance of a repeating instrument. The first column names
    the record.

    Args:
        table: The export.
        is_example: Tells whether a row has a transcript.
        of_the_visit: The columns, such as scores, that are taken from rows of the same event and instance.
        of_the_person: The columns, such as sex, that are taken from any row of the record.
    """
    event, instance = table.find(*_EVENT), table.find(*_INSTANCE)
    records = defaultdict(list)
    for row in table.rows:
        records[id_key(row[table.columns[0]])].append(row)
    examples = {}
    for rows in records.values():
        for row in filter(is_example, rows):
            of_event = [other for other in rows if other[event] == row[event]]
            others = [other for other in of_event if not is_example(other) and any(map(other.code, of_the_visit))]
            examples_of_event = list(filter(is_example, of_event))
            if len(examples_of_event) > 1:
                others = _of_the_same_instance(row, examples_of_event, others, instance)
            filled = _filled(Completed(row, []), others, of_the_visit, must_agree=True)
            # An age may differ between events, so the example's own event comes first.
            examples[row.place] = _filled(filled, [*of_event, *rows], of_the_person, must_agree=False)
    return examples


def _of_the_same_instance(row: Row, examples: list[Row], others: list[Row], instance: str | None) -> list[Row]:
    """Returns those of an event's other rows that have the instance number of one of its several examples.

    REDCap counts each instrument's instances by themselves, so they pair up only if none was skipped.
    """
    require(
        not others or {other[instance] for other in others} == {example[instance] for example in examples},
        f"{row.place}: this record has {len(examples)} transcripts in one event, and the instances of its scores do "
        "not pair up with theirs. Put each transcript and its scores in one row.",
    )
    return [other for other in others if other[instance] == row[instance]]


def _filled(start: Completed, others: Sequence[Row], columns: Sequence[str], must_agree: bool) -> Completed:
    """Fills a row's empty cells in some columns, each from the first of the other rows that has a value there."""
    cells, sources = dict(start.row.cells), list(start.sources)
    for other in others:
        for column in filter(other.code, columns):
            if not cells.get(plain(column)):
                cells[plain(column)] = other[column]
                sources.append(other.place)
            require(
                not must_agree or cells[plain(column)] == other[column],
                f"{other.place}: this record has another {column} in the same event, so it is not clear which belongs "
                f"to the transcript at {start.row.place}. Give each visit its own event or row.",
            )
    return Completed(dataclasses.replace(start.row, cells=cells), list(dict.fromkeys(sources)))
