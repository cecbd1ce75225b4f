"""Recognises a table with a row for each turn of several interviews, and the columns that tell those apart."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.transcripts.segments import SPEAKER_COLUMNS, START_COLUMNS, TEXT_COLUMNS, has_turns
from mtsp_jax.data.transcripts.turns import seconds
from psych_core.data.examples import id_columns
from psych_core.errors import InputError
from psych_core.files.cells import id_key, number, plain
from psych_core.files.tables import Row, Table

_INTERVIEW_NAMES = (
    *("sample_id", "conversation_id", "conversation", "dialogue_id", "dialogue", "dialog_id", "dyad_id", "dyad"),
    *("transcript_id", "recording_id", "recording", "video_id", "file", "file_id", "filename", "interview", "case"),
)
_VISIT_NAMES = ("session", "visit", "timepoint", "wave", "week", "date", "session_no", "visit_no", "visit_id")
_TURN_NUMBERS = ("turn", "turn_id", "turn_no", "turn_number", "turn_index", "utterance_id", "segment", "segment_id")
_LATEST_START = 300  # An interview's first turn starts within this many seconds. A time of day is later.

Key = tuple[str, ...]


def interview_columns(table: Table, config: InterviewDataConfig) -> tuple[str, ...]:
    """Returns the columns that tell a table's interviews apart if its rows are turns, and otherwise none.

    The first is the id. Any others, such as `session`, tell one id's interviews apart.
    """
    if not table.find(config.text_column, *TEXT_COLUMNS):
        return ()
    names = [config.id_column, *id_columns(table), *_INTERVIEW_NAMES, config.person_column, "person"]
    candidates = [column for column in dict.fromkeys(map(table.find, names)) if column and _repeats(table, [column])]
    speaker = table.find(*SPEAKER_COLUMNS)
    first = next((column for column in candidates if _are_dialogues(table, column, speaker)), None)
    first = first or next((column for column in candidates if _are_turns(table, column, config)), None)
    first = first or next(iter(_changing_where_times_restart(table)), None)
    if not first:
        return ()
    columns = [first]
    visits = map(table.find, [config.visit_column, *_VISIT_NAMES])
    for column in dict.fromkeys([*candidates, *filter(None, visits), *_changing_where_times_restart(table)]):
        if _splits(table, columns, column):
            columns.append(column)
    return tuple(columns)


def grouped(table: Table, columns: Sequence[str]) -> dict[Key, list[Row]]:
    """Groups a table's rows by their cells in some columns, in the order of the table."""
    groups = defaultdict(list)
    for row in table.rows:
        groups[tuple(id_key(row.code(column)) for column in columns)].append(row)
    return dict(groups)


def _repeats(table: Table, columns: Sequence[str]) -> bool:
    return len(grouped(table, columns)) < len(table.rows)


def _are_dialogues(table: Table, column: str, speaker: str | None) -> bool:
    """Tells whether most values of a column come with several speakers."""
    groups = grouped(table, [column]).values()
    return 2 * sum(len({plain(row[speaker]) for row in rows}) > 1 for rows in groups) > len(groups)


def _are_turns(table: Table, column: str, config: InterviewDataConfig) -> bool:
    """Tells whether rows that share a column's value are turns, although they have only one speaker.

    A table with a row for each interview also repeats a person, and may have a time of day. So if the rows have ids of
    their own, they have to be numbered as turns or have a speaker's role. Otherwise times that rise are enough.
    """
    speaker, roles = table.find(*SPEAKER_COLUMNS), set(map(plain, config.role_names))
    if table.find(*_TURN_NUMBERS) or all(plain(row[speaker]) in roles for row in table.rows):
        return True
    if table.find(config.id_column):
        return column == table.find(config.id_column) and has_turns(table)
    groups = grouped(table, [column]).values()
    times = [[_start(table, row) for row in rows] for rows in groups]
    latest = _LATEST_START * (1000 if table.find("start") else 1)  # Whisper counts milliseconds.
    rising = sum(len(starts) > 1 and starts[-1] > starts[0] and starts[0] < latest for starts in times)
    return 2 * rising > len(groups)


def _splits(table: Table, columns: Sequence[str], column: str) -> bool:
    """Tells whether a column cuts some of the interviews that other columns give into runs of several turns."""
    groups, finer = grouped(table, columns), grouped(table, [*columns, column])
    runs = sum(len(list(itertools.groupby(id_key(row.code(column)) for row in rows))) for rows in groups.values())
    is_filled = all(row[column] for row in table.rows)
    return is_filled and len(groups) < len(finer) == runs and 2 * len(finer) <= len(table.rows)


def _changing_where_times_restart(table: Table) -> list[str]:
    """Returns the columns, apart from the speaker, that change exactly where the turns' times go back."""
    if not has_turns(table):
        return []
    pairs = list(itertools.pairwise(table.rows))
    restarts = [_start(table, row) < _start(table, before) for before, row in pairs]
    others = [column for column in table.columns if column != table.find(*SPEAKER_COLUMNS)] if any(restarts) else []
    return [column for column in others if [before[column] != row[column] for before, row in pairs] == restarts]


def _start(table: Table, row: Row) -> float:
    """Returns the time at which a row's turn starts, or NaN if it has none."""
    cell = row[table.find(*START_COLUMNS)]
    try:
        return number(cell, "")
    except InputError:
        time = seconds(cell)
        return math.nan if time is None else time
