"""Builds a manifest for a folder of recordings from the names of its files."""

import functools
import re
from collections import defaultdict

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data.tasks import tasks_of
from psych_core.data.account import Account
from psych_core.data.examples import named_id_column
from psych_core.data.folders.by_shape import with_own_ids
from psych_core.data.folders.names import Known, Name, by_example, cells_from_names
from psych_core.data.folders.reading import named_files
from psych_core.data.person_ids import person_in, visits_in, visits_pattern
from psych_core.errors import InputError, listed, require
from psych_core.files.cells import id_key, plain
from psych_core.files.tables import Row, Table
from psych_core.media import sound
from psych_core.media.copies import SameSound
from psych_core.runtime.cache import file_digest

_COLUMN_OF = dict.fromkeys(sound.SUFFIXES, "audio") | dict.fromkeys(sound.VIDEO_SUFFIXES, "video") | {".txt": "text"}
_COLUMNS = ("task", "clip", "video", "audio", "text")
_COPY = re.compile(r" ?\(\d+\)$|(?: -)? (?:copy|kopie|copie|副本)(?: \(?\d+\)?)?$| \d$", re.IGNORECASE)
FROM_FOLDER = "clips found by their files' names"

Files = dict[str, Name]  # These are one clip's files, by their column of the manifest.


def manifest_of_folder(account: Account, labels: Table | None, config: ClipDataConfig, known: Known) -> Table:
    """Returns a manifest with a row for each clip in the account's folder, and accounts for what is no clip.

    Args:
        account: The account of the folder, or of one recording.
        labels: A table with a row for each id, if there is one.
        config: The id's column and the folder's layout.
        known: The classes, and a trained model's tasks and layouts.
    """
    column = named_id_column(labels, config) if labels else config.id_column
    rows = _rows_by_id(labels, column) if labels else {}
    known = known._replace(ids=[row[column] for row in rows.values()])
    guess = functools.partial(_guessed, account, known)
    groups = by_example(named_files(account, account.open_files(_COLUMN_OF), config.layout, known, guess))
    rows = rows or {key: Row("", {plain(column): names[0].id}) for key, names in groups.items()}
    cells_by_id = {key: cells_from_names(names, rows[key]) for key, names in groups.items()}
    clips_by_id = {key: clips for key, names in groups.items() if (clips := _clips(account, names))}
    require(
        clips_by_id,
        f"{labels.name}: no column named face, audio or text, and no recording beside it is named for an id, as "
        "p01.mp4, p01_interview.mp4 or p01/interview.mp4 would be. For other names, set data.layout."
        if labels
        else f"{account.root} holds no recording, and no manifest.csv.",
    )
    for file in account.open_files():
        if file.suffix.lower() not in _COLUMN_OF:
            account.leave_out(file, "only recordings and .txt files are read without a manifest")
    for key, row in rows.items() if labels else ():
        if key in clips_by_id:
            account.use(row.place, "labels", row[column])
        else:
            account.leave_out(row.place, "its id has no recording", row[column])

    recordings = [files.get("video") or files["audio"] for clips in clips_by_id.values() for files in clips]
    task_of = dict(zip(recordings, tasks_of(recordings, known.tasks, bool(config.layout)), strict=True))
    manifest = []
    for key in (key for key in rows if key in clips_by_id):
        cells = cells_by_id[key] | dict.fromkeys(_COLUMNS, "")
        for files in clips_by_id[key]:
            name = files.get("video") or files["audio"]
            paths = {kind: "/".join(file.path.parts[len(account.root.parts) :]) for kind, file in files.items()}
            clip = {"task": task_of[name], "clip": name.rest.casefold() or "1"}
            manifest.append(Row(str(name.path), cells | paths | clip, rows[key].codes))
    of_several_visits = [names[0].id for names in groups.values() if len(visits_in([name.rest for name in names])) > 1]
    if of_several_visits and not config.layout:
        account.notes.append(
            f"Warning: the recordings of {listed(of_several_visits)} seem to be of several visits, and are read as one "
            "example for each id. To part them, set data.layout to a pattern with {person} and {visit}"
        )
    headings = {plain(name): name for name in (*manifest[0].cells, *(labels.columns if labels else [column]))}
    columns = (*(name for key, name in headings.items() if key not in _COLUMNS), *_COLUMNS)
    return Table(labels.name if labels else str(account.root / "folder"), columns, manifest, [FROM_FOLDER])


def _rows_by_id(labels: Table, column: str) -> dict[str, Row]:
    """Returns a table's rows by the `id_key` of their ids. Raises InputError if an id is empty or repeated."""
    rows: dict[str, Row] = {}
    for row in labels.rows:
        require(row[column], f"{row.place}: column {column} is empty.")
        earlier = rows.setdefault(id_key(row[column]), row)
        require(earlier is row, f"{row.place}: the id {row[column][:40]} is also at {earlier.place}.")
    require(rows, f"{labels.name} has no rows.")
    return rows


