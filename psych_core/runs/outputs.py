"""Writes files whole or not at all, and CSV files that a spreadsheet opens safely."""

import io
import json
import math
import re
import threading
from pathlib import Path
from typing import Any

import pandas as pd
from etils import epath

from psych_core.runtime.folders import is_local

_FORMULA = r"(?='*[=+\-@\t\r])"


def absolute(path: str | Path | epath.Path) -> epath.Path:
    """A local path made absolute, as Orbax needs, or a URL such as `gs://...` as it is."""
    return epath.Path(Path(path).expanduser().resolve() if is_local(path) else path)


def write_whole(path: epath.Path, content: bytes) -> None:
    """Writes under another name first, so that a kill or a full disk leaves the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: epath.Path, value: Any) -> None:
    """Writes strict JSON, in which NaN is `null`."""
    strict = json.loads(json.dumps(value), parse_constant=lambda _: None)
    write_whole(path, json.dumps(strict, indent=2, ensure_ascii=False).encode() + b"\n")


def as_csv(table: pd.DataFrame) -> bytes:
    """With the byte-order mark that Excel needs. An apostrophe keeps text from being run as a formula."""
    safe = table.rename(columns=_as_text)
    safe = safe.apply(lambda column: column.map(_as_text) if column.dtype.kind == "O" else column)
    return safe.round(6).to_csv(index=False, lineterminator="\n").encode("utf-8-sig")


def write_csv(path: epath.Path, table: pd.DataFrame) -> None:
    """Writes `as_csv`."""
    write_whole(path, as_csv(table))


def read_csv(content: bytes, numbers: dict[str, type]) -> pd.DataFrame:
    """Reads what `write_csv` wrote. Columns other than `numbers` are text."""
    table = pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False, encoding="utf-8-sig")
    for name in table:
        if name in numbers:
            table[name] = table[name].replace("", math.nan).astype(numbers[name])
        else:
            table[name] = table[name].map(as_written)
    return table


def as_written(cell: str) -> str:
    """A cell without the apostrophe that `as_csv` gave it."""
    return re.sub(f"^'{_FORMULA}", "", cell)


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value
