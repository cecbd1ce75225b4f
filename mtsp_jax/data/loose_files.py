"""Matches transcript files and recordings to interviews by their file names."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mtsp_jax.data.transcripts.reader import SUFFIXES
from mtsp_jax.data.transcripts.recordings import is_recording
from psych_core.errors import require
from psych_core.files.loose_files import by_owner, files_with, listed
from psych_core.files.reading import find
from psych_core.media import sound


def files_of_ids(table: Path, ids: Sequence[str], notes: list[str]) -> dict[str, tuple[Path, ...]]:
    """Finds each id's files beside a table of scores, and returns them keyed by `id_key`.

    If an id has both a transcript and recordings, only the transcript is returned. A warning about files that match no
    id is added to `notes`.
    """
    files = [file for file in files_with(table.parent, (*SUFFIXES, *sound.SUFFIXES)) if file != table]
    matches_by_id, others = by_owner(table.parent, files, ids)
    if others and matches_by_id:
        notes.append(f"Warning: files of no id in the table, left out: {listed([file.name for file in others])}")
    files_by_id = {}
    for key, matches in matches_by_id.items():
        paths = _in_order([file for file, _ in matches])
        texts = tuple(file for file in paths if not is_recording(file))
        require(len(texts) < 2, f"{listed(texts)} are all transcripts of one id. Keep one, or add a column file.")
        files_by_id[key] = texts or paths
    return files_by_id


def files_by_name(folder: Path, counts: Counter[str], roles: Sequence[str]) -> dict[str, tuple[Path, ...]]:
    """Returns each transcript in a folder as an interview, keyed by its path in the folder without the suffix.

    Recordings are used only if the folder has no transcript.
    """
    files = find(folder, "*")
    texts = [file for file in files if file.suffix.lower() in SUFFIXES]
    if not texts:
        return recordings_by_name(folder, roles)
    counts["files that are not transcripts skipped"] += len(files) - len(texts)
    interviews: dict[str, tuple[Path, ...]] = {}
    for file in texts:
        name = file.relative_to(folder).with_suffix("").as_posix()
        require(name not in interviews, f"{file}: another file is also named {name}.")
        interviews[name] = (file,)
    return interviews


def recordings_by_name(folder: Path, roles: Sequence[str]) -> dict[str, tuple[Path, ...]]:
    """Returns the recordings in a folder, grouped by the name of their interview.

    Each recording is an interview, except that files whose names differ only by a final speaker, such as one of `roles`
    or `speaker 1`, are the tracks of one interview.
    """
    speaker = re.compile(rf"(?:^|[/_\-. ])(?:{'|'.join(map(re.escape, roles))}|speaker[_\- ]?\d)$", re.IGNORECASE)
    interviews: dict[str, list[Path]] = {}
    for file in files_with(folder, sound.SUFFIXES):
        name = speaker.sub("", file.relative_to(folder).with_suffix("").as_posix())
        interviews.setdefault(name or folder.resolve().name, []).append(file)
    return {name: tuple(files) for name, files in interviews.items()}


def _in_order(files: list[Path]) -> tuple[Path, ...]:
    """Sorts files by path with numbers in numerical order, so that part 2 comes before part 10."""
    return tuple(sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), str(file))))
