"""The main metrics as a table, for a terminal and for a notebook."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

_TERMINAL_WIDTH = 100


def mean_and_sd(metric: dict[str, Any]) -> str:
    """Formats a metric as `3.48 ± 0.12`, or as its mean alone if there was only one seed."""
    if pd.isna(metric["mean"]):
        return "–"
    return f"{metric['mean']:.3f}" + ("" if pd.isna(metric["sd"]) else f" ± {metric['sd']:.3f}")


@dataclass(frozen=True)
class Summary:
    """A table of the main metrics for each split, followed by remarks.

    Attributes:
        metrics: The metrics by variant, split and name.
        titles: The column head of each metric to show.
        headings: The heading of each split to show.
        remarks: The result in words.
        synthetic: Whether to mark each table as coming from the demo data.
    """

    metrics: Mapping[str, Any]
    titles: Mapping[str, str]
    headings: Mapping[str, str]
    remarks: Sequence[str]
    synthetic: bool

    def text(self) -> str:
        """Returns the summary as plain text, for a terminal."""
        tables = [f"{heading}\n{table.to_string()}" for heading, table in self._tables()]
        return "\n".join([*tables, *(textwrap.fill(remark, _TERMINAL_WIDTH) for remark in self.remarks)])

    def html(self) -> str:
        """Returns the summary as HTML, for Jupyter."""
        tables = [f"<p>{html.escape(heading)}</p>{table.to_html()}" for heading, table in self._tables()]
        return "".join([*tables, *(f"<p>{html.escape(remark)}</p>" for remark in self.remarks)])

    def _tables(self) -> list[tuple[str, pd.DataFrame]]:
        """Returns each split's heading and table."""
        label, tables = "SYNTHETIC DEMO DATA. " if self.synthetic else "", []
        for split, heading in self.headings.items():
            rows = {
                variant: {title: mean_and_sd(splits[split][name]) for name, title in self.titles.items()}
                for variant, splits in self.metrics.items()
            }
            tables.append((label + heading, pd.DataFrame(rows).T))
        return tables
