"""Finds each interview's transcript or recordings among the files of a folder."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.transcripts.reader import SUFFIXES
from mtsp_jax.data.transcripts.recordings import is_recording
from psych_core.data.account import Account
from psych_core.data.folders.names import Known, Name, by_example
from psych_core.data.folders.patterns import Span
from psych_core.data.folders.reading import named_files
from psych_core.data.person_ids import visits_in
from psych_core.errors import InputError, Problems, listed, require
from psych_core.media import sound
from psych_core.media.copies import SameSound

_PART = re.compile(r"(?:^|[/_\-. ])(?:part|pt|teil)[_\-. ]?(\d{1,3})$", re.IGNORECASE)
_SUBTITLES = (".vtt", ".srt", ".lrc", ".cha")
# A text whose name has only such words besides the id is taken for the transcript of all that id's recordings.
_OF_A_TRANSCRIPT = re.compile(r"interviews?|closed|captions?|cc|subtitles?|corrected|final|typed|words|whisper")
_MOST_IN_A_MEETING = 10  # A folder with more recordings than this is not searched for copies under other names.


class Interview(NamedTuple):
    """The files that hold one interview, in order, and the names of all the files that belong to it."""

    id: str
    files: tuple[Path, ...]
    names: list[Name]


def interviews_in_folder(
    account: Account, config: InterviewDataConfig, known: Known, suffixes: Sequence[str] = (*SUFFIXES, *sound.SUFFIXES)
) -> dict[str, Interview]:
    """Returns the interviews in the account's folder by `id_key`, and accounts for every file there."""
    account.add_folder()
    guess = functools.partial(_named_by_path, account, config.role_names)
    names = named_files(account, account.open_files(suffixes), config.layout, known, guess)
    interviews, problems = {}, Problems()
    for key, group in by_example(names).items():
        with problems.at():
            interviews[key] = Interview(group[0].id, _files_to_read(account, group), group)
            note_use(account, interviews[key].files, group[0].id)
    problems.check()
    if interviews:
        account.leave_out_rest("files of its kind are not read")
    return interviews


def note_use(account: Account, files: Sequence[Path], example: str) -> None:
    """Notes in the account that some files are an interview's transcript or recording."""
    for file in files:
        account.use(file, "recording" if is_recording(file) else "transcript", example)


def _named_by_path(account: Account, roles: Sequence[str], names: list[Name]) -> list[Name]:
    """Takes each file for an interview whose id is its path, without a final part or, for a recording, a speaker.

    In a folder with transcripts, a recording counts only as that of the transcript with its name.
    """
    speaker = re.compile(rf"(?:^|[/_\-. ])(?:{'|'.join(map(re.escape, roles))}|speaker[_\- ]?\d)$", re.IGNORECASE)
    texts, recordings = list[Name](), list[Name]()
    for name in names:
        start = _PART.sub("", speaker.sub("", name.stem) if is_recording(name.path) else name.stem)
        span = Span("id", start.rfind("/") + 1, len(start))
        (recordings if is_recording(name.path) else texts).append(
            name.read_as([span], start) if start else name.read_as([], account.root.resolve().name)
        )
    if not texts:
        return _with_copies_joined(recordings)
    ids = {text.id.rpartition("/")[2]: text.id for text in texts} | {text.id: text.id for text in texts}
    for name in recordings:
        example = ids.get(name.id) or ids.get(name.id.rpartition("/")[2])
        if example:
            account.leave_out(name.path, "its transcript is read in its place", example, warns=False)
        else:
            account.leave_out(name.path, "the folder has transcripts, and none is named like this recording")
    return texts


def _with_copies_joined(recordings: list[Name]) -> list[Name]:
    """Gives a video the id of a sound file beside it that holds the same sound, as a meeting's folder has them."""
    folders: dict[Path, dict[Path, Name]] = defaultdict(dict)
    for name in recordings:
        folders[name.path.parent][name.path] = name
    joined = []
    for folder in folders.values():
        sounds = [path for path in folder if not _is_video(path)] if len(folder) <= _MOST_IN_A_MEETING else []
        same_sound = SameSound()
        for path, name in folder.items():
            original = same_sound.original_of(path, sounds) if _is_video(path) else None
            joined.append(name.read_as(name.spans, folder[original].id) if original else name)
    return joined


def _files_to_read(account: Account, names: list[Name]) -> tuple[Path, ...]:
    """Returns the files to read among one interview's: its transcript if it has one, and otherwise its recordings."""
    names = sorted(names, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), str(name.path)))
    texts = [name for name in names if not is_recording(name.path)]
    recordings = [name for name in names if is_recording(name.path)]
    visits = visits_in([name.rest for name in names if "part" not in name.fields])
    require(
        len(visits) < 2,
        f"{listed([name.path for name in names])} have one id, and seem to be of several visits ({listed(visits)}). "
        "Give each visit its own id and row. If they are parts of one interview, mark that with {part} in data.layout.",
    )
    if len(texts) > 1 and len({_part(name) for name in texts} - {None}) < len(texts):
        raise _two_readings(texts[0], texts[1], "are both transcripts of one id")
    if not texts or not all(_OF_A_TRANSCRIPT.fullmatch(word) for word in texts[0].clip.split()):
        recordings = _without_copies(account, recordings)
        lacking = [name for name in recordings if name.clip not in {text.clip for text in texts}]
        if texts and lacking and not (len(recordings) == 1 and texts[0].path.suffix.lower() in _SUBTITLES):
            raise _two_readings(
                texts[0], lacking[0], "have one id, and the text need not be the recording's transcript"
            )
    for name in recordings if texts else ():
        account.leave_out(name.path, "its transcript is read in its place", name.id, warns=False)
    chosen = texts or recordings
    _check_parts(chosen)
    return tuple(name.path for name in chosen)


def _without_copies(account: Account, recordings: list[Name]) -> list[Name]:
    """Leaves out each recording that holds the same sound as another. A sound file is kept before a video."""
    same_sound, originals = SameSound(), list[Path]()
    for name in sorted(recordings, key=lambda name: _is_video(name.path)):
        if same_sound.original_of(name.path, originals):
            account.leave_out(name.path, "another recording of its id holds the same sound", name.id, warns=False)
        else:
            originals.append(name.path)
    return [name for name in recordings if name.path in originals]


def _part(name: Name) -> int | None:
    """Returns the number of a file that is named as a part of its interview, and otherwise None."""
    match = _PART.search(name.rest)
    number = name.fields.get("part") or (match[1] if match else "")
    return int(number) if number.isdecimal() else None


def _check_parts(names: list[Name]) -> None:
    """Raises InputError if an interview is in numbered parts, and one of them is missing."""
    parts = {part for part in map(_part, names) if part is not None}
    missing = sorted(set(range(1, min(max(parts, default=0), 1000))) - parts)
    is_first_unnumbered = missing == [1] and len(parts) < len(names)
    require(not missing or is_first_unnumbered, f"{names[0].path}: its interview lacks part {listed(missing)}.")


def _two_readings(first: Name, second: Name, doubt: str) -> InputError:
    """Returns the refusal of two files either of which could be the interview, with the layout that reads each."""
    one, other = (
        name.pattern(set(re.findall(r"[^\W\d_]+", name.rest.lower()))).removesuffix(".*") + name.path.suffix
        for name in (first, second)
    )
    return InputError(
        f"{first.path} and {second.path} {doubt}. To read the first, pass --config.data.layout='{one}'. To read the "
        f"second, pass --config.data.layout='{other}'."
    )


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in sound.VIDEO_SUFFIXES
