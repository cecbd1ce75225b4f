"""Reads the PMLF authors' release of MMH, whose text files list one file for each modality and person."""

import functools
import glob
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data.entries import Clip, Index, Source, read_face
from pmlf_jax.data.features import audio
from pmlf_jax.data.features.frames import Frames, read_array
from pmlf_jax.data.paradigm import MMH_SOURCE
from psych_core.data.account import Account
from psych_core.data.examples import Identity
from psych_core.errors import Problems, require
from psych_core.files.cells import id_key, split_name
from psych_core.files.reading import existing, find, read_text

MARK = "trainpath/trainvideopath.txt"
_CLASSES = {"0": "MD", "1": "SC", "2": "ANX", "3": "HC"}
_LISTS = {"face": "video", "audio": "audio", "text": "text"}
_TASK = "recording"  # The files do not say which task a frame belongs to.


class _Line(NamedTuple):
    """One line of a list of files: where the line is, the file that it names, and that file's person and label."""

    place: str
    path: Path
    person: str
    label: str


def read_mmh(root: Path, config: ClipDataConfig, account: Account) -> Index:
    """Returns the index of the MMH corpus in the folder `root`.

    Each person's recording is cut into windows, which all count as one task. Stage 1 has separate files.
    """
    index, problems = Index(MMH_SOURCE, [], [], []), Problems()
    for split in ("train", "val", "test"):
        lists = [f"{split}path/{split}{name}path.txt" for name in _LISTS.values()]
        for name in lists:
            account.use(root / name, "list of files")
        for lines in _read_parallel_lists(root, lists, config):
            face = lines[0]
            with problems.at(face.place):
                require(face.label in _CLASSES, "the line must end with a label from 0 to 3.")
                for line in lines:
                    same = (line.person, line.label) == (face.person, face.label)
                    require(same, f"{line.place} has another person or label.")
                    require(line.path.is_file(), f"{line.path} does not exist.")
                files = tuple(line.path for line in lines)
                index.sources.append(
                    Source(len(index.labels), face.place, functools.partial(_windows, files, config), files)
                )
                index.identities.append(Identity(face.person, id_key(face.person), split_name(split), place=face.place))
                index.labels.append((_CLASSES[face.label],))
                for file, use in zip(files, ("face", "voice", "text"), strict=True):
                    account.use(file, use, face.person)

    examples = {identity.id: example for example, identity in enumerate(index.identities)}
    lists = ["pretrainpath/trainvideo.txt", "pretrainpath/traintext.txt"]
    for name in lists if (root / lists[0]).exists() else ():
        account.use(root / name, "list of files")
    for face, text in _stage_1_lines(root, lists, config):
        if face.person not in examples:
            for line in (face, text):
                account.leave_out(line.path, "it is for stage 1, and its person is in no split", face.person)
            continue
        with problems.at(face.place):
            files = face.path, text.path
            require(all(file.is_file() for file in files), f"{face.path} or {text.path} does not exist.")
            require(text.person == face.person or text.person not in examples, f"{text.place} has another person.")
            for file, use in zip(files, ("face", "description"), strict=True):
                account.use(file, use, face.person)
            read = functools.partial(_described_clip, *files, config)
            index.sources.append(Source(examples[face.person], face.place, read, files, "stage 1"))
    account.leave_out_rest("none of MMH's lists names it")
    index.problems.extend(problems.messages)
    return index


def _stage_1_lines(root: Path, lists: list[str], config: ClipDataConfig) -> list[tuple[_Line, ...]]:
    """Returns the pairs of face file and description file that stage 1's lists name, or none if there are no lists.

    The lists' paths start from `data.pretrain_path`, or else from the one folder in the corpus that has them.
    """
    if not (root / lists[0]).exists():
        return []
    lines = list(_read_parallel_lists(root, lists, config))
    if not lines:
        return []
    first = lines[0][0].path.relative_to(root)
    if config.pretrain_path:
        stage_1_root = existing(config.pretrain_path, "data.pretrain_path")
    elif (root / first).exists():
        stage_1_root = root
    else:
        same_name = find(root, glob.escape(first.name.lower()))
        matches = [file for file in same_name if file.parts[-len(first.parts) :] == first.parts]
        require(
            len(matches) == 1,
            f"{root / lists[0]}: {len(matches)} folders in {root} hold its {first}. "
            "Set data.pretrain_path to the one that its paths start from.",
        )
        stage_1_root = matches[0].parents[len(first.parts) - 1]
    return [tuple(line._replace(path=stage_1_root / line.path.relative_to(root)) for line in pair) for pair in lines]


def _read_parallel_lists(root: Path, lists: list[str], config: ClipDataConfig) -> Iterator[tuple[_Line, ...]]:
    """Reads several lists of files that must be equally long, and returns their corresponding lines together."""
    columns = [list(_lines(root, root / name, config)) for name in lists]
    require(len(set(map(len, columns))) == 1, f"{root}: {', '.join(lists)} must have as many lines as each other.")
    return zip(*columns, strict=True)


def _lines(root: Path, file: Path, config: ClipDataConfig) -> Iterator[_Line]:
    """Yields the parsed lines of one list of files.

    A line's path starts with a slash but is relative to `root`. A label may follow it.
    """
    for number, line in enumerate(read_text(file, config.encoding).splitlines(), 1):
        if not line.strip():
            continue
        *start, last = line.strip().rsplit(maxsplit=1)
        has_label = start and last.isdigit()
        name, label = (start[0], last) if has_label else (line.strip(), "")
        path, place = PurePosixPath(name.replace("\\", "/").lstrip("/")), f"{file}, line {number}"
        require(len(path.parts) > 2, f"{place}: the path must be like /class/person/file.")
        yield _Line(place, root / path, path.parts[1], label)


def _windows(files: tuple[Path, ...], config: ClipDataConfig, counts: Counter[str]) -> Iterator[Clip]:
    """Yields a person's face, voice and text as clips of at most about `window_seconds`.

    The modalities share no clock, so each is cut into the same number of equal parts.
    """
    face, sound = read_face(files[0], config, counts), read_array(files[1], audio.COEFFICIENTS)
    whole = {"face": face, "audio": sound, "text": read_array(files[2])}
    seconds = max(len(face.values) / config.face_rate, len(sound.values) / audio.FRAMES_PER_SECOND)
    count = math.ceil(seconds / config.window_seconds)
    parts = {name: np.array_split(frames.values, count) for name, frames in whole.items()}
    for window in range(count):
        yield Clip(_TASK, {name: Frames(parts[name][window], frames.names) for name, frames in whole.items()})


def _described_clip(face: Path, text: Path, config: ClipDataConfig, counts: Counter[str]) -> Iterator[Clip]:
    """Yields one clip for stage 1, which has a face and its description."""
    description = read_text(text, config.encoding).strip()
    yield Clip(_TASK, {"face": read_face(face, config, counts)}, description=description, stage_1_only=True)
