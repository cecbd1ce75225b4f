"""A report's parts, and how they become one HTML file with a CSV, LaTeX or SVG copy of each."""

import base64
import dataclasses
import html
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.figure
import pandas as pd

from psych_core.evaluation.estimates import NOT_DEFINED, Estimate
from psych_core.files.writing import as_csv

_SYNTHETIC = "Synthetic demo data."
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "±": r"$\pm$", "–": "--",
}  # fmt: skip


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files, and `in_paper` its number there. Values are shown to three decimals.

    A column of `Estimate`s becomes three columns of numbers in the CSV file.
    """

    name: str
    caption: str
    frame: pd.DataFrame
    in_paper: str = ""


@dataclass(frozen=True)
class Figure:
    """`name` is the stem of its files, and `in_paper` its number there."""

    name: str
    caption: str
    figure: matplotlib.figure.Figure
    in_paper: str = ""


Element = str | Table | Figure


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, tables and figures. One with none is left out."""

    title: str
    elements: Sequence[Element] = field(default_factory=list)


def estimates_table(name: str, caption: str, label: str, rows: Mapping[str, Mapping[str, Any]]) -> Table:
    """A row for each of `rows`, named in a first column `label`."""
    frame = pd.DataFrame([{label: row, **values} for row, values in rows.items()], dtype=object)
    return Table(name, f"{caption} In brackets, 95% intervals over people.", frame)


def single_estimates_table(
    name: str, caption: str, label: str, estimates: Mapping[str, Estimate], column: str = "value"
) -> Table:
    """Returns a table with a row for each estimate."""
    return estimates_table(name, caption, label, {row: {column: estimate} for row, estimate in estimates.items()})


def render(template: str, **values: Any) -> str:
    """Fills one of this package's templates. Every value is escaped."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.get_template(template).render(**values)


def report_files(
    title: str, synthetic: bool, sections: Sequence[Section], redacted: Callable[[str], str] = lambda text: text
) -> dict[str, bytes]:
    """Returns the files of `tables/` and `figures/`, and then `report.html`. On the demo, every caption says so.

    All of their text goes through `redacted`.
    """
    files: dict[str, bytes] = {}
    numbers = Counter[type]()
    shown = []
    for section in (section for section in sections if section.elements):
        elements: list[dict[str, Any]] = []
        for element in section.elements:
            if isinstance(element, str):
                elements.append({"kind": "text", "text": redacted(element)})
                continue
            numbers[type(element)] += 1
            caption = redacted(_caption(element, synthetic))
            if isinstance(element, Table):
                content = _table(_redacted_table(element, redacted), caption, synthetic, files)
            else:
                content = _figure(element, synthetic, files, redacted)
            elements.append(content | {"caption": f"{type(element).__name__} {numbers[type(element)]}. {caption}"})
        shown.append({"title": section.title, "elements": elements})
    files["report.html"] = render("report.html", title=title, synthetic=synthetic, sections=shown).encode()
    return files


def _redacted_table(table: Table, redacted: Callable[[str], str]) -> Table:
    frame = table.frame.rename(columns=lambda name: redacted(str(name)))
    for name, column in frame.items():
        if column.dtype.kind == "O":
            frame[name] = pd.Series(
                [redacted(cell) if isinstance(cell, str) else cell for cell in column], column.index, object
            )
    return dataclasses.replace(table, frame=frame)


def _caption(element: Table | Figure, synthetic: bool) -> str:
    caption = f"{_SYNTHETIC} {element.caption}" if synthetic else element.caption
    return f"{caption} (In the paper: {element.in_paper}.)" if element.in_paper else caption


def _table(table: Table, caption: str, synthetic: bool, files: dict[str, bytes]) -> dict[str, Any]:
    cells, numbers = table.frame.map(_cell), _as_numbers(table.frame)
    files[f"tables/{table.name}.csv"] = as_csv(numbers.assign(synthetic=True) if synthetic else numbers)
    files[f"tables/{table.name}.tex"] = _latex(cells, caption).encode()
    return {"kind": "table", "columns": list(cells.columns), "rows": cells.to_numpy().tolist()}


def _as_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    numbers = frame.copy()
    for name, column in frame.items():
        if len(column) and all(isinstance(cell, Estimate) for cell in column):
            value, low, high = zip(*column, strict=True)
            numbers[name] = [NOT_DEFINED if pd.isna(one) else round(one, 6) for one in value]
            numbers[f"{name} low"], numbers[f"{name} high"] = low, high
    return numbers


def _figure(figure: Figure, synthetic: bool, files: dict[str, bytes], redacted: Callable[[str], str]) -> dict[str, Any]:
    if synthetic:
        figure.figure.supxlabel(_SYNTHETIC, fontsize="x-small", color="grey", x=1, ha="right")

    def label(text: re.Match[str]) -> str:
        return html.escape(redacted(html.unescape(text[0])), quote=False)

    svg = re.sub(r"(?<=>)[^<>]+(?=</text>)", label, _svg(figure.figure).decode()).encode()
    files[f"figures/{figure.name}.svg"] = svg
    return {"kind": "figure", "svg": base64.b64encode(svg).decode()}


def _cell(value: Any) -> str:
    if isinstance(value, Estimate):
        return str(value)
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
