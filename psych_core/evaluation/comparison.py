"""Paired differences between variants, and predictions from other folders and frameworks."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from psych_core.data.cells import id_key, identifier, number, plain, split_name
from psych_core.data.files import existing, read_bytes
from psych_core.data.tables import parse_table
from psych_core.errors import placed, require
from psych_core.evaluation.bootstrap import CROSS_VALIDATED_DIFFERENCE_VARIANCE, percentile_interval
from psych_core.evaluation.estimates import Estimate, Sample
from psych_core.evaluation.predictions import COLUMNS
from psych_core.evaluation.results import CHOSEN, Results, as_statistic

_MOST_ROWS = 5_000_000
_FEW_PEOPLE = 30
_SAME_SCORE = 1e-3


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


def on_shared_examples(results: Results, first: str, second: str) -> tuple[Sample, Sample]:
    """Returns two variants' predictions for the examples that both have, with each example weighted alike in both.

    If their seeds tested different people, a mean over seeds would weight those people differently in each. The seeds
    are then merged.
    """
    samples = results.sample(first), results.sample(second)
    shared = samples[0].ids & samples[1].ids
    one, other = (sample.among(shared) for sample in samples)
    tested = [[set(pooled.ids) for pooled in sample.seeds] for sample in (one, other)]
    if tested[0] == tested[1] or all(ids == shared for ids in tested[0] + tested[1]):
        return one, other
    return one.merged(), other.merged()


def paired_difference(results: Results, first: str, second: str) -> Difference:
    """Returns the difference in the main metric. Both variants are scored on each resample of people."""
    samples = on_shared_examples(results, first, second)
    scorer, people = results.scorer, len(samples[0].people)
    metric = next(iter(scorer.headline))
    statistic = as_statistic(scorer, [metric])
    one, other = (sample.estimates(statistic, scorer.means_of_shares)[metric] for sample in samples)
    resampled = [sample.resampled(statistic)[metric] for sample in samples]
    value = one.value - other.value
    if metric in scorer.means_of_shares:
        low, high = _difference_of_shares(one, other, pd.Series(resampled[0]), pd.Series(resampled[1]))
    else:
        low, high = percentile_interval(resampled[0] - resampled[1], people)
        if any(sample.is_cross_validated for sample in samples):
            widening = CROSS_VALIDATED_DIFFERENCE_VARIANCE**0.5
            low, high = (value + widening * (end - value) for end in (low, high))
    return Difference(people, value, low, high)


def _difference_of_shares(one: Estimate, other: Estimate, first: pd.Series, second: pd.Series) -> tuple[float, float]:
    """Combines two exact intervals through the correlation of their resamples (Newcombe, 1998).

    Percentiles alone are too narrow when a model makes few errors.
    """
    correlation = first.corr(second) if min(first.std(), second.std()) > 1e-9 else 0.0

    def reach(a: float, b: float) -> float:
        return float(np.sqrt(np.maximum(a**2 + b**2 - 2 * correlation * a * b, 0)))

    difference = one.value - other.value
    below, above = (
        reach(one.value - one.low, other.high - other.value),
        reach(one.high - one.value, other.value - other.low),
    )
    return difference - below, difference + above


def headline(results: Results) -> str:
    """Returns the result in words: what to expect of the described model, beside the best reference."""
    title = next(iter(results.scorer.headline.values()))
    variant = results.reported
    reference = results.best_reference(variant)
    difference = paired_difference(results, variant, reference)
    verdict = difference.verdict(results.scorer.higher_is_better)
    sentences = []
    if len(results.candidates) > 1:
        which = "variants" if results.candidates == results.models else "variants with its classes"
        sentences.append(f"Of the {len(results.candidates)} {which}, {results.described} did best on the dev rows.")
    if variant == CHOSEN:
        sentences.append(
            "Those rows are other folds' test rows, so its own test result flatters it. What to expect of it is the "
            "result of choosing a variant within each fold, on that fold's dev rows."
        )
    ours, theirs = results.main_metric(variant), results.main_metric(reference)
    sentences += [
        f"On {difference.people:,} {results.split} people, {variant} has a {title} of {ours:.3f}.",
        f"That is {verdict} {'of' if verdict == 'within noise' else 'than'} the best reference, {reference}, at "
        f"{theirs:.3f} (95% interval of the difference: {span(difference.low, difference.high)}).",
    ]
    if difference.people < _FEW_PEOPLE:
        sentences.append("With so few people, the intervals are if anything too narrow.")
    return " ".join(sentences)


def span(low: float, high: float) -> str:
    """An interval as text."""
    return "–" if pd.isna(low) else f"{low:.3f} to {high:.3f}"


class Foreign(NamedTuple):
    """Another model's rows under this run's ids, targets and truth, and the ids that only one side has."""

    rows: pd.DataFrame
    only_ours: list[str]
    only_theirs: list[str]
    other_truth: int


def read_foreign(source: str | Path, name: str, ours: pd.DataFrame, split: str, total: str | None) -> Foreign:
    """A run folder, or a table with `id`, `target` and `prediction`. Its variants' names start with `name`.

    In a table, the total is summed from the items if it has them all. A run folder's totals stay as they are.
    """
    path = existing(source, "compare")
    is_run_folder = path.is_dir()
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
    if total and not is_run_folder:
        rows = pd.concat(_with_totals(own, truth, total) for _, own in rows.groupby("variant", sort=False))
    counts = rows.groupby(list(COLUMNS[:5])).size()
    require(
        (counts == counts.groupby("variant").transform("max")).all(),
        f"{path}: some ids lack a target that others have.",
    )
    order = rows.target.map({target: place for place, target in enumerate(targets.values())})
    rows = rows.iloc[np.argsort(order.to_numpy(), kind="stable")]
    variant = (name + ": " + rows.variant).str.removesuffix(": ")
    return Foreign(rows.assign(variant=variant)[list(COLUMNS)], only_ours, only_theirs, other_truth)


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
    """Where every item is predicted, the total is their sum over those that the true total covers."""
    keys, items = list(COLUMNS[:5]), rows[rows.target != total]
    if items.target.nunique() < truth.target.nunique() - 1 or items.prediction.isna().any():
        require((rows.target == total).any(), "compare: the predictions need every item, or the total.")
        return rows[rows.target == total]
    by_id = truth.pivot(index="id", columns="target", values="truth")
    is_their_sum = (by_id.drop(columns=total).sum(axis=1, min_count=1) - by_id[total]).abs() <= _SAME_SCORE
    counted = items.truth.notna() | ~items.id.map(is_their_sum)
    totals = items[counted].groupby(keys, as_index=False).prediction.sum().assign(target=total).merge(truth, how="left")
    return pd.concat([items, totals], ignore_index=True)