def _guessed(account: Account, known: Known, names: list[Name]) -> list[Name]:
    """Gives ids to the files of a folder without a table. For training, each path has to name its class."""
    names = with_own_ids(names, known, account.root.resolve().name)
    if known.tasks or not known.classes:
        return names
    for name in names:
        if "label" not in name.fields:
            account.leave_out(name.path, "its path names none of the classes")
    names = [name for name in names if "label" in name.fields]
    require(names, f"classes: no path in {account.root} names one of {', '.join(known.classes)}. Add labels.csv.")
    if visits := visits_pattern([name.id for name in names]):
        pattern, (first, second, *_) = visits
        person, layout = person_in(first, pattern), next(name for name in names if name.id == first).pattern()
        separator = re.sub(r"[^\W_].*", "", first.removeprefix(person))
        tasks, several, single = (
            layout.replace("{id}", fields)
            for fields in (f"{{id}}{separator}{{task}}", f"{{person}}{separator}{{visit}}", "{person}")
        )
        raise InputError(
            f"{account.root}: {first} and {second} can be read in several ways. If they are one person's tasks, pass "
            f"--config.data.layout='{tasks}'. If they are one person's visits, pass --config.data.layout='{several}'. "
            f"If they are different people, pass --config.data.layout='{single}'."
        )
    return names


def _clips(account: Account, names: list[Name]) -> list[Files]:
    """Sorts one example's files into clips.

    Files make one clip if their names differ only in their endings or in words such as `audio` and `video`. So do a
    video and a sound file that hold the same sound.
    """
    by_name: dict[str, list[Name]] = defaultdict(list)
    for name in _without_copies(account, names):
        by_name[name.clip].append(name)
    clips: list[Files] = []
    for alike in by_name.values():
        # Among files of one kind, such a word is a task: `p01_video.mp4` beside `p01_voice.mp4`.
        are_one_clip = len({_column(name) for name in alike}) == len(alike)
        parted: dict[str, Files] = defaultdict(dict)
        for name in alike:
            files = parted["" if are_one_clip else name.rest.casefold()]
            other = files.setdefault(_column(name), name)
            require(other is name, f"{name.path} and {other.path} seem to be the same clip. Keep one, or rename it.")
        clips += parted.values()
    _join_same_sound(clips)
    for files in clips:
        if files.keys() == {"text"}:
            account.leave_out(files["text"].path, "no recording has its name", files["text"].id)
    return [files for files in clips if files.keys() - {"text"}]


def _without_copies(account: Account, names: list[Name]) -> list[Name]:
    """Leaves out the copies of a recording, such as `p01 (1).wav`, `p01.mp3` or `backup/p01.wav` beside `p01.wav`.

    Of files with such names and the same sound, the largest is kept, since it has lost the least. Identical files
    with unrelated names may be meant as two clips, so they are kept with a warning.
    """
    recordings = [name for name in names if _column(name) != "text"]
    if len(recordings) < 2:
        return names
    sizes = {name: name.path.stat().st_size for name in recordings}
    kept: list[Name] = []
    same_sound = SameSound()
    for name in sorted(recordings, key=lambda name: (-sizes[name], len(name.path.parts), len(name.stem))):
        of_its_size = (other for other in kept if sizes[other] == sizes[name] > 0)
        twins = [other for other in of_its_size if file_digest(other.path) == file_digest(name.path)]
        formats = [other.path for other in kept if (other.stem, _column(other)) == (name.stem, _column(name))]
        if any(_unmarked(twin) <= _unmarked(name) for twin in twins) or same_sound.original_of(name.path, formats):
            account.leave_out(name.path, "another file holds the same recording", name.id, warns=False)
            continue
        if twins:
            account.counts["Warning: clips that are identical to another clip of their example"] += 1
        kept.append(name)
    return [name for name in names if name in kept or _column(name) == "text"]


def _unmarked(name: Name) -> set[str]:
    """Returns a file's folders and name, without its ending and the marks that a copy gets."""
    return {_COPY.sub("", part) for part in name.stem.split("/")}


def _join_same_sound(clips: list[Files]) -> None:
    """Moves each sound file that is a clip by itself into the clip of a video with the same sound, if there is one."""
    videos = {files["video"].path: files for files in clips if "video" in files and "audio" not in files}
    same_sound = SameSound()
    for files in (files for files in clips if files.keys() == {"audio"}):
        video = same_sound.original_of(files["audio"].path, list(videos))
        if video:
            videos.pop(video)["audio"] = files.pop("audio")


def _column(name: Name) -> str:
    return _COLUMN_OF[name.path.suffix.lower()]
