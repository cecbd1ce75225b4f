"""The tables of a scale's errors and intervals."""

from typing import Any

import numpy as np
import pandas as pd

from psych_core.evaluation.results import Results
from psych_core.report.page import Table
from psych_core.report.sections import Summaries
from psych_core.scales.scale import Scale
from psych_core.scales.uncertainty import half_widths, intervals


def item_errors(found: Summaries, scale: Scale) -> pd.DataFrame:
    """The MAE of each item, in a column for each variant. Those without any score are left out."""
    errors = pd.DataFrame(
        {name: {item: own[f"mae/{item}"]["mean"] for item in scale.names} for name, own in found.items()}
    )
    return errors.dropna(how="all").dropna(axis=1, how="all")


def by_item(errors: pd.DataFrame, found: Summaries, in_paper: str = "") -> Table:
    """`errors` has a row for each item and a column for each variant."""
    together = pd.DataFrame({variant: found[variant]["item_mae"]["mean"] for variant in errors}, ["all items"])
    return Table("table3", "MAE for each item.", pd.concat([errors, together]).reset_index(names="item"), in_paper)


def corpus(
    examples: pd.DataFrame, truth: pd.DataFrame, scale: Scale, units: tuple[str, str], in_paper: str = ""
) -> Table:
    """`units` are what an example is called, and what its length counts."""
    facts = {
        "scale": f"{scale.name}, {len(scale.items)} items",
        "range of the total": f"{scale.low.sum():g} to {(scale.low + scale.span).sum():g}",
        units[0]: f"{len(examples):,}",
        "people": f"{examples.person.nunique():,}",
        f"{units[1]}, median (range)": "{:g} ({:g} to {:g})".format(*examples.length.quantile([0.5, 0, 1])),
        "total, mean ± SD": f"{truth.total.mean():.1f} ± {truth.total.std():.1f}",
    }
    return Table("table4", "The corpus.", pd.DataFrame(facts.items(), columns=["what", "value"]), in_paper)


def coverage(results: Results, scale: Scale, level: float) -> Table:
    """Each run's intervals come from its own calibration people."""
    rows = []
    for variant, runs in results.by_variant.items():
        covered, widths = [], []
        for splits in runs.values():
            predictions = splits[results.split]
            half = half_widths([splits["calibration"]], level)
            error = np.abs(predictions.prediction - predictions.truth)
            covered.append(np.where(np.isnan(error), np.nan, error <= half + 1e-6))
            low, high = intervals(predictions.prediction, half, scale)
            widths.append(high - low)
        row: list[Any] = [variant]
        for targets in (slice(-1), slice(-1, None)):  # The items, then the total.
            row += [pd.Series(np.concatenate(values)[:, targets].ravel()).mean() for values in (covered, widths)]
        rows.append(row)
    frame = pd.DataFrame(rows, columns=["variant", "item coverage", "item width", "total coverage", "total width"])
    return Table(
        "uncertainty",
        f"Coverage and mean width of {level:.0%} conformal intervals on the {results.split} split.",
        frame,
    )
