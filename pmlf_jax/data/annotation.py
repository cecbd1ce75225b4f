"""PMLF's stages of `launch.annotate`: descriptions for stage 1, transcripts, faces, and the zero-shot baseline."""

import dataclasses
import functools
import io
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io.wavfile

from pmlf_jax.config import Config
from pmlf_jax.data.clip_reader import Cells, ClipReader, has_sound_track, sound_of, video_of
from pmlf_jax.data.features.descriptions import names_a_diagnosis
from pmlf_jax.data.folder import FROM_FOLDER
from pmlf_jax.data.inspections import VOICE, inspect_face, inspect_missing_sound
from pmlf_jax.data.manifest import cells_of, columns_read, open_manifest
from pmlf_jax.data.sources import load_corpus
from psych_core.data import owners, statement
from psych_core.data.account import Account
from psych_core.data.examples import DEMO, Identity
from psych_core.data.folders.names import Known
from psych_core.data.inspections import Inspection, of_sound
from psych_core.data.prepared import note_recordings
from psych_core.data.scales.scale import load_scale
from psych_core.errors import placed, require
from psych_core.estimators.predictions import Predictions
from psych_core.files.cells import id_key, is_empty, plain
from psych_core.files.outputs import Output
from psych_core.files.reading import beside, existing
from psych_core.files.tables import Table
from psych_core.llm.client import WRITTEN_BY, Answers, ask, one_answer, prompt
from psych_core.llm.server import BadReply, Content, Endpoint
from psych_core.llm.video import frame_parts
from psych_core.media.sound import RATE, Sound
from psych_core.speech import transcriber as speech

_PROMPTS = Path(__file__).parent.parent / "prompts"
_MEANINGS = {"hc": "healthy", "md": "major depression", "anx": "an anxiety disorder", "sc": "schizophrenia"}


def describe(config: Config, endpoint: Endpoint, frames: int, folder: Path) -> tuple[pd.DataFrame, Answers]:
    """Asks a vision-language model to describe each `video` of a manifest that has no description.

    No prompt contains a label.

    Args:
        config: The experiment, whose `data.path` names the manifest.
        endpoint: The model's server.
        frames: The number of frames of each video that the model is shown.
        folder: The folder in which the caller will save the new manifest. Its paths are relative to this folder.

    Returns:
        The manifest with the descriptions filled in, and the model's answers and failures.
    """
    require(frames > 0, "frames must be at least 1.")
    table = _manifest(config)
    requests = {}
    for row, video in _files(table, "video", unless="description").items():
        task = table.rows[row]["task"]
        text = prompt(_PROMPTS, endpoint, f"describe_{plain(task)}", "describe")(task=task)
        requests[row] = functools.partial(_with_frames, text, [video], frames)

    def note_owner(row: int, key: str) -> None:
        identity = _identity(table, row, config)
        owners.record(owners.origin_of(config.data.path), [(identity.id, identity.person, [key])])

    answers = ask(endpoint, requests, _parse_description, note_owner)
    return _with_written_column(table, folder, "description", answers.values, endpoint.model), answers


def transcribe(config: Config, model: str, language: str, folder: Path) -> tuple[pd.DataFrame, Answers]:
    """Transcribes with Whisper each recording of a manifest that has no text.

    Returns the manifest with the text filled in and its paths relative to `folder`, and the answers and failures.
    """
    table = _manifest(config)
    cells = _cells(table, config)
    sounds = {row: sound_of(row_cells) for row, row_cells in enumerate(cells) if "text" not in row_cells}
    files = {row: file for row, file in sounds.items() if file and has_sound_track(file)}
    _note_recordings(table, files, config)
    cells_by_file = {file: cells[row] for row, file in files.items()}
    data = dataclasses.replace(config.data, transcriber=model, language=language)
    reader = ClipReader(list(cells_by_file.values()), data, None, config.diarize)
    reader.refuse_two_voices()
    answers = speech.transcribe(list(cells_by_file), lambda file: reader.participants_words(cells_by_file[file]))
    words = {row: answers.values[file] for row, file in files.items() if file in answers.values}
    return _with_written_column(table, folder, "text", words, model), answers


def recordings_by_id(config: Config) -> dict[str, list[Path]]:
    """Returns the recordings of each example in the manifest or the folder at `data.path`."""
    table, by_id = _manifest(config, labelled=False), defaultdict(list)
    sounds = {row: sound_of(cells) for row, cells in enumerate(_cells(table, config))}
    files = {row: file for row, file in sounds.items() if file and has_sound_track(file)}
    _note_recordings(table, files, config)
    for row, file in files.items():
        by_id[_identity(table, row, config).id].append(file)
    return by_id


