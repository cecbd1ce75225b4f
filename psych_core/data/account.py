"""Keeps the account of what became of every file under a corpus's path, and of every row of its tables."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from psych_core.data.inspections import Inspection
from psych_core.errors import listed
from psych_core.files.cells import id_key
from psych_core.files.reading import is_hidden_name, walk
from psych_core.files.tables import FRAME, Table

Item = Path | str  # A file is given by its path, and a row by its place, such as `labels.csv, row 3`.

_HIDDEN = "it is hidden, or a by-product of the system"
_WRITTEN_HERE = "this toolkit wrote it"
_NO_DATA = "it is a description or a program, and no data"
_NAMES_OF_NO_DATA = re.compile(
    r"(?:read.?me|licen[cs]e|copying|changes|changelog|citation|dataset_description|recording\.conf|session\.json)"
    r"(?:\.\w+)?|.*\.(?:py|ipynb|r|rmd|sh|m3u|ya?ml|toml|ini|lock|md5|sha256)"
)
_OUTPUTS = ({"files.csv", "turns.csv"}, {"manifest.json", "config.json"}, {"evaluation.json"})


@dataclass
class Line:
    """What became of one file or row.

    Attributes:
        file: The file's name, relative to the corpus's folder.
        row: The row's number, or an empty string for a whole file.
        ids: The examples that it belongs to, as an ordered set.
        uses: What it is read as, as an ordered set.
        reason: Why it is left out, or an empty string if it is not.
        warns: Whether it is left out although it could be somebody's data.
        inspections: What was found in it, if it is a recording.
    """

    file: str
    row: str = ""
    ids: dict[str, None] = field(default_factory=dict)
    uses: dict[str, None] = field(default_factory=dict)
    reason: str = ""
    warns: bool = False
    inspections: list[Inspection] = field(default_factory=list)


class Account:
    """The files and rows of a corpus, each either used or left out for a reason, and what the readers remarked.

    It starts with every file under `path`. A reader then says what it does with each, and `check` makes sure of it.

    Attributes:
        root: The corpus's folder, or the folder of its one file.
        notes: Lines for the user on how the corpus was read.
        counts: How much was dropped or changed within the files, by description.
        layouts: The patterns that the files' names were found to follow.
        dropped: The examples that are left out as a whole, with the reason, by `id_key`.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.root = path or Path()
        if not self.root.is_dir():
            self.root = self.root.parent
        self.notes: list[str] = []
        self.counts = Counter[str]()
        self.layouts: list[str] = []
        self.dropped: dict[str, str] = {}
        self._lines: dict[str, Line] = {}
        self._start = os.path.join(os.path.abspath(self.root), "")
        self._is_whole = False
        if path and path.is_dir():
            self.add_folder()
        elif path:
            self._line(path)

    @property
    def lines(self) -> list[Line]:
        """A line for each file and each row."""
        return list(self._lines.values())

    def add_file(self, file: Path) -> None:
        """Adds a file that goes with the corpus's one file."""
        self._line(file)

    def add_folder(self) -> None:
        """Adds every file under `root`, and leaves out at once those that are no data."""
        if self._is_whole:
            return
        self._is_whole = True
        entries = dict(walk(self.root))
        names_by_folder = defaultdict(set)
        for name in entries:
            folder, _, file = name.rpartition("/")
            names_by_folder[folder].add(file)
        outputs = [f"{name}/" for name, files in names_by_folder.items() if any(kind <= files for kind in _OUTPUTS)]
        for name, obstacle in entries.items():
            reason = _why_no_data(name, tuple(outputs))
            line = Line(name, reason=reason or obstacle, warns=bool(obstacle and not reason))
            self._lines.setdefault(_key(self._start + name), line)

    def add_neighbours(self) -> None:
        """Adds the files that lie beside the examples' files and have the same endings.

        A table names its files, and may stand among much else. A like file that it does not name may be an oversight.
        """
        suffixes = defaultdict(set)
        for line in self._lines.values():
            if line.ids and not line.row:
                suffixes[os.path.dirname(line.file)].add(os.path.splitext(line.file)[1].lower())
        for folder, endings in suffixes.items():
            for name in sorted(os.listdir(self.root / folder)):
                if os.path.splitext(name)[1].lower() in endings - {""} and not _why_no_data(name, ()):
                    self._line(self.root / folder / name)

    def add_table(self, table: Table, use: str) -> None:
        """Notes that a table's file is read as `use`, and adds its rows, for the reader to account for."""
        if table.name != FRAME:
            self.use(Path(table.name), use)
        self.notes += table.notes
        for row in table.rows:
            self._line(row.place)
        for place, reason in table.left_out.items():
            self.leave_out(place, reason)

    def open_files(self, suffixes: Collection[str] = ()) -> list[Path]:
        """Returns the files that nothing has been decided about, or those of them that have one of some endings."""
        files = (line.file for line in self._open_lines() if not line.row)
        wanted = (file for file in files if not suffixes or os.path.splitext(file)[1].lower() in suffixes)
        return [self.root / file for file in sorted(wanted, key=lambda file: file.split("/"))]

    def use(self, item: Item, use: str, example: str = "") -> None:
        """Notes that a file or a row is read as `use`, for the example with that id or for the whole corpus."""
        line = self._line(item)
        if line.reason:
            line.ids = {}
        line.uses[use], line.reason, line.warns = None, "", False
        if example:
            line.ids[example] = None

    def leave_out(self, item: Item, reason: str, example: str = "", warns: bool = True) -> None:
        """Notes why a file or a row is not read. The reason continues "because", and names no person or file."""
        line = self._line(item)
        line.uses, line.reason, line.warns = {}, reason, warns
        if example:
            line.ids[example] = None

    def pass_over(self, item: Item, reason: str, example: str = "", warns: bool = True) -> None:
        """Leaves out a file or a row, unless it has been put to some use already."""
        if not self._line(item).uses:
            self.leave_out(item, reason, example, warns)

    def leave_out_rest(self, reason: str, warns: bool = True) -> None:
        """Leaves out every file that nothing has been decided about. Rows have to be accounted for one by one."""
        for line in self._open_lines():
            if not line.row:
                line.reason, line.warns = reason, warns

    def leave_out_examples(self, reasons: dict[str, str]) -> None:
        """Leaves out the examples with these ids, and with them the files and rows that serve no other."""
        self.dropped |= {id_key(name): reason for name, reason in reasons.items()}
        for line in self._lines.values() if reasons else ():
            if line.uses and line.ids and all(id_key(name) in self.dropped for name in line.ids):
                line.uses, line.reason, line.warns = {}, self.dropped[id_key(min(line.ids))], True

    def inspected(self, file: Path, inspection: Inspection) -> None:
        """Notes what was found in a recording. If it is of no use after all, it is left out."""
        line = self._line(file)
        line.inspections = [*(other for other in line.inspections if other.use != inspection.use), inspection]
        if inspection.why_unused:
            self.withdraw(file, inspection.use, inspection.why_unused)

    def withdraw(self, item: Item, use: str, reason: str) -> None:
        """Takes back one use of a file or a row that turned out to hold nothing. Without any other, it is left out."""
        line = self._line(item)
        if list(line.uses) == [use]:
            line.reason, line.warns = reason, True
        line.uses.pop(use, None)

    def check(self, ids: Iterable[str]) -> None:
        """Checks that the account balances for the examples with these ids. If it does not, a reader is at fault."""
        examples = set(map(id_key, ids)) - self.dropped.keys()
        served = {id_key(name) for line in self._lines.values() if line.uses for name in line.ids}
        faults = {
            "nothing is known of": [f"{line.file} {line.row}".strip() for line in self._open_lines()],
            "files or rows are used for the missing examples": sorted(served - examples - self.dropped.keys()),
            "no file or row is behind the examples": sorted(examples - served),
        }
        for fault, names in faults.items():
            if names:
                raise RuntimeError(f"The account of the corpus does not balance: {fault} {listed(names)}.")

    def _open_lines(self) -> list[Line]:
        return [line for line in self._lines.values() if not (line.uses or line.reason)]

    def _line(self, item: Item) -> Line:
        """Returns the line of a file or a row, which is added if it is new."""
        name, _, row = item.rpartition(", row ") if isinstance(item, str) else (os.fspath(item), "", "")
        path = name if name == FRAME else os.path.abspath(name)
        key = f"{path}\0{row}" if row else _key(path)
        if key not in self._lines:
            is_inside = path.startswith(self._start) or name == FRAME
            file = path.removeprefix(self._start) if is_inside else os.path.relpath(path, self._start)
            self._lines[key] = Line(file, row)
        return self._lines[key]


def _key(path: str) -> str:
    """Returns the key of a file's absolute path. A Mac finds a file under either form of an accented letter."""
    return unicodedata.normalize("NFC", path)


def _why_no_data(name: str, outputs: tuple[str, ...]) -> str:
    """Returns why the file with this relative path is no data, or an empty string if it may be."""
    parts = name.split("/")
    if any(map(is_hidden_name, parts)):
        return _HIDDEN
    if name.startswith(outputs):
        return _WRITTEN_HERE
    return _NO_DATA if _NAMES_OF_NO_DATA.fullmatch(parts[-1].lower()) else ""
