"""Reads a user's manifest, which is a table with a row for each clip."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data import folder
from pmlf_jax.data.clip_reader import SPEAKERS, Cells, ClipReader, sound_of, video_of
from pmlf_jax.data.entries import Index, Source
from pmlf_jax.data.feature_table import feature_names, read_features
from pmlf_jax.data.label_cells import classes_by_cell, commonest_spellings, is_blank
from pmlf_jax.data.paradigm import MODALITIES
from pmlf_jax.data.tasks import ONLY_TASK, refuse_labels_as_tasks
from psych_core.config import DEFAULT_DIARIZE, DiarizeConfig
from psych_core.data.account import Account, Item
from psych_core.data.examples import MANIFEST, Identity, IdentityColumns, named_id_column
from psych_core.data.folders.names import Known
from psych_core.data.folders.reading import labels_table
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import Scale
from psych_core.data.scales.score_columns import ScoreColumns
from psych_core.data.visits import VISIT
from psych_core.errors import Problems, require
from psych_core.files.cells import category, id_key, is_missing, plain, spelling_key
from psych_core.files.reading import beside, is_a_path, names_a_file
from psych_core.files.tables import FRAME, Row, Table, read_table
from psych_core.media import sound
from psych_core.speech.segments import rttm_beside

_TEXT_FILES = (".txt", ".lab", ".docx", ".npy")
_OTHER_FILES = (".doc", ".pdf", ".rtf", ".odt", ".vtt", ".srt", ".cha", ".json", ".csv", ".tsv", ".wav", ".mp3", ".mp4")


def open_manifest(path: Path, config: ClipDataConfig, account: Account, known: Known, labelled: bool = True) -> Table:
    """Returns the table of clips for a manifest file, a folder of recordings or one recording.

    A folder needs a table of labels, unless its paths give the classes, it is input for a trained model, or it need
    not be `labelled`.
    """
    file: Path | None = path
    if path.is_dir():
        file = path / "manifest.csv" if (path / "manifest.csv").exists() else labels_table(path)
    if file and file.suffix.lower() not in sound.SUFFIXES:
        expected = [config.id_column, "label", "total", "task", "clip", "video", *MODALITIES]
        return with_clips(read_table(file, expected, config.encoding, config.sheet), config, account, known)
    require(
        known.tasks or not labelled or (path.is_dir() and (known.classes or config.layout)),
        f"{path} is neither MMH nor E-DAIC, and has no table of labels. Add labels.csv, or name a manifest. If its "
        "folders are the classes, pass --config.data.layout='{label}/{id}', or name them as in --config.classes=MD,HC.",
    )
    if path.is_file() and path.with_suffix(".txt").is_file():
        account.add_file(path.with_suffix(".txt"))
    return folder.manifest_of_folder(account, None, config, known)


def with_clips(table: Table, config: ClipDataConfig, account: Account, known: Known) -> Table:
    """Returns a manifest unchanged, or turns a table of labels into a manifest of the recordings in its folder."""
    if table.find("face", "audio", "video") or _text_column(table, config):
        account.add_table(table, "manifest")
        return table
    if config.feature_columns and not _has_recordings_beside(table, config):
        account.add_table(table, "features")
        return table
    require(table.name != FRAME, f"{FRAME}: no column named face, audio, video or text.")
    account.add_table(table, "labels")
    account.add_folder()
    in_table = classes_by_cell([row["label"] for row in table.rows], config.unassessed).values()
    classes = sorted({*known.classes, *(name for names in in_table for name in names)})
    return folder.manifest_of_folder(account, table, config, known._replace(classes=classes))


def _has_recordings_beside(table: Table, config: ClipDataConfig) -> bool:
    """Tells whether a table is the `labels` of a folder that holds recordings."""
    path = Path(table.name)
    is_of_a_folder = table.name != FRAME and (config.layout or path.stem.casefold() == "labels")
    return bool(is_of_a_folder and Account(path.parent).open_files(sound.SUFFIXES))


def uses_video(table: Table) -> bool:
    """Returns whether faces and voices are read from the table's `video` column.

    In a manifest that also has a `face` or `audio` column, the videos are only for the language-model stages.
    """
    return bool(table.find("video")) and (folder.FROM_FOLDER in table.notes or not table.find("face", "audio"))


def cells_of(row: Row, table: Table, config: ClipDataConfig, training: bool = True) -> Cells:
    """Returns the files and words of a row's clip by column, without empty cells.

    The description is included only for `training`.
    """
    columns = {"face": "face", "audio": "audio", "text": _text_column(table, config)}
    columns |= {"description": "description" if training else None, "video": "video" if uses_video(table) else None}
    cells = {
        name: _cell(row[column], name, Path(table.name), config) for name, column in columns.items() if row[column]
    }
    recording = sound_of(cells)
    if recording:
        example = row.code(config.id_column)
        if rttm_beside(recording, example) and sum(other.code(config.id_column) == example for other in table.rows) > 1:
            example = ""  # A file that is named for the id could be of any of its recordings.
        cells[SPEAKERS] = rttm_beside(recording, example) or ""
    return {name: cell for name, cell in cells.items() if cell}


def _text_column(table: Table, config: ClipDataConfig) -> str | None:
    """Returns the name of the text column, or None if there is none. A column that the config renames must exist."""
    return table.find("text") if config.text_column == "text" else table.column(config.text_column)


def read_manifest(
    table: Table,
    config: ClipDataConfig,
    account: Account,
    face_model: str | None = "",
    training: bool = True,
    scale: Scale | None = None,
    features: Sequence[str] | None = None,
    diarize: DiarizeConfig = DEFAULT_DIARIZE,
) -> Index:
    """Returns the index of the corpus that a manifest lists. Errors in its rows are collected in the index.

    Args:
        table: The manifest.
        config: The names of its columns, and how recordings become frames.
        account: The corpus's account, to which the manifest has been added.
        face_model: The path of a Face Landmarker bundle. An empty string means Google's, and None skips faces in
            videos.
        training: Whether labels, splits and descriptions are read.
        scale: The rating scale whose scores are the labels, in place of classes.
        features: The columns that a trained model takes as features. By default, `data.feature_columns` chooses them.
        diarize: How the speakers on one microphone are parted.
    """
    identity_of = IdentityColumns(table, config)
    account.notes += identity_of.notes
    is_from_folder = folder.FROM_FOLDER in table.notes
    if not config.feature_columns:
        named_id_column(table, config)  # This raises InputError if the column is missing.
    label = table.column("label") if training and not scale else None
    scores_of = ScoreColumns(table, scale, config) if training and scale else None
    scores: dict[int, Scores] = {}
    classes_in = classes_by_cell([row[label] for row in table.rows], config.unassessed)
    task_names = commonest_spellings(category(row["task"]) for row in table.rows)

    example_numbers: dict[str, int] = {}
    identities: list[Identity] = []
    labels: list[tuple[str, ...]] = []
    clips: dict[tuple[int, str, int, str], tuple[str, str, Cells]] = {}
    problems, example_of_row = Problems(), []
    is_a_table = not (table.find("face", "audio", "video") or _text_column(table, config))
    for place, row in enumerate(table.rows):
        with problems.at(row.place):
            identity = identity_of(
                row if training else dataclasses.replace(row, cells=row.cells | {"split": ""}), place + 1
            )
            row_classes = classes_in[row[label]]
            example = example_numbers.setdefault(id_key(identity.id), len(example_numbers))
            example_of_row.append(example)
            if example == len(identities):
                identities.append(identity)
                labels.append(row_classes)
            identities[example] = _merged(identities[example], identity)
            require(
                not row_classes or labels[example] in (row_classes, ()),
                f"the id {identity.id[:40]} has another label at {identities[example].place}. "
                "For several diagnoses write A;B in each row.",
            )
            labels[example] = labels[example] or row_classes
            row_scores = scores_of(row) if scores_of else None
            if row_scores is not None and np.isfinite(row_scores.total):
                first = scores.setdefault(example, row_scores)
                is_same = first.total == row_scores.total and np.array_equal(
                    first.items, row_scores.items, equal_nan=True
                )
                require(is_same, f"the id {identity.id[:40]} has other scores in an earlier row.")

            if is_a_table:
                account.use(row.place, "features", identity.id)
                continue
            require(row["task"] or not any(task_names), "task is empty, while other rows have one.")
            task = task_names[spelling_key(category(row["task"]))] or ONLY_TASK
            clip = id_key(row["clip"]) or f"row {place}"
            key = example, plain(task), len(clip), clip
            require(key not in clips, f"clip {clip[:40]} of task {task[:40]} is repeated for this id.")
            cells = cells_of(row, table, config, training)
            if cells.keys() - {"description"}:
                clips[key] = row.place, task, cells
            else:
                account.leave_out(row.place, "it has no face, audio or text", identity.id)
            _pass_over_named_files(row, table, account)

    refuse_labels_as_tasks(((task, labels[example]) for (example, *_), (_, task, _) in clips.items()), table.name)
    reader = ClipReader([cells for _, _, cells in clips.values()], config, face_model, diarize)
    sources = [_source(key[0], *clips[key], reader, is_from_folder) for key in sorted(clips)]
    if table.find("video") and not table.find("face") and not uses_video(table):
        account.notes.append(
            "Warning: beside a column audio, the column video is not read. To use its faces, name it face"
        )
    index = Index(
        MANIFEST, identities, labels, sources, problems.messages, prepare=reader.prepare, may_be_empty=not training
    )
    if features is None and config.feature_columns:
        of_labels = scores_of.columns if scores_of else ["label"]
        features = feature_names(table, config, identity_of.columns, of_labels, account.notes)
    if features and not problems.messages and (is_a_table or any(map(table.find, features))):
        index = dataclasses.replace(index, table=read_features(table, features, example_of_row, config))
    if scale and scores_of:
        index.scores.extend(scores.get(example, Scores.unknown(scale)) for example in range(len(identities)))
        account.notes.extend(scores_of.notes)
        account.counts.update(scores_of.counts)
    return index


def columns_read(table: Table, config: ClipDataConfig, scale: Scale | None) -> set[str]:
    """Returns the `plain` names of the columns that training reads, apart from `video`."""
    names = [
        *IdentityColumns(table, config).columns,
        "task",
        "clip",
        "face",
        "audio",
        config.text_column,
        "description",
    ]
    names += ScoreColumns(table, scale, config).columns if scale else ["label"]
    return set(map(plain, names))


def _pass_over_named_files(row: Row, table: Table, account: Account) -> None:
    """Accounts for the files that a row names in case they are not read, as a description is not for predicting."""
    for column in filter(row.code, ("video", "face", "description")):
        file = Path(table.name).parent / row[column].replace("\\", "/")
        if names_a_file(row[column]) and os.path.isfile(file):
            account.pass_over(file, "its column is not needed for this", warns=False)


def _source(example: int, place: str, task: str, cells: Cells, reader: ClipReader, is_from_folder: bool) -> Source:
    """Returns the source that reads one manifest row, with the files, words and models that its clip depends on."""
    # An RTTM file counts through the reader's `models`, and only if it is used.
    named = {name: cell for name, cell in cells.items() if name != SPEAKERS}
    files = tuple(cell for cell in named.values() if isinstance(cell, Path))
    words = {name: cell if isinstance(cell, str) else None for name, cell in named.items()}
    content = task, words, *reader.models(cells)
    read = functools.partial(reader, task, cells)
    uses: list[tuple[Item, str]] = [] if is_from_folder else [(place, "clip")]
    uses += reader.uses(cells)
    may_be_empty = bool(video_of(cells) or sound_of(cells))
    return Source(example, place, read, files, content, sound_of(cells), may_be_empty, uses)


def _merged(first: Identity, other: Identity) -> Identity:
    """Combines the identities from two rows of one example, in which person, split and subgroups may be empty.

    Raises InputError if the rows disagree on any of them.
    """
    people = {first.person, other.person} - {id_key(first.id)}
    require(len(people) < 2, f"the id {first.id[:40]} has another person at {first.place}.")
    require(len({first.split, other.split} - {""}) < 2, f"the id {first.id[:40]} has another split at {first.place}.")
    for name, value in first.subgroups.items():
        column = "visit" if name == VISIT else name
        agrees = len({value, other.subgroups[name]} - {""}) < 2
        require(agrees, f"the id {first.id[:40]} has another {column} at {first.place}. Give each visit its own id.")
    subgroups = {name: value or other.subgroups[name] for name, value in first.subgroups.items()}
    person = min(people, default=first.person)
    return dataclasses.replace(first, person=person, split=first.split or other.split, subgroups=subgroups)


def _cell(cell: str, column: str, manifest: Path, config: ClipDataConfig) -> str | Path:
    """Returns the file that a cell names, or else its words, or an empty string if the value is missing."""
    if column in ("face", "audio", "video"):
        return "" if is_missing(cell, config.unassessed) else beside(manifest, cell, column)
    if cell.lower().endswith(_TEXT_FILES if column == "text" else _TEXT_FILES[:-1]):
        return beside(manifest, cell, column)
    is_other_file = (names_a_file(cell) and cell.lower().endswith(_OTHER_FILES)) or is_a_path(cell, manifest)
    require(not is_other_file, f"column {column} names a {Path(cell).suffix} file. Give the words, a .txt or a .docx.")
    return "" if is_blank(cell, config.unassessed) else cell
