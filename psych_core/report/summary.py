"""The main metrics as a table, for a terminal and for a notebook."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

_TERMINAL_WIDTH = 100


def mean_and_sd(metric: dict[str, Any]) -> str:
    """`3.48 ± 0.12`, or the mean alone after one seed."""
    if pd.isna(metric["mean"]):
        return "–"
    return f"{metric['mean']:.3f}" + ("" if pd.isna(metric["sd"]) else f" ± {metric['sd']:.3f}")


@dataclass(frozen=True)
class Summary:
    """A table for each split that `headings` has, and then remarks. `titles` names the metrics that are shown."""

    metrics: Mapping[str, Any]
    titles: Mapping[str, str]
    headings: Mapping[str, str]
    remarks: Sequence[str]
    synthetic: bool

    def text(self) -> str:
        """For a terminal."""
        tables = [f"{heading}\n{table.to_string()}" for heading, table in self._tables()]
        return "\n".join([*tables, *(textwrap.fill(remark, _TERMINAL_WIDTH) for remark in self.remarks)])

    def html(self) -> str:
        """For Jupyter."""
        tables = [f"<p>{html.escape(heading)}</p>{table.to_html()}" for heading, table in self._tables()]
        return "".join([*tables, *(f"<p>{html.escape(remark)}</p>" for remark in self.remarks)])

    def _tables(self) -> list[tuple[str, pd.DataFrame]]:
        label, tables = "SYNTHETIC DEMO DATA. " if self.synthetic else "", []
        for split, heading in self.headings.items():
            rows = {
                variant: {title: mean_and_sd(splits[split][name]) for name, title in self.titles.items()}
                for variant, splits in self.metrics.items()
            }
            tables.append((label + heading, pd.DataFrame(rows).T))
        return tables