def faces(config: Config, model: str, features: Output) -> tuple[pd.DataFrame, Counter[str]]:
    """Writes a CSV and a WAV for each video into `features`, and returns the manifest to save beside that folder.

    The manifest is for sharing, so it has only the columns that training reads, and no video's name.
    """
    account = Account(_path(config))
    table = _manifest(config, account)
    scale = load_scale(config.scale, config.data.encoding) if config.scale else None
    training_columns = columns_read(table, config.data, scale)
    cells = _cells(table, config)
    if table.find("video"):
        for number, file in _files(table, "video", unless="face").items():
            cells[number] = {"face": file} | dict(cells[number])
    videos = {number: video for number, video in enumerate(map(video_of, cells)) if video}
    require(videos, f"{table.name} names no video, in a column face or video.")
    _note_recordings(table, videos, config)
    reader = ClipReader(cells, config.data, model, dataclasses.replace(config.diarize, speakers=0))
    reader.prepare()
    copy = _with_paths_relative_to(table, Path(features.path.parent))
    face, audio = (table.find(name) or name for name in ("face", "audio"))
    features.write_folder({})

    def saved(name: str, content: bytes) -> str:
        features.add(name, content)
        return f"{features.path.name}/{name}"

    cut_off = set()
    for number, video in videos.items():
        with placed(table.rows[number].place):
            track = reader.track(video)
            inspections = [inspect_face(track)]
            copy.loc[number, face] = (
                saved(f"{number + 1}.csv", track.file.read_bytes()) if track.frames_with_face else ""
            )
            if sound_of(cells[number]) == video:
                content, inspection = _wav(video)
                inspections.append(inspection)
                copy.loc[number, audio] = saved(f"{number + 1}.wav", content) if content else ""
        for inspection in inspections:
            account.inspected(video, inspection)
            cut_off |= {id_key(table.rows[number][config.data.id_column])} if inspection.is_cut_off else set()
    statement.warn(account)
    is_whole = [id_key(row[config.data.id_column]) not in cut_off for row in table.rows]
    counts = Counter({"videos read": len(videos), "examples left out, since a video is cut off": len(cut_off)})
    return copy.loc[is_whole, [name for name in copy if plain(name) in training_columns]].fillna(""), +counts


def _identity(table: Table, row: int, config: Config) -> Identity:
    """Returns the id and the person of a manifest's row."""
    name = table.rows[row][config.data.id_column]
    return Identity(name, table.rows[row][config.data.person_column] or name)


def _note_recordings(table: Table, files: Mapping[int, Path], config: Config) -> None:
    """Records whose recording each row's file is, so that what is cached from it can be forgotten on request."""
    recordings = ((_identity(table, row, config), [file]) for row, file in files.items())
    note_recordings(owners.origin_of(config.data.path), recordings)


def _wav(video: Path) -> tuple[bytes, Inspection]:
    """Returns a video's sound as a WAV file's bytes, which are empty if it has none, and what was found in it."""
    if not has_sound_track(video):
        return b"", inspect_missing_sound(video)
    sound, content = Sound(video), io.BytesIO()
    scipy.io.wavfile.write(content, RATE, sound.whole())
    return b"" if sound.survey.is_silent else content.getvalue(), of_sound(sound.survey, VOICE)


def _cells(table: Table, config: Config) -> list[Cells]:
    """Returns the files and words that each row of a manifest names."""
    cells = []
    for row in table.rows:
        with placed(row.place):
            cells.append(cells_of(row, table, config.data))
    return cells


def diagnose(config: Config, endpoint: Endpoint, frames: int) -> tuple[pd.DataFrame, Answers]:
    """Asks a language model for each example's class, which is the zero-shot baseline.

    The model is given the example's words and, unless `frames` is 0, that many frames of each of its videos. Returns a
    table of predictions, which are 0 or 1, and the model's answers and failures.
    """
    require(not config.scale, "scale: diagnose gives classes, and not a scale's scores.")
    known = Known(classes=config.classes)
    corpus = load_corpus(config.data.path, config.data, config.face_model, known, diarize=config.diarize)
    statement.warn(corpus.examples.account)
    fill = prompt(_PROMPTS, endpoint, "diagnose")
    classes, videos = corpus.classes, defaultdict(list)
    if frames:
        table = _manifest(config)
        for row, video in _files(table, "video").items():
            videos[id_key(table.rows[row][config.data.id_column])].append(video)
    class_list = ", ".join(
        f"{name} ({_MEANINGS[plain(name)]})" if plain(name) in _MEANINGS else name for name in classes
    )
    requests = {}
    for row, (name, words) in enumerate(zip(corpus.examples.ids, corpus.words_by_example(), strict=True)):
        if words or videos[id_key(name)]:
            requests[row] = functools.partial(
                _with_frames, fill(classes=class_list, transcript=words), videos[id_key(name)], frames
            )
    require(requests, "diagnose needs text as words, or --frames and a video column.")
    answers = ask(
        endpoint,
        requests,
        functools.partial(_parse_class, classes),
        lambda row, key: corpus.examples.note_owners({row: [key]}),
    )
    answers.failures.update({row: "without words" for row in range(len(corpus.labels)) if row not in requests})
    rows = list(answers.values)
    truth = corpus.truth()
    chosen = np.eye(len(classes))[list(answers.values.values())]
    predictions = Predictions(truth.ids[rows], classes, truth.truth[rows], chosen).long().assign(variant="zero_shot")
    if corpus.examples.source == DEMO:
        predictions["synthetic"] = True
    return predictions, answers


