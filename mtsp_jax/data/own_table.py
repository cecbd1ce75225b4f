"""A table with a row for each interview, which is also the shape of the PDCH and CIDH summaries."""

import dataclasses
import json
import math
import re
from collections import Counter
from pathlib import Path

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.entries import Entry, Index, ItemColumns, Scores, checked_score, checked_total, disagrees
from mtsp_jax.data.scale import TOTAL, Scale
from psych_core.data.cells import id_key, number, plain, split_name
from psych_core.data.examples import IdentityColumns
from psych_core.data.files import beside, find, parse_json
from psych_core.data.tables import Row, Table, read_table
from psych_core.errors import Problems, placed, require

SUMMARIES = "*summary_*.json"


def open_table(path: Path, config: InterviewDataConfig, scale: Scale) -> Table:
    """A table of interviews, or of turns."""
    expected = [config.text_column, config.id_column, "transcript", "file", "speaker", "value", TOTAL, *scale.names]
    return read_table(path, expected, config.encoding)


def read_own_table(table: Table, config: InterviewDataConfig, scale: Scale, labels: bool = True) -> Index:
    """Reads a user's table. Without `labels`, its scores are not looked at."""
    identity_of = IdentityColumns(table, config, "sample_id", "participant_id")
    own_name = labels and config.text_column != InterviewDataConfig.text_column
    text = table.column(config.text_column) if own_name else table.find(config.text_column, "text", "transcript")
    file = table.find("file")
    require(text or file, f"{table.name}: no column named text or file. Name the transcript's in data.text_column.")
    scores_of = _ScoreColumns(table, scale, config.unassessed) if labels else lambda row: Scores.unknown(scale)

    entries, problems = [], Problems()
    for place, row in enumerate(table.rows, 1):
        with problems.at(row.place):
            require(row[text] or row[file], "the transcript is empty.")
            files = () if row[text] else (beside(Path(table.name), row[file]),)
            identity = identity_of(row if labels else Row(row.place, row.cells | {"split": ""}), place)
            entries.append(Entry(identity, scores_of(row), _as_lines(row[text]), files))
    problems.check()
    return Index("own table", entries)


def read_summaries(folder: Path, config: InterviewDataConfig, scale: Scale, labels: bool = True) -> Index:
    """Reads `*_summary_{train,val,test}.json`, or the `*_original_` files beside them.

    A file `*_all.json` repeats the splits, and is read only without them. In PDCH, interviews 007A and 007B count as
    one person's.
    """
    entries = []
    versions = {version: find(folder, f"*{version}_*.json") for version in ("summary", "original")}
    files = versions.pop(config.text_version)
    require(files, f"data.text_version: {folder} has no file like NAME_{config.text_version}_train.json.")
    counts = Counter(
        {f"files left out, which data.text_version={other} reads": len(left) for other, left in versions.items()}
    )
    if by_split := [file for file in files if not file.stem.lower().endswith("_all")]:
        counts["files of all splits together left out"] = len(files) - len(by_split)
        files = by_split
    is_pdch = all(file.name.lower().startswith("pdch") for file in files)
    is_cidh = all(file.name.lower().startswith("eval_summary") for file in files)
    for file in files:
        with placed(str(file)):
            split = split_name(file.stem.rsplit("_", 1)[1]) if by_split else ""
        for entry in read_own_table(open_table(file, config, scale), config, scale, labels).entries:
            person = re.sub("[ab]$", "", id_key(entry.identity.id)) if is_pdch else entry.identity.person
            identity = dataclasses.replace(entry.identity, person=person, split=split)
            entries.append(dataclasses.replace(entry, identity=identity))
    corpus = "PDCH " if is_pdch else "CIDH " if is_cidh else ""
    return Index(corpus + ("summaries" if config.text_version == "summary" else "originals"), entries, counts)


def _as_lines(cell: str) -> str:
    """A JSON transcript may be a list of turns, each a text or an object with `speaker` and `text`."""
    try:
        turns = json.loads(cell) if cell.startswith(('["', "[{")) else [cell]
        return "\n".join(
            turn if isinstance(turn, str) else ": ".join(filter(None, [turn.get("speaker"), turn["text"]]))
            for turn in turns
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        return cell


class _ScoreColumns:
    """Scores come from a column for each item, from one list of them, or from a total alone."""

    def __init__(self, table: Table, scale: Scale, unassessed: tuple[str, ...]) -> None:
        self._scale, self._unassessed = scale, unassessed
        self._items = ItemColumns(table, scale)
        self._listed = None if self._items else table.find("scores", "subscales")
        total = table.find(TOTAL, "total_score", f"{scale.name} total", f"{scale.name} score", "总分")
        self._total = None if self._items and self._items.among_more else total  # That is a longer scale's total.
        require(
            self._items or self._listed or self._total,
            f"{table.name}: no column for the items of {scale.name} ({', '.join(scale.names)}) or for their total. "
            "Check the config's scale.",
        )

    def __call__(self, row: Row) -> Scores:
        items = self._from_list(row[self._listed]) if row[self._listed] else self._items(row, self._unassessed)
        if not all(map(math.isnan, items)):
            total = number(row[self._total], self._total or "")
            require(not disagrees(items, total), f"{self._total} is {total:g}, but the items sum to {sum(items):g}.")
            return Scores.of(items)
        return Scores.of(items, checked_total(row[self._total], self._scale, self._total or ""))

    def _from_list(self, cell: str) -> list[float]:
        values, items = parse_json(cell, self._listed or ""), self._scale.items
        if isinstance(values, dict):
            by_name = {plain(name): value for name, value in values.items()}
            values = [by_name[plain(item.name)] for item in items if plain(item.name) in by_name]
        require(
            isinstance(values, list) and len(values) == len(items),
            f"{self._listed} must hold the {len(items)} scores of {self._scale.name}. Check the config's scale.",
        )
        return [checked_score(str(v), item, item.name, self._unassessed) for v, item in zip(values, items, strict=True)]
