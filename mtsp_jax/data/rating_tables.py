"""Reads a language model's item scores from a table, and joins them to a corpus's interviews by their ids."""

from pathlib import Path
from typing import Any

import numpy as np

from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Corpus, Ratings
from psych_core.data.examples import Examples, id_columns
from psych_core.data.scales.item_columns import find_items
from psych_core.data.scales.scale import Scale
from psych_core.data.scales.score_columns import checked_score
from psych_core.errors import InputError, Problems, listed, require
from psych_core.files.cells import id_key, plain
from psych_core.files.tables import Table, read_table
from psych_core.llm.client import WRITTEN_BY
from psych_core.runtime.progress import say


def read_ratings(path: Path, corpus: Corpus, config: Config) -> Ratings:
    """Reads a corpus's ratings from a table with a row for each interview, or for each interview and item.

    An interview counts as unrated if the share of its items that are rated is below `rater.least_rated`.
    """
    scale, ids = corpus.scale, ("id", config.data.id_column, "record_id")
    table = read_table(path, (*ids, "target", "prediction", *scale.names), config.data.encoding)
    id_column, corpus_ids = _shared_ids(table, corpus.examples, config.data.id_column)
    by_id: dict[str, dict[int, float]] = {}
    problems = Problems()
    cells = (
        _long_cells(table, scale) if table.find("target") and table.find("prediction") else _wide_cells(table, scale)
    )
    for row, item, column in cells:
        with problems.at(row.place):
            rated = by_id.setdefault(id_key(row[id_column]), {})
            require(row[id_column] and item not in rated, "its id is empty, or has been rated above.")
            rated[item] = checked_score(row[column], scale.items[item], column, config.data.unassessed)
    problems.check()
    unknown = sorted(by_id.keys() - set(map(id_key, corpus_ids)))
    if unknown:
        table.notes.append(f"Warning: {path}: ratings of ids that the corpus lacks are left out: {listed(unknown)}")
    for note in table.notes:
        say(note)
    rated_by_interview = (by_id.get(id_key(name), {}) for name in corpus_ids)
    scores = np.array(
        [[item_scores.get(item, np.nan) for item in range(len(scale.items))] for item_scores in rated_by_interview]
    )
    has_enough = np.isfinite(scores).mean(1, keepdims=True) >= config.rater.least_rated
    writers = {row["source"].removeprefix(WRITTEN_BY) for row in table.rows if row["source"].startswith(WRITTEN_BY)}
    require(len(writers) < 2, f"{path}: the ratings are from several language models, as its column source says.")
    return Ratings(np.where(has_enough, scores, np.nan), model=min(writers, default=config.rater.model))


def _shared_ids(table: Table, examples: Examples, id_name: str) -> tuple[str, list[str]]:
    """Returns the column of ids by which a table of ratings is joined to a corpus, and each interview's id in it.

    A row's number is no id, since sorting either table would give the interviews each other's ratings.
    """
    named = table.find(id_name, "id")
    if named and not examples.is_numbered:
        return named, examples.ids
    for column in id_columns(table):
        ids = [identity.other_ids.get(plain(column), "") for identity in examples.identities]
        if all(ids) and len(set(map(id_key, ids))) == len(ids):
            return column, ids
    if examples.is_numbered:
        raise InputError(
            f"{table.name}: the ratings and the corpus share no column that tells the interviews apart, and tables "
            "are never joined by row number. Give both a column id."
        )
    return table.column("id", "record_id"), examples.ids


def _wide_cells(table: Table, scale: Scale) -> list[tuple[Any, int, str]]:
    """Returns the row, item index and column of each rating in a table with a column for each item."""
    columns = find_items(table, scale, (), table.notes).columns
    require(all(columns), f"{table.name}: no column for the items of {scale.name} ({', '.join(scale.names)}).")
    return [(row, item, str(column)) for row in table.rows for item, column in enumerate(columns)]


def _long_cells(table: Table, scale: Scale) -> list[tuple[Any, int, str]]:
    """Returns the row, item index and column of each rating in a table with a row for each interview and item."""
    items = {plain(name): index for index, item in enumerate(scale.items) for name in (item.name, *item.aliases)}
    return [(row, items[plain(row["target"])], "prediction") for row in table.rows if plain(row["target"]) in items]