def _path(config: Config) -> Path:
    require(config.data.path, "data.path must name a manifest or a folder of recordings for this stage.")
    return existing(config.data.path, "data.path")


def _manifest(config: Config, account: Account | None = None, labelled: bool = True) -> Table:
    """Opens the manifest or the folder of recordings that `data.path` names.

    The warnings on what is left out are printed at once, unless the caller has an account to add more to.
    """
    opened = account or Account(_path(config))
    with statement.warning_before_a_refusal(opened):
        table = open_manifest(_path(config), config.data, opened, Known(classes=config.classes), labelled)
    if not account:
        statement.warn(opened)
    return table


def _files(table: Table, column: str, unless: str | None = None) -> dict[int, Path]:
    """Returns the files that a column names, by row number, except in rows where the column `unless` is filled."""
    table.column(column)  # This raises InputError if the column is missing.
    files = {}
    for number, row in enumerate(table.rows):
        if not is_empty(row[column]) and not row[unless]:
            with placed(row.place):
                files[number] = beside(Path(table.name), row[column], column)
    return files


def _with_frames(text: str, videos: Sequence[Path], frames: int) -> Content:
    """Returns the content of a request: `frames` frames of each video, followed by the prompt's text."""
    parts = [part for video in videos for part in frame_parts(video, frames)]
    return [*parts, {"type": "text", "text": text}] if parts else text


def _parse_description(reply: str) -> str:
    """Returns a model's description on one line, or raises BadReply if it names a diagnosis."""
    if names_a_diagnosis(reply):
        raise BadReply("naming a diagnosis")
    return " ".join(reply.split())


def _parse_class(classes: Sequence[str], reply: str) -> int:
    """Returns the position in `classes` of the one class that a model's JSON reply names, or raises BadReply."""
    keys = [plain(name) for name in classes]

    def read(answer: Mapping[str, object]) -> int:
        named = plain(str(answer.get("group")).partition(" (")[0])
        if named not in keys:
            raise BadReply("out of range")
        return keys.index(named)

    return one_answer(reply, read)


def _with_paths_relative_to(table: Table, folder: Path) -> pd.DataFrame:
    """Returns a copy of a manifest for saving in `folder`, with its paths rewritten to start from there."""

    def moved(name: str, cell: str) -> str:
        is_text_file = name in ("text", "description") and cell.lower().endswith((".txt", ".lab", ".docx", ".npy"))
        if is_text_file or (name in ("face", "audio", "video") and not is_empty(cell)):
            return os.path.relpath(Path(table.name).parent.resolve() / cell.replace("\\", "/"), folder)
        return cell

    copy = pd.DataFrame([{name: moved(plain(name), row[name]) for name in table.columns if name} for row in table.rows])
    if FROM_FOLDER in table.notes:
        # A manifest's `video` column is read only if there is no `face` or `audio` column, so both are filled in.
        copy["face"] = copy.video
        audio_files = []
        for audio, video in zip(copy.audio, copy.video, strict=True):
            uses_sound_track = not audio and video and has_sound_track((folder / video).resolve())
            audio_files.append(video if uses_sound_track else audio)
        copy["audio"] = audio_files
    return copy


def _with_written_column(
    table: Table, folder: Path, column: str, written: Mapping[int, str], model: str
) -> pd.DataFrame:
    """Returns a copy of a manifest for saving in `folder`, with the texts that a model wrote in one column.

    `written` has the texts by row number. A second column, `<column>_source`, names the model in those rows.
    """
    copy = _with_paths_relative_to(table, folder)
    name, source = table.find(column) or column, f"{column}_source"
    copy[name] = [written.get(number, old) for number, old in enumerate(copy.get(name, [""] * len(copy)))]
    copy[source] = [WRITTEN_BY + model if n in written else row[source] for n, row in enumerate(table.rows)]
    return copy
