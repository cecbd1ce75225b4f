"""Paired differences between variants, and predictions from other folders and frameworks."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from psych_core.data.cells import id_key, identifier, number, plain, split_name
from psych_core.data.files import existing, read_bytes
from psych_core.data.tables import parse_table
from psych_core.errors import placed, require
from psych_core.evaluation.bootstrap import interval
from psych_core.evaluation.results import COLUMNS, Results

_MOST_ROWS = 5_000_000
_FEW_PEOPLE = 30


class Difference(NamedTuple):
    """The first variant's metric less the second's, over the people that both predict."""

    people: int
    value: float
    low: float
    high: float

    def verdict(self, higher_is_better: bool) -> str:
        """What the interval says of the first variant."""
        if not (self.low > 0 or self.high < 0):
            return "within noise"
        return "better" if (self.low > 0) == higher_is_better else "worse"


def paired_difference(results: Results, first: str, second: str, metric: str) -> Difference:
    """Both variants are scored on each resample of people."""
    shared = results.ids(first, results.split) & results.ids(second, results.split)
    one, other = (results.tally(variant, results.split, shared) for variant in (first, second))

    def difference(weights: np.ndarray) -> np.ndarray:
        return one.means(weights)[metric] - other.means(weights)[metric]

    people = len(one.people)
    return Difference(people, float(difference(np.ones(people))), *map(float, interval(difference, people)))


def headline(results: Results) -> str:
    """The result in words: the best model on dev, beside the best reference."""
    metric, title = next(iter(results.scorer.headline.items()))
    variant = results.best_on_dev
    reference = results.best_reference(variant)
    ours, theirs = (np.mean(results.tally(name, results.split).by_seed()[metric]) for name in (variant, reference))
    difference = paired_difference(results, variant, reference, metric)
    verdict = difference.verdict(results.scorer.higher_is_better)
    sentences = [
        f"On {difference.people:,} {results.split} people, {variant} has a {title} of {ours:.3f}.",
        f"That is {verdict} {'of' if verdict == 'within noise' else 'than'} the best reference, {reference}, at "
        f"{theirs:.3f} (95% interval of the difference: {span(difference.low, difference.high)}).",
    ]
    if len(results.models) > 1:
        rivals = sum(results.comparable(name, variant) for name in results.models)
        which = "variants" if rivals == len(results.models) else "variants with its classes"
        sentences.insert(0, f"Of the {rivals} {which}, {variant} did best on the dev rows.")
    if difference.people < _FEW_PEOPLE:
        sentences.append("With so few people, the intervals are if anything too narrow.")
    return " ".join(sentences)


def span(low: float, high: float) -> str:
    """An interval as text."""
    return "–" if pd.isna(low) else f"{low:.3f} to {high:.3f}"


class Foreign(NamedTuple):
    """Another model's rows under this run's ids, targets and truth, and the ids that only one side has."""

    name: str
    rows: pd.DataFrame
    only_ours: list[str]
    only_theirs: list[str]
    other_truth: int


def read_foreign(source: str | Path, ours: pd.DataFrame, split: str, total: str | None) -> Foreign:
    """A run folder, or a table with `id`, `target` and `prediction`. A missing `total` is summed from the items."""
    path = existing(source, "compare")
    name = path.resolve().name if path.is_dir() else f"{path.resolve().parent.name}/{path.name}"
    path = existing(path / "predictions.csv", "compare") if path.is_dir() else path
    theirs = _read_rows(path, split, total)
    ids, targets = (
        {key(value): value for value in ours[column].unique()} for column, key in (("id", id_key), ("target", plain))
    )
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
    if total:
        rows = pd.concat(_with_totals(own, truth, total) for _, own in rows.groupby("variant", sort=False))
    counts = rows.groupby(list(COLUMNS[:5])).size()
    require(
        (counts == counts.groupby("variant").transform("max")).all(),
        f"{path}: some ids lack a target that others have.",
    )
    order = rows.target.map({target: place for place, target in enumerate(targets.values())})
    rows = rows.iloc[np.argsort(order.to_numpy(), kind="stable")]
    variant = (name + ": " + rows.variant).str.removesuffix(": ")
    return Foreign(name, rows.assign(variant=variant)[list(COLUMNS)], only_ours, only_theirs, other_truth)


def _read_rows(path: Path, split: str, total: str | None) -> pd.DataFrame:
    """An item's prediction may be empty, as it is for an item that a model did not learn."""
    table = parse_table(read_bytes(path), str(path), ("id", *COLUMNS), most_rows=_MOST_ROWS)
    for column in ("id", "target", "prediction"):
        table.column(column)
    rows = []
    for row in table.rows:
        with placed(row.place):
            if plain(row["split"]) == "calibration" or (its_split := split_name(row["split"]) or split) == "train":
                continue
            seed, fold, truth, prediction = (
                number(row[name], name) for name in ("seed", "fold", "truth", "prediction")
            )
            is_item = total and plain(row["target"]) != total
            require(row["id"] and (is_item or np.isfinite(prediction)), "id or prediction is empty.")
            run = identifier(row["variant"]), int(np.nan_to_num(seed)), int(np.nan_to_num(fold)), its_split
            rows.append((*run, identifier(row["id"]), identifier(row["target"]), truth, prediction))
    return pd.DataFrame(rows, columns=list(COLUMNS))


def _with_totals(rows: pd.DataFrame, truth: pd.DataFrame, total: str) -> pd.DataFrame:
    """Where every item is predicted, the total is their sum over the assessed ones, as it is for this run."""
    keys, items = list(COLUMNS[:5]), rows[rows.target != total]
    if items.target.nunique() < truth.target.nunique() - 1 or items.prediction.isna().any():
        require((rows.target == total).any(), "compare: the predictions need every item, or the total.")
        return rows[rows.target == total]
    counted = items.truth.notna() | ~items.truth.notna().groupby([items[key] for key in keys]).transform("any")
    totals = items[counted].groupby(keys, as_index=False).prediction.sum().assign(target=total).merge(truth, how="left")
    return pd.concat([items, totals], ignore_index=True)
