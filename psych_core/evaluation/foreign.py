"""Reads the predictions of another run folder or framework, and pairs them with this run's."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from psych_core.data.scales.scale import TOTAL
from psych_core.errors import placed, require
from psych_core.estimators.predictions import COLUMNS
from psych_core.estimators.thresholds import THRESHOLDS, by_run
from psych_core.evaluation.blind import BLIND
from psych_core.evaluation.results import Results
from psych_core.evaluation.scale_outcome import ScaleOutcome
from psych_core.files.cells import id_key, identifier, number, plain, split_name
from psych_core.files.reading import existing, read_bytes
from psych_core.files.tables import parse_table
from psych_core.files.writing import read_csv

_MOST_ROWS = 5_000_000
_SAME_SCORE = 1e-3
_MOST_COMPARED = 5


class Comparison(NamedTuple):
    """Another model beside this run, on the examples that both have.

    Attributes:
        name: What the report calls the other model. Its path may hold a patient's name, and so is not shown.
        results: Both sides' predictions.
        pairs: The variants to compare, with this run's first.
        foreign: What was read of the other model.
    """

    name: str
    results: Results
    pairs: list[tuple[str, str]]
    foreign: "Foreign"


def compare(ours: Results, table: pd.DataFrame, source: str | Path, name: str) -> Comparison:
    """Scores another model's predictions against this run's labels. `table` is this run's `predictions.csv`."""
    total = TOTAL if isinstance(ours.outcome, ScaleOutcome) else None
    foreign = read_foreign(source, name, table, ours.split, total)
    variants = list(dict.fromkeys([ours.reported, *ours.models]))[:_MOST_COMPARED]
    rows = [
        predictions.long().assign(variant=variant, seed=seed, fold=fold, split=split)
        for variant in variants
        for (seed, fold), splits in ours.runs_of(variant).items()
        for split, predictions in splits.items()
    ]
    thresholds = {run: values for variant in variants for run, values in ours.thresholds_as(variant, variant).items()}
    stored = Path(source).expanduser() / THRESHOLDS
    if stored.is_file():
        table = read_csv(read_bytes(stored), {"seed": int, "fold": int, "threshold": float})
        thresholds |= {f"{name}: {run}": values for run, values in by_run(table).items()}
    results = Results(
        pd.concat([*rows, foreign.rows]), ours.examples.reset_index(), ours.outcome, thresholds=thresholds
    )
    theirs = [variant for variant in foreign.rows.variant.unique() if results.ids(variant, ours.split)]
    pairs = [pair for pair in itertools.product(variants, theirs) if total or results.comparable(*pair)]
    require(pairs, f"compare: {source} has other classes than this run.")
    return Comparison(name, results, pairs, foreign)


class Foreign(NamedTuple):
    """Another model's predictions, matched to this run's examples.

    Attributes:
        rows: Its rows of `predictions.csv`, with this run's ids, targets and labels.
        only_ours: The held-out ids that only this run has.
        only_theirs: The held-out ids that only the other model has.
        other_truth: The number of ids whose labels differ between the two.
        has_truth: Whether the other model's table has labels at all.
    """

    rows: pd.DataFrame
    only_ours: list[str]
    only_theirs: list[str]
    other_truth: int
    has_truth: bool


