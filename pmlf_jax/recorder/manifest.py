"""Keeps `manifest.csv` in step with the record: the researcher's edits are taken in, and then the rows are rebuilt."""

import codecs
import contextlib
import copy
import re
from collections import defaultdict

import pandas as pd
from etils import epath

from pmlf_jax.recorder.other_rows import Cells, merged
from pmlf_jax.recorder.people import Person, Visit, key_of
from pmlf_jax.recorder.study import LOG, MANIFEST, PEOPLE, Shared, Study
from psych_core.errors import InputError, listed
from psych_core.files.cells import id_key, plain
from psych_core.files.tables import Table, read_table
from psych_core.files.writing import as_written, write_csv, write_whole

_COLUMNS = (
    *("id", "person", "visit", "label", "task", "clip", "face", "audio", "seconds"),
    *("stimulus", "stimulus_start", "stimulus_end", "stimulus_sound", "row_version"),
)
_OURS = {plain(name): name for name in _COLUMNS}
# Excel saves a plain CSV file in the code page of the computer's language.
_CODE_PAGES = {
    "en": "cp1252", "zh": "cp936", "zh-tw": "cp950", "ja": "cp932", "ko": "cp949", "pl": "cp1250", "cs": "cp1250",
    "ru": "cp1251", "uk": "cp1251", "el": "cp1253", "tr": "cp1254", "he": "cp1255", "ar": "cp1256",
}  # fmt: skip


