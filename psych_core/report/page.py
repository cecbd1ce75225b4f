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
import pandas as pd

from psych_core.evaluation.estimates import NOT_DEFINED, Estimate
from psych_core.files.writing import as_csv
from psych_core.report import charts

_SYNTHETIC = "Synthetic demo data."
_NO_INTERVAL = "A figure without one was the same in every resample, which does not make it certain."
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "±": r"$\pm$", "–": "--",
}  # fmt: skip


@dataclass(frozen=True)
class Table:
    """A table of a report. Numbers are shown to three decimals.

    Attributes:
        name: The stem of its CSV and LaTeX files.
        caption: The text above it.
        frame: Its cells. A column of `Estimate`s becomes three columns of numbers in the CSV file.
        in_paper: The matching table or figure of the paper, if there is one.
    """

    name: str
    caption: str
    frame: pd.DataFrame
    in_paper: str = ""


@dataclass(frozen=True)
class Figure:
    """A figure of a report. `name` is the stem of its SVG file, and `in_paper` names its match in the paper."""

    name: str
    caption: str
    figure: charts.Figure
    in_paper: str = ""


Element = str | Table | Figure


@dataclass(frozen=True)
class Section:
    """A titled section of paragraphs, tables and figures. A section without elements is left out of the report."""

    title: str
    elements: Sequence[Element] = field(default_factory=list)


@dataclass(frozen=True)
class Opening:
    """The first screen of a report.

    Attributes:
        verdict: One sentence on whether the result can be believed.
        has_doubt: Whether that sentence is one of doubt.
        answers: A few sentences for each of some questions.
        checks: Each check's title, status and message.
    """

    verdict: str
    has_doubt: bool
    answers: Mapping[str, str]
    checks: Sequence[tuple[str, str, str]]


def estimates_table(name: str, caption: str, label: str, rows: Mapping[str, Mapping[str, Any]]) -> Table:
    """Returns a table of estimates with a row for each key of `rows`. The keys fill a first column called `label`."""
    frame = pd.DataFrame([{label: row, **values} for row, values in rows.items()], dtype=object)
    caption += " In brackets, 95% intervals over people."
    estimates = [cell for cell in frame.to_numpy().flat if isinstance(cell, Estimate)]
    if any(pd.notna(estimate.value) and pd.isna(estimate.low) for estimate in estimates):
        caption += f" {_NO_INTERVAL}"
    return Table(name, caption, frame)


def single_estimates_table(
    name: str, caption: str, label: str, estimates: Mapping[str, Estimate], column: str = "value"
) -> Table:
    """Returns a table with a row for each estimate."""
    return estimates_table(name, caption, label, {row: {column: estimate} for row, estimate in estimates.items()})


def render(template: str, **values: Any) -> str:
    """Renders one of this package's HTML templates with `values`, all of which are escaped."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.get_template(template).render(**values)


def report_files(
    title: str,
    synthetic: bool,
    sections: Sequence[Section],
    redacted: Callable[[str], str] = lambda text: text,
    opening: Opening | None = None,
) -> dict[str, bytes]:
    """Returns the content of `report.html` and of the files in `tables/` and `figures/`, by path.

    All of their text goes through `redacted`. If the data is `synthetic`, every caption says so. With an `opening`,
    the sections are folded away beneath it.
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
    files["report.html"] = render(
        "report.html", title=title, synthetic=synthetic, sections=shown, opening=opening
    ).encode()
    return files


def _redacted_table(table: Table, redacted: Callable[[str], str]) -> Table:
    """Returns the table with `redacted` applied to its column heads and text cells."""
    frame = table.frame.rename(columns=lambda name: redacted(str(name)))
    for name, column in frame.items():
        if column.dtype.kind == "O":
            frame[name] = pd.Series(
                [redacted(cell) if isinstance(cell, str) else cell for cell in column], column.index, object
            )
    return dataclasses.replace(table, frame=frame)


def _caption(element: Table | Figure, synthetic: bool) -> str:
    """Returns an element's caption, with notes on synthetic data and on its match in the paper."""
    caption = f"{_SYNTHETIC} {element.caption}" if synthetic else element.caption
    return f"{caption} (Compare {element.in_paper} of the method's paper.)" if element.in_paper else caption


def _table(table: Table, caption: str, synthetic: bool, files: dict[str, bytes]) -> dict[str, Any]:
    """Adds a table's CSV and LaTeX files to `files`, and returns what the template needs to show it."""
    cells, numbers = table.frame.map(_cell), _as_numbers(table.frame)
    files[f"tables/{table.name}.csv"] = as_csv(numbers.assign(synthetic=True) if synthetic else numbers)
    files[f"tables/{table.name}.tex"] = _latex(cells, caption).encode()
    return {"kind": "table", "columns": list(cells.columns), "rows": cells.to_numpy().tolist()}


def _as_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Returns the table with each column of `Estimate`s split into the value and its interval's two ends."""
    numbers = frame.copy()
    for name, column in frame.items():
        if len(column) and all(isinstance(cell, Estimate) for cell in column):
            values, low, high = zip(*column, strict=True)
            numbers[name] = [NOT_DEFINED if pd.isna(value) else round(value, 6) for value in values]
            numbers[f"{name} low"], numbers[f"{name} high"] = low, high
    return numbers


def _figure(figure: Figure, synthetic: bool, files: dict[str, bytes], redacted: Callable[[str], str]) -> dict[str, Any]:
    """Adds a figure's SVG file, with its text redacted, to `files`, and returns what the template needs to show it."""
    if synthetic:
        figure.figure.supxlabel(_SYNTHETIC, fontsize="x-small", color="grey", x=1, ha="right")

    def label(text: re.Match[str]) -> str:
        return html.escape(redacted(html.unescape(text[0])), quote=False)

    svg = re.sub(r"(?<=>)[^<>]+(?=</text>)", label, _svg(figure.figure).decode()).encode()
    files[f"figures/{figure.name}.svg"] = svg
    return {"kind": "figure", "svg": base64.b64encode(svg).decode()}


def _cell(value: Any) -> str:
    """Formats a table cell: a float to three decimals, a missing value as a dash, and anything else as it prints."""
    if isinstance(value, Estimate):
        return str(value)
    if pd.isna(value):
        return "–"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _latex(cells: pd.DataFrame, caption: str) -> str:
    """Returns a LaTeX table in the booktabs style, with special characters escaped."""

    def line(values: Sequence[str]) -> str:
        return " & ".join(str(value).translate(str.maketrans(_LATEX)) for value in values)

    header, *rows = (f"{line(values)} \\\\" for values in [list(cells.columns), *cells.to_numpy().tolist()])
    tabular = [f"\\begin{{tabular}}{{l{'r' * (cells.shape[1] - 1)}}}", r"\toprule", header, r"\midrule", *rows]
    ending = [r"\bottomrule", r"\end{tabular}", f"\\caption{{{line([caption])}}}", r"\end{table}", ""]
    return "\n".join([r"\begin{table}", r"\centering", *tabular, *ending])


def _svg(figure: charts.Figure) -> bytes:
    """Returns a figure as SVG. Text stays text, so that the reader's fonts draw Chinese, which Matplotlib's lack."""
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(content, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return re.sub(rb"<!DOCTYPE[^>]*>", b"", content.getvalue())
