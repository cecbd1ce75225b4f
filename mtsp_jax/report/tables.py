"""The tables of MTSP's report."""

from typing import Any

import numpy as np
import pandas as pd

from mtsp_jax.data.scale import Scale
from mtsp_jax.report.uncertainty import half_widths, intervals
from psych_core.evaluation.results import Results
from psych_core.report.page import Table
from psych_core.report.sections import Summaries
from psych_core.runs.summary import mean_and_sd

# Test MAE and RMSE of the total in the paper's Table 2.
_TABLE_2 = {
    "E-DAIC": [(4.02, 4.76), (3.93, 4.91), (3.76, 4.82), (3.58, 4.55), (3.48, 4.57)],
    "PDCH": [(4.58, 5.47), (3.81, 4.79), (3.74, 4.73), (3.66, 4.68), (3.54, 4.56)],
    "CIDH": [(3.72, 4.65), (3.71, 4.72), (3.66, 4.64), (3.65, 4.57), (3.63, 4.55)],
}
_EDAIC_RIVALS = {
    "Qwen3-14B, zero-shot": (5.39, 5.47),
    "Ray et al. (2019)": (4.02, 4.73),
    "Sadeghi et al. (2024)": (4.22, 5.07),
    "Schmidt et al. (2025)": (3.85, 4.52),
}


def dev_and_test(dev: Summaries, test: Summaries) -> Table:
    """Table 1."""
    rows = [
        {"variant": variant}
        | {
            f"{split} {title}": mean_and_sd(found[variant][f"total_{title.lower()}"]) if variant in found else "–"
            for split, found in (("dev", dev), ("test", test))
            for title in ("MAE", "RMSE")
        }
        for variant in dev
    ]
    caption = "Errors of the total. The dev rows chose epochs and penalties, so their figures are optimistic."
    return Table("table1", caption, pd.DataFrame(rows), "Table 1")


def by_item(errors: pd.DataFrame, found: Summaries) -> Table:
    """Table 3. `errors` has a row for each item and a column for each variant."""
    together = pd.DataFrame({variant: found[variant]["item_mae"]["mean"] for variant in errors}, ["all items"])
    return Table("table3", "MAE for each item.", pd.concat([errors, together]).reset_index(names="item"), "Table 3")


def corpus(examples: pd.DataFrame, truth: pd.DataFrame, scale: Scale) -> Table:
    """Table 4."""
    facts = {
        "scale": f"{scale.name}, {len(scale.items)} items",
        "range of the total": f"{scale.low.sum():g} to {(scale.low + scale.span).sum():g}",
        "interviews": f"{len(examples):,}",
        "people": f"{examples.person.nunique():,}",
        "turns, median (range)": "{:g} ({:g} to {:g})".format(*examples.length.quantile([0.5, 0, 1])),
        "total, mean ± SD": f"{truth.total.mean():.1f} ± {truth.total.std():.1f}",
    }
    return Table("table4", "The corpus.", pd.DataFrame(facts.items(), columns=["what", "value"]), "Table 4")


def published(source: str, scale: Scale) -> list[Table]:
    """The paper's figures, if it has any for this corpus and scale."""
    name = source.removesuffix(" summaries")
    if name not in _TABLE_2 or scale.name not in ("PHQ-8", "HAMD-13"):
        return []
    variants = (f"MTSP, {variant}" for variant in ("total", "subscore", "spl", "prior", "full"))
    rows = (_EDAIC_RIVALS if name == "E-DAIC" else {}) | dict(zip(variants, _TABLE_2[name], strict=True))
    frame = pd.DataFrame(
        [(model, f"{mae:.2f}", f"{rmse:.2f}") for model, (mae, rmse) in rows.items()], columns=["model", "MAE", "RMSE"]
    )
    caption = f"Cited from the MTSP paper, not measured here: errors of the total on its test split of {name}."
    return [Table("published", caption, frame)]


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