class Manifest:
    """The manifest of a study.

    Attributes:
        fault: Why the file is not up to date, or an empty string if it is.
        notices: What the operator should know of the researcher's edits, as an ordered set.
    """

    def __init__(self, study: Study) -> None:
        self._study, self._file = study, study.folder / MANIFEST
        self._seen: tuple[int, ...] = ()
        self.fault = ""
        self.notices: dict[str, None] = {}

    @property
    def has_changed(self) -> bool:
        """Whether somebody else has saved or deleted the file since it was last looked at."""
        return self._stamp() != self._seen

    def update(self) -> None:
        """Takes in any edits, and writes the manifest and the log. A file that cannot be read is left as it is."""
        must_read, self._seen = self.has_changed or self.fault, self._stamp()
        try:
            if must_read and self._file.exists():
                self.notices.clear()
                self._take_in(self._table())
            if self._stamp() == self._seen:  # Otherwise it was saved again just now, and has to be read first.
                self._write()
            self.fault = ""
        except (InputError, OSError) as error:
            self.fault = (
                f"{MANIFEST} is not up to date: {str(error).rstrip('.')}. No recording is lost. Close the file if "
                "it is open, and mend it or delete it. It is then written again."
            )

    def remove_lines(self, marks: list[str]) -> None:
        """Removes the lines that hold any of some marks, which works even if the file cannot be read as a table."""
        with contextlib.suppress(OSError):
            lines = self._file.read_bytes().splitlines(keepends=True)
            kept = [line for line in lines if not any(mark.encode() in line for mark in marks)]
            write_whole(epath.Path(self._file), b"".join(kept))

    def _notice(self, words: str) -> None:
        self.notices[words] = None

    def _stamp(self) -> tuple[int, ...]:
        with contextlib.suppress(OSError):
            status = self._file.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return ()

    def _table(self) -> Table:
        """Reads the file. If it is not Unicode, the code page is the one that shows most of the study's words."""
        with contextlib.suppress(InputError):
            return read_table(self._file, _COLUMNS)
        content, language = self._file.read_bytes(), self._study.paradigm.language.lower()
        words = {clip.task for clip in self._study.paradigm.clips}
        words |= {word for person, *_, visit in self._study.visits() for word in (person.id, visit.label)}
        expected = _CODE_PAGES.get(language) or _CODE_PAGES.get(language[:2], "cp1252")

        def fit(page: str) -> tuple[int, bool]:
            text = content.decode(page, "replace")
            return sum(word in text for word in words if not word.isascii()), page == expected

        page = "utf-16" if content.startswith(codecs.BOM_UTF16_LE) else max(_CODE_PAGES.values(), key=fit)
        if "\ufffd" not in content.decode(errors="replace"):
            page = "utf-8"  # The fault lies elsewhere, and is raised again.
        table = read_table(self._file, _COLUMNS, page)
        self._notice(
            f"{MANIFEST} was not saved as UTF-8, and was read as {page}. Check any letters beyond A to Z that were "
            "typed into it, and save it as CSV UTF-8 next time."
        )
        return table

    def _take_in(self, table: Table) -> None:
        """Stores the labels, the added columns and the rows from elsewhere that the file has."""
        study, shared = self._study, copy.deepcopy(self._study.shared)
        table.column("id")
        added = {plain(name): as_written(name) for name in table.columns if plain(name) not in ("", *_OURS)}
        places = {
            take.key: (visit.key, clip)
            for *_, visit in study.visits()
            for clip, slot in enumerate(visit.slots)
            for take in slot.takes
        }
        by_visit: dict[str, dict[int, Cells]] = defaultdict(dict)
        from_elsewhere = []
        for row in table.rows:
            cells = {name: as_written(cell) for name, cell in row.cells.items() if name}
            place = places.get(key_of(row["face"] or row["audio"]))
            if place:
                by_visit[place[0]][place[1]] = cells
            elif self._is_from_elsewhere(cells):
                from_elsewhere.append({name: cell for name, cell in cells.items() if name != "rowversion"})
        self._take_in_other_rows(shared, from_elsewhere, {row["row_version"] for row in table.rows})
        changed = []
        for person in study.people.values():
            edited = copy.deepcopy(person)
            for name, _, visit in edited.examples():
                self._take_in_visit(edited, name, visit, by_visit[visit.key], added)
            changed += [edited] if edited != person else []
        people = (study.people | {id_key(person.id): person for person in changed}).values()
        filled = {name for person in people for visit in person.visits for slot in visit.slots for name in slot.columns}
        filled |= {name for row in shared.other_rows for name, cell in row.cells.items() if cell}
        shared.columns = added | {
            name: heading for name, heading in shared.columns.items() if name in filled - added.keys()
        }
        if changed or shared != study.shared:
            study.commit(changed, shared=shared)

    def _take_in_other_rows(self, shared: Shared, saved: list[Cells], row_versions: set[str]) -> None:
        """Changes `shared` to have the rows from elsewhere of a file whose column `row_version` has those cells."""
        is_stale = {cell.partition("r")[2] for cell in row_versions if cell} != {str(shared.version)}
        rows = merged(shared.other_rows, saved, is_stale)
        is_overruled = any(not cells.items() <= row.cells.items() for row, cells in zip(rows, saved, strict=False))
        if is_overruled or len(rows) > len(saved):
            self._notice(
                f"{MANIFEST} lacked rows from elsewhere or had earlier values in them, so the latest are kept. To "
                "delete such a row or go back to a value, close the file, open it again, and do it there."
            )
        shared.version += rows != shared.other_rows
        shared.other_rows = rows

    def _is_from_elsewhere(self, cells: Cells) -> bool:
        """Tells whether a row of no recording is kept. One of a deleted recording or a withdrawn person is not."""
        study = self._study
        if key_of(cells.get("face", "")) in study.shared.withdrawn:
            return False
        names = [name for name in (cells.get("id"), cells.get("person")) if name and id_key(name) not in study.people]
        return not any(study.shared.hashed(name) in study.shared.withdrawn for name in names)

    def _take_in_visit(self, person: Person, name: str, visit: Visit, rows: dict[int, Cells], added: Cells) -> None:
        """Changes a visit to have the label and the added cells of its rows, which are given by their clips."""
        known_ids = [id_key(known) for known in (name, *visit.former_ids)]
        if any(_is_edited(id_key(cells.get("id", "")), *known_ids) for cells in rows.values()):
            self._notice(f"The id of {name} was changed in {MANIFEST}, and is put back. Mend an id on this page.")
        made: list[str] = []
        is_stale = any(cells.get("rowversion", "0").partition("r")[0] != str(visit.version) for cells in rows.values())

        def settled(column: str, cells: list[str], current: str, former: list[str]) -> str:
            """Returns the value that some cells give. From a stale spreadsheet, only one that is new counts."""
            edited = [cell for cell in cells if _is_edited(cell, current)]
            # A value that was changed in some of the cells holds for all, but it is emptied only if all are empty.
            edited = edited if edited.count("") == len(cells) else list(filter(None, edited))
            new = list(dict.fromkeys(cell for cell in edited if not is_stale or _is_edited(cell, "", *former)))
            if len(new) > 1:
                self._notice(f"{MANIFEST} gave {name} the {column} {listed(new)}. The first is used.")
            if not new and edited and len(edited) == len(cells):
                self._notice(
                    f"{MANIFEST} had an earlier {column} for {name}, which is not used. To go back to it, close the "
                    "file, open it again, and type it there."
                )
            if not new:
                return current
            former.append(current)
            made.append(f"The manifest changed the {column} of {name} from {current or 'none'} to {new[0] or 'none'}.")
            return new[0]

        labels = [cells["label"] for cells in rows.values() if "label" in cells]
        visit.label = settled("label", labels, visit.label, visit.former_labels)
        for clip, cells in rows.items():
            slot = visit.slots[clip]
            for column, heading in added.items():
                former = slot.former_cells.get(column, [])
                value = settled(heading, [cells.get(column, "")], slot.columns.pop(column, ""), former)
                slot.columns |= {column: value} if value else {}
                slot.former_cells |= {column: former} if former else {}
        visit.version += bool(made)
        for change in dict.fromkeys(made):
            person.note(change)

    def _write(self) -> None:
        study, rows, identities = self._study, [], dict[str, Cells]()
        for person, name, number, visit in study.visits():
            identity = {"id": name, "person": person.id, "visit": str(number)}
            for former in visit.former_ids:
                identities.setdefault(id_key(former), identity)
            identities[id_key(name)] = identity
            for slot in visit.slots:
                if take := slot.recording:
                    video = f"{PEOPLE}/{person.folder}/{take.file}"
                    cells = take.cells | {
                        "label": visit.label,
                        "row_version": f"{visit.version}r{study.shared.version}",
                        "face": video,
                        "audio": video if take.has_speech else "",
                    }
                    rows.append(slot.columns | {plain(column): cell for column, cell in cells.items()} | identity)
        for row in study.shared.other_rows:
            cells = row.cells | {"rowversion": f"r{study.shared.version}"}
            as_it_is = {"person": cells.get("person") or cells.get("id", "")}
            rows.append(cells | identities.get(row.key(), as_it_is))
        columns = _OURS | study.shared.columns
        if rows or self._file.exists():
            table = pd.DataFrame(rows, columns=list(columns), dtype=object).fillna("").rename(columns=columns)
            write_csv(epath.Path(self._file), table)
            self._seen = self._stamp()
        if log := changes(study):
            write_csv(
                epath.Path(study.folder / LOG), pd.DataFrame(log, columns=["time", "person", "change"], dtype=object)
            )


def changes(study: Study) -> list[tuple[str, str, str]]:
    """Returns the time, the person and the description of every change, in order. A withdrawal names nobody."""
    of_people = [(time, person.id, change) for person in study.people.values() for time, change in person.log]
    return sorted([*of_people, *((time, "", change) for time, change in study.shared.log)], key=lambda entry: entry[0])


def _is_edited(cell: str | None, *known: str) -> bool:
    """Tells whether a cell differs from every known value. A code page turns the letters that it lacks into `?`."""
    if cell is None or cell in known:
        return False
    pattern = re.escape(cell).replace(r"\?", r"(?:\?|[^\x00-\x7f])")
    return not any(re.fullmatch(pattern, value) for value in known)
