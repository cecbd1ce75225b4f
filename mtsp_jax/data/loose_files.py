"""Interviews whose transcripts or recordings are found by their names."""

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
    """The files beside a table of scores, by `id_key`. A transcript comes before the recording that it is of."""
    files = [file for file in files_with(table.parent, (*SUFFIXES, *sound.SUFFIXES)) if file != table]
    owned, others = by_owner(table.parent, files, ids)
    if others and owned:
        notes.append(f"Warning: files of no id in the table, left out: {listed([file.name for file in others])}")
    found = {}
    for key, own in owned.items():
        paths = _in_order([file for file, _ in own])
        texts = tuple(file for file in paths if not is_recording(file))
        require(len(texts) < 2, f"{listed(texts)} are all transcripts of one id. Keep one, or add a column file.")
        found[key] = texts or paths
    return found


def files_by_name(folder: Path, counts: Counter[str], roles: Sequence[str]) -> dict[str, tuple[Path, ...]]:
    """Each transcript is an interview, named by its path in the folder. Recordings count only without any."""
    files = find(folder, "*")
    texts = [file for file in files if file.suffix.lower() in SUFFIXES]
    if not texts:
        return recordings_by_name(folder, roles)
    counts["files that are not transcripts skipped"] += len(files) - len(texts)
    found: dict[str, tuple[Path, ...]] = {}
    for file in texts:
        name = file.relative_to(folder).with_suffix("").as_posix()
        require(name not in found, f"{file}: another file is also named {name}.")
        found[name] = (file,)
    return found


def recordings_by_name(folder: Path, roles: Sequence[str]) -> dict[str, tuple[Path, ...]]:
    """Each recording is an interview, except that those whose names end in one of `roles` are its speakers."""
    speaker = re.compile(rf"(?:^|[/_\-. ])(?:{'|'.join(map(re.escape, roles))}|speaker[_\- ]?\d)$", re.IGNORECASE)
    found: dict[str, list[Path]] = {}
    for file in files_with(folder, sound.SUFFIXES):
        name = speaker.sub("", file.relative_to(folder).with_suffix("").as_posix())
        found.setdefault(name or folder.resolve().name, []).append(file)
    return {name: tuple(files) for name, files in found.items()}


def _in_order(files: list[Path]) -> tuple[Path, ...]:
    """Part 2 comes before part 10."""
    return tuple(sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), str(file))))
