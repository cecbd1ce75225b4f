"""A report's parts, and how they become one HTML file with a CSV, LaTeX or SVG copy of each."""

import base64
import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.figure
import pandas as pd
from etils import epath

from psych_core.runs.outputs import write_csv, write_whole

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "±": r"$\pm$", "–": "--",
}  # fmt: skip


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files. Numbers are shown to three decimals."""

    name: str
    caption: str
    frame: pd.DataFrame


@dataclass(frozen=True)
class Figure:
    """`name` is the stem of its files."""

    name: str
    caption: str
    figure: matplotlib.figure.Figure


Element = str | Table | Figure


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, tables and figures. One with none is left out."""

    title: str
    elements: Sequence[Element] = field(default_factory=list)


def render(template: str, **values: Any) -> str:
    """Fills one of this package's templates. Every value is escaped."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.get_template(template).render(**values)


def write_report(folder: epath.Path, title: str, synthetic: bool, sections: Sequence[Section]) -> epath.Path:
    """Writes `report.html`, `tables/` and `figures/`. On the demo, every caption says so."""
    label = "Synthetic demo data. " * synthetic
    shown = [
        {"title": section.title, "elements": [_saved(folder, element, label) for element in section.elements]}
        for section in sections
        if section.elements
    ]
    write_whole(
        folder / "report.html", render("report.html", title=title, synthetic=synthetic, sections=shown).encode()
    )
    return folder / "report.html"


def _saved(folder: epath.Path, element: Element, label: str) -> dict[str, Any]:
    if isinstance(element, str):
        return {"kind": "text", "text": element}
    caption = label + element.caption
    if isinstance(element, Table):
        cells = element.frame.map(_cell)
        write_csv(folder / f"tables/{element.name}.csv", element.frame.assign(**{"synthetic": True} if label else {}))
        write_whole(folder / f"tables/{element.name}.tex", _latex(cells, caption).encode())
        return {"kind": "table", "caption": caption, "columns": list(cells.columns), "rows": cells.to_numpy().tolist()}
    if label:
        element.figure.supxlabel(label, fontsize="x-small", color="grey", x=1, ha="right")
    svg = _svg(element.figure)
    write_whole(folder / f"figures/{element.name}.svg", svg)
    return {"kind": "figure", "caption": caption, "svg": base64.b64encode(svg).decode()}


def _cell(value: Any) -> str:
    return "–" if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)


def _latex(cells: pd.DataFrame, caption: str) -> str:
    def line(values: Sequence[str]) -> str:
        return " & ".join(str(value).translate(str.maketrans(_LATEX)) for value in values)

    header, *rows = (f"{line(values)} \\\\" for values in [list(cells.columns), *cells.to_numpy().tolist()])
    tabular = [f"\\begin{{tabular}}{{l{'r' * (cells.shape[1] - 1)}}}", r"\toprule", header, r"\midrule", *rows]
    ending = [r"\bottomrule", r"\end{tabular}", f"\\caption{{{line([caption])}}}", r"\end{table}", ""]
    return "\n".join([r"\begin{table}", r"\centering", *tabular, *ending])


def _svg(figure: matplotlib.figure.Figure) -> bytes:
    """Text stays text, so that the reader's own fonts draw Chinese, which Matplotlib's lack."""
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(content, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return re.sub(rb"<!DOCTYPE[^>]*>", b"", content.getvalue())
