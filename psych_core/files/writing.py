"""Writes files whole or not at all, for their owner alone, and CSV files that a spreadsheet opens safely."""

import io
import json
import math
import os
import re
import threading
from pathlib import Path
from typing import Any

import pandas as pd
from etils import epath

from psych_core.runtime.folders import is_local

_FORMULA = r"(?='*[=+\-@\t\r])"


def absolute(path: str | Path | epath.Path) -> epath.Path:
    """Returns a local path made absolute, as Orbax needs. A URL such as `gs://...` is returned unchanged."""
    return epath.Path(Path(path).expanduser().resolve() if is_local(path) else path)


def make_private_folder(path: str | os.PathLike[str]) -> None:
    """Makes a folder and any missing parents, so that only their owner can enter them. Existing ones are unchanged."""
    if not is_local(path):
        epath.Path(path).mkdir(parents=True, exist_ok=True)
        return
    for folder in (*reversed(Path(path).parents), Path(path)):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)


def make_private(path: str | os.PathLike[str]) -> None:
    """Takes away other accounts' access to a file, or to a folder and all that it holds."""
    if is_local(path):
        for entry in (Path(path), *Path(path).rglob("*")):
            if not entry.is_symlink():
                entry.chmod(entry.stat().st_mode & 0o700)


def write_whole(path: epath.Path, content: bytes) -> None:
    """Writes a file that only its owner can read.

    The content goes under another name first, so that a kill or a full disk leaves the old file or the new one.
    """
    make_private_folder(path.parent)
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}.partial")
    try:
        if is_local(partial):
            Path(partial).touch(mode=0o600)
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def as_json(value: Any) -> bytes:
    """Encodes a value as strict JSON, in which NaN is `null`."""
    strict = json.loads(json.dumps(value), parse_constant=lambda _: None)
    return json.dumps(strict, indent=2, ensure_ascii=False).encode() + b"\n"


def write_json(path: epath.Path, value: Any) -> None:
    """Writes a value as strict JSON."""
    write_whole(path, as_json(value))


def as_csv(table: pd.DataFrame) -> bytes:
    """Encodes a table as CSV, with numbers rounded to six decimals and the byte-order mark that Excel needs.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    safe = table.rename(columns=_as_text)
    safe = safe.apply(lambda column: column.map(_as_text) if column.dtype.kind == "O" else column)
    return safe.round(6).to_csv(index=False, lineterminator="\n").encode("utf-8-sig")


def write_csv(path: epath.Path, table: pd.DataFrame) -> None:
    """Writes a table as a private CSV file that a spreadsheet opens safely."""
    write_whole(path, as_csv(table))


def read_csv(content: bytes, numbers: dict[str, type]) -> pd.DataFrame:
    """Parses a CSV file that `write_csv` wrote. `numbers` gives the numeric columns' types; all others are text."""
    table = pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False, encoding="utf-8-sig")
    for name in table:
        if name in numbers:
            table[name] = table[name].replace("", math.nan).astype(numbers[name])
        else:
            table[name] = table[name].map(as_written)
    return table


def as_written(cell: str) -> str:
    """Returns a cell without the apostrophe that `as_csv` puts before text that looks like a formula."""
    return re.sub(f"^'{_FORMULA}", "", cell)


def _as_text(value: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula, and leaves other values alone."""
    return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value