def read_foreign(source: str | Path, name: str, ours: pd.DataFrame, split: str, total: str | None) -> Foreign:
    """Reads another model's predictions, and matches them to this run's ids, targets and labels.

    In a table, the total is summed from the items if it has them all. A run folder's totals stay as they are.

    Args:
        source: A run folder, or a table with the columns `id`, `target` and `prediction`.
        name: The prefix for the names of the other model's variants.
        ours: This run's `predictions.csv`.
        split: The split on which the models are compared.
        total: The name of the scale's total, or None if classes are predicted.
    """
    path = existing(source, "compare")
    is_run_folder = path.is_dir()
    path = existing(path / "predictions.csv", "compare") if path.is_dir() else path
    theirs = _read_rows(path, split, total)
    theirs = theirs[~theirs.variant.isin(BLIND)] if (path.parent / "checks.json").exists() else theirs
    ids = {id_key(value): value for value in ours["id"].unique()}
    targets = {plain(value): value for value in ours["target"].unique()}
    unknown = sorted({target for target in theirs.target.unique() if plain(target) not in targets})
    require(not unknown, f"{path}: the targets {', '.join(unknown[:5])} are not among {', '.join(targets.values())}.")
    held_out = ours[ours.split == split].id.unique()
    their_ids = {id_key(value): value for value in theirs[theirs.split == split].id.unique()}
    only_theirs = [their_ids[key] for key in sorted(their_ids.keys() - set(map(id_key, held_out)))]
    only_ours = [value for value in held_out if id_key(value) not in their_ids]
    require(len(only_ours) < len(held_out), f"{path}: none of its ids is in this run's {split} split.")

    theirs = theirs.assign(id=theirs.id.map(id_key).map(ids), target=theirs.target.map(plain).map(targets))
    theirs = theirs[theirs.id.isin(held_out) | (theirs.id.notna() & (theirs.split != split))]
    require(not theirs.duplicated(list(COLUMNS[:6])).any(), f"{path}: an id has two predictions for one target.")
    truth = ours.drop_duplicates(["id", "target"])[["id", "target", "truth"]]
    rows = theirs.rename(columns={"truth": "theirs"}).merge(truth, how="left")
    other_truth = rows[(rows.theirs - rows.truth).abs() > 1e-4].id.nunique()
    has_truth = bool(rows.theirs.notna().any())
    if total and not is_run_folder:
        rows = pd.concat(
            _with_totals(variant_rows, truth, total) for _, variant_rows in rows.groupby("variant", sort=False)
        )
    counts = rows.groupby(list(COLUMNS[:5])).size()
    require(
        (counts == counts.groupby("variant").transform("max")).all(),
        f"{path}: some ids lack a target that others have.",
    )
    order = rows.target.map({target: place for place, target in enumerate(targets.values())})
    rows = rows.iloc[np.argsort(order.to_numpy(), kind="stable")]
    variant = (name + ": " + rows.variant).str.removesuffix(": ")
    return Foreign(rows.assign(variant=variant)[list(COLUMNS)], only_ours, only_theirs, other_truth, has_truth)


def _read_rows(path: Path, split: str, total: str | None) -> pd.DataFrame:
    """Reads a file of predictions, without its training and calibration rows. A row without a split gets `split`.

    An item's prediction may be empty, as it is for an item that a model did not learn.
    """
    table = parse_table(read_bytes(path), str(path), ("id", *COLUMNS), most_rows=_MOST_ROWS)
    for column in ("id", "target", "prediction"):
        table.column(column)
    rows = []
    for row in table.rows:
        with placed(row.place):
            if plain(row["split"]) == "calibration":
                continue
            row_split = split_name(row["split"]) or split
            if row_split == "train":
                continue
            seed, fold, truth, prediction = (
                number(row[name], name) for name in ("seed", "fold", "truth", "prediction")
            )
            is_item = total and plain(row["target"]) != total
            require(row["id"] and (is_item or np.isfinite(prediction)), "id or prediction is empty.")
            run = identifier(row["variant"]), int(np.nan_to_num(seed)), int(np.nan_to_num(fold)), row_split
            rows.append((*run, identifier(row["id"]), identifier(row["target"]), truth, prediction))
    return pd.DataFrame(rows, columns=list(COLUMNS))


def _with_totals(rows: pd.DataFrame, truth: pd.DataFrame, total: str) -> pd.DataFrame:
    """Returns one variant's rows with totals summed from its items, over the items that the true total covers.

    If some item is not predicted, only the variant's own totals are returned.
    """
    keys, items = list(COLUMNS[:5]), rows[rows.target != total]
    if items.target.nunique() < truth.target.nunique() - 1 or items.prediction.isna().any():
        require((rows.target == total).any(), "compare: the predictions need every item, or the total.")
        return rows[rows.target == total]
    by_id = truth.pivot(index="id", columns="target", values="truth")
    is_their_sum = (by_id.drop(columns=total).sum(axis=1, min_count=1) - by_id[total]).abs() <= _SAME_SCORE
    counted = items.truth.notna() | ~items.id.map(is_their_sum)
    totals = items[counted].groupby(keys, as_index=False).prediction.sum().assign(target=total).merge(truth, how="left")
    return pd.concat([items, totals], ignore_index=True)
