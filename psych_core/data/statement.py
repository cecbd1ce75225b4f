"""Shows a corpus's account: in a few lines, as the table `files.csv`, and as counts for the report."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator

import pandas as pd

from psych_core.data.account import Account, Line
from psych_core.errors import InputError, counted, listed
from psych_core.runtime.progress import say

_WARNING = "Warning: "
_COLUMNS = ("file", "row", "status", "id", "used_as", "reason", "remarks")


def summary(account: Account) -> list[str]:
    """Returns the account in a few lines: what was used as what, and what was left out and why."""
    lines = account.lines
    if not lines:
        return []
    kinds = Counter(map(_kind, lines))
    uses = Counter((_kind(line), " and ".join(line.uses)) for line in lines if line.uses)
    sentences = [
        f"account of {' and '.join(counted(count, kind) for kind, count in sorted(kinds.items()))}:",
        "used: " + ", ".join(f"{counted(count, kind)} as {use}" for (kind, use), count in sorted(uses.items())),
    ]
    if account.layouts:
        sentences.append(f"layout: {listed(account.layouts, 4)}")
    for part in ("sound", "picture"):
        found = [figures for line in lines for _, figures, *_ in line.inspections]
        seconds = [figures[f"{part}_seconds_decoded"] for figures in found if f"{part}_seconds_decoded" in figures]
        if seconds:
            sentences.append(f"{part}: {sum(seconds):,.1f} seconds decoded from {counted(len(seconds), 'recording')}")
    sentences += sorted(_left_out(lines) + _faults(lines), key=lambda sentence: sentence.startswith(_WARNING))
    return [sentences[0], *(f"  {sentence}" for sentence in sentences[1:])]


def show(account: Account) -> None:
    """Prints the account in a few lines."""
    for line in summary(account):
        say(f"  {line}")


def warnings(account: Account) -> list[str]:
    """Returns every warning that has been gathered so far."""
    counts = [f"{reason}: {count:,}" for reason, count in sorted(account.counts.items()) if count]
    sentences = [*account.notes, *counts, *_left_out(account.lines), *_faults(account.lines)]
    return [sentence for sentence in dict.fromkeys(sentences) if sentence.startswith(_WARNING)]


def warn(account: Account) -> None:
    """Prints every warning that has been gathered so far."""
    for warning in warnings(account):
        say(warning)


@contextlib.contextmanager
def warning_before_a_refusal(account: Account) -> Iterator[None]:
    """Prints the account's warnings if the block refuses the corpus, since they often hold the cause."""
    try:
        yield
    except InputError:
        warn(account)
        raise


def files_table(account: Account) -> pd.DataFrame:
    """Returns `files.csv`, which has a row for each file and for each row of a table."""
    rows = []
    for line in sorted(account.lines, key=lambda line: (line.file, len(line.row), line.row)):
        faults = [f"It {fault}." for inspection in line.inspections for fault in inspection.faults]
        status = "used" if line.uses else "left out"
        cells = line.file, line.row, status, "; ".join(line.ids), " and ".join(line.uses), line.reason, " ".join(faults)
        row: dict[str, str | float] = dict(zip(_COLUMNS, cells, strict=True))
        for inspection in line.inspections:
            row |= inspection.figures
        rows.append(row)
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=_COLUMNS)


def counts_left_out(account: Account) -> Counter[str]:
    """Counts the files and rows that could be somebody's data and are left out, by reason and without any name."""
    return Counter(f"{_kind(line)}s left out, each because {line.reason}" for line in account.lines if line.warns)


def _kind(line: Line) -> str:
    return "row" if line.row else "file"


def _left_out(lines: list[Line]) -> list[str]:
    """Returns a sentence for each reason for leaving something out. A warning also names the first few."""
    groups = defaultdict(list)
    for line in lines:
        if line.reason:
            groups[_kind(line), line.reason, line.warns].append(line)
    sentences = []
    for (kind, reason, warns), group in groups.items():
        sentence = f"{counted(len(group), kind)} left out, {'each ' * (len(group) > 1)}because {reason}"
        sentences.append(f"{_WARNING}{sentence}: {listed(dict.fromkeys(map(_name, group)))}" if warns else sentence)
    return sentences


def _faults(lines: list[Line]) -> list[str]:
    """Returns a warning for each kind of fault in the recordings, unless they are left out for that very fault."""
    files_by_fault: dict[str, dict[str, None]] = defaultdict(dict)
    for line in lines:
        for inspection in line.inspections:
            for fault in inspection.faults if line.reason != f"it {''.join(inspection.faults)}" else ():
                files_by_fault[fault][line.file] = None
    return [
        f"{_WARNING}{counted(len(files), 'recording')}{', each of' * (len(files) > 1)} which {fault}: {listed(files)}"
        for fault, files in files_by_fault.items()
    ]


def _name(line: Line) -> str:
    """Returns what a warning calls a line: a file's name, or a row's id or number."""
    if not line.row:
        return line.file
    return min(line.ids)[:40] if line.ids else f"row {line.row}"
