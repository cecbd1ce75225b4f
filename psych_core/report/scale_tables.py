"""The tables of a scale's errors and intervals."""

import pandas as pd

from psych_core.data.scales.scale import Scale
from psych_core.evaluation.totals import whole_true_totals
from psych_core.report.findings import Summaries
from psych_core.report.page import Table


def item_errors(summaries: Summaries, scale: Scale) -> pd.DataFrame:
    """Returns the MAE with a row for each item and a column for each variant, leaving out those without any score."""
    errors = pd.DataFrame(
        {name: {item: metrics[f"mae/{item}"]["mean"] for item in scale.names} for name, metrics in summaries.items()}
    )
    return errors.dropna(how="all").dropna(axis=1, how="all")


def by_item(errors: pd.DataFrame, summaries: Summaries, in_paper: str = "") -> Table:
    """Returns the table of each item's MAE, with a last row for all items. `errors` comes from `item_errors`."""
    together = pd.DataFrame({variant: summaries[variant]["item_mae"]["mean"] for variant in errors}, ["all items"])
    return Table("table3", "MAE for each item.", pd.concat([errors, together]).reset_index(names="item"), in_paper)


def corpus(
    examples: pd.DataFrame, truth: pd.DataFrame, scale: Scale, units: tuple[str, str], in_paper: str = ""
) -> Table:
    """Returns the table that describes a corpus: its scale, its size, and its lengths and totals.

    `units` are the word for the examples and the word for what their length counts, such as interviews and turns.
    """
    totals = pd.Series(whole_true_totals(truth.to_numpy(), scale))
    facts = {
        "scale": f"{scale.name}, {len(scale.items)} items",
        "range of the total": f"{scale.low.sum():g} to {(scale.low + scale.span).sum():g}",
        units[0]: f"{len(examples):,}",
        "people": f"{examples.person.nunique():,}",
        f"{units[1]}, median (quartiles)": "{:g} ({:g} to {:g})".format(*examples.length.quantile([0.5, 0.25, 0.75])),
        "total, mean ± SD": f"{totals.mean():.1f} ± {totals.std():.1f}",
    }
    return Table("table4", "The corpus.", pd.DataFrame(facts.items(), columns=["characteristic", "value"]), in_paper)
