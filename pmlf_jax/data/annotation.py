"""PMLF's stages of `launch.annotate`: descriptions for stage 1, transcripts, faces, and the zero-shot baseline."""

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
from pmlf_jax.data.manifest import cells_of, columns_read, open_manifest
from pmlf_jax.data.sources import load_corpus
from psych_core.data import owners
from psych_core.data.examples import DEMO, Identity
from psych_core.data.prepared import note_recordings
from psych_core.data.scales.scale import load_scale
from psych_core.errors import placed, require
from psych_core.estimators.predictions import Predictions
from psych_core.files.cells import id_key, is_empty, plain
from psych_core.files.outputs import Output
from psych_core.files.reading import beside, existing
from psych_core.files.tables import Table
from psych_core.llm.client import WRITTEN_BY, Answers, ask, json_object, prompt
from psych_core.llm.server import BadReply, Content, Endpoint
from psych_core.llm.video import frame_parts
from psych_core.media.sound import RATE, read_sound
from psych_core.speech import transcriber as speech

_PROMPTS = Path(__file__).parent.parent / "prompts"
_MEANINGS = {"hc": "healthy", "md": "major depression", "anx": "an anxiety disorder", "sc": "schizophrenia"}


def describe(config: Config, endpoint: Endpoint, frames: int, folder: Path) -> tuple[pd.DataFrame, Answers]:
    """The manifest, for saving in `folder`, with a description of each `video`. No prompt sees a label."""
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

    answers = ask(endpoint, requests, _description, note_owner)
    return _copy(table, folder, "description", answers.values, endpoint.model), answers


def transcribe(config: Config, model: str, language: str, folder: Path) -> tuple[pd.DataFrame, Answers]:
    """The manifest, for saving in `folder`, with the words of each sound file that has no text."""
    table = _manifest(config)
    cells = _cells(table, config)
    sounds = {row: sound_of(own) for row, own in enumerate(cells) if "text" not in own}
    files = {row: file for row, file in sounds.items() if file and has_sound_track(file)}
    _note_recordings(table, files, config)
    answers = speech.transcribe(list(dict.fromkeys(files.values())), speech.Transcriber(model, language).words)
    words = {row: answers.values[file] for row, file in files.items() if file in answers.values}
    return _copy(table, folder, "text", words, model), answers


def faces(config: Config, model: str, features: Output) -> tuple[pd.DataFrame, Counter[str]]:
    """Writes a CSV and a WAV for each video into `features`, and returns the manifest to save beside that folder.

    The manifest is for sharing, so it has only the columns that training reads, and no video's name.
    """
    table = _manifest(config)
    scale = load_scale(config.scale, config.data.encoding) if config.scale else None
    wanted = columns_read(table, config.data, scale)
    cells = _cells(table, config)
    for number, file in _files(table, "video", unless="face").items() if table.find("video") else ():
        cells[number] = {"face": file} | dict(cells[number])
    videos = {number: video for number, video in enumerate(map(video_of, cells)) if video}
    require(videos, f"{table.name} names no video, in a column face or video.")
    _note_recordings(table, videos, config)
    reader, counts = ClipReader(cells, config.data, model), Counter[str]()
    reader.prepare()
    copy = _moved(table, Path(features.path.parent))
    face, audio = (table.find(name) or name for name in ("face", "audio"))
    features.write_folder({})

    def saved(name: str, content: bytes) -> str:
        features.add(name, content)
        return f"{features.path.name}/{name}"

    for number, video in videos.items():
        with placed(table.rows[number].place):
            track = reader.track(video, counts)
            counts["videos read"] += 1
            copy.loc[number, face] = saved(f"{number + 1}.csv", track.read_bytes()) if track else ""
            if sound_of(cells[number]) == video:
                copy.loc[number, audio] = saved(f"{number + 1}.wav", _wav(video)) if has_sound_track(video) else ""
    return copy[[name for name in copy if plain(name) in wanted]].fillna(""), counts


def _identity(table: Table, row: int, config: Config) -> Identity:
    name = table.rows[row][config.data.id_column]
    return Identity(name, table.rows[row][config.data.person_column] or name)


def _note_recordings(table: Table, files: Mapping[int, Path], config: Config) -> None:
    recordings = ((_identity(table, row, config), [file]) for row, file in files.items())
    note_recordings(owners.origin_of(config.data.path), recordings)


def _wav(video: Path) -> bytes:
    scipy.io.wavfile.write(content := io.BytesIO(), RATE, read_sound(video, until_damage=True))
    return content.getvalue()


def _cells(table: Table, config: Config) -> list[Cells]:
    cells = []
    for row in table.rows:
        with placed(row.place):
            cells.append(cells_of(row, table, config.data))
    return cells


def diagnose(config: Config, endpoint: Endpoint, frames: int) -> tuple[pd.DataFrame, Answers]:
    """Predictions of 0 or 1 from each example's words and, with `frames`, that many frames of each of its videos."""
    require(not config.scale, "scale: diagnose gives classes, and not a scale's scores.")
    corpus = load_corpus(config.data.path, config.data, config.face_model)
    fill = prompt(_PROMPTS, endpoint, "diagnose")
    classes, videos = corpus.classes, defaultdict(list)
    if frames:
        table = _manifest(config)
        for row, video in _files(table, "video").items():
            videos[id_key(table.rows[row][config.data.id_column])].append(video)
    listed = ", ".join(f"{name} ({_MEANINGS[plain(name)]})" if plain(name) in _MEANINGS else name for name in classes)
    requests = {}
    for row, (name, words) in enumerate(zip(corpus.examples.ids, corpus.words_by_example(), strict=True)):
        if words or videos[id_key(name)]:
            requests[row] = functools.partial(
                _with_frames, fill(classes=listed, transcript=words), videos[id_key(name)], frames
            )
    require(requests, "diagnose needs text as words, or --frames and a video column.")
    answers = ask(
        endpoint,
        requests,
        functools.partial(_group, classes),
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


def _manifest(config: Config) -> Table:
    require(config.data.path, "data.path must name a manifest or a folder of recordings for this stage.")
    return open_manifest(existing(config.data.path, "data.path"), config.data)


def _files(table: Table, column: str, unless: str | None = None) -> dict[int, Path]:
    """The files in a column, by row, except where the column `unless` is filled already."""
    files, _ = {}, table.column(column)
    for number, row in enumerate(table.rows):
        if not is_empty(row[column]) and not row[unless]:
            with placed(row.place):
                files[number] = beside(Path(table.name), row[column], column)
    return files


def _with_frames(text: str, videos: Sequence[Path], frames: int) -> Content:
    parts = [part for video in videos for part in frame_parts(video, frames)]
    return [*parts, {"type": "text", "text": text}] if parts else text


def _description(reply: str) -> str:
    if names_a_diagnosis(reply):
        raise BadReply("naming a diagnosis")
    return " ".join(reply.split())


def _group(classes: Sequence[str], reply: str) -> int:
    answer, keys = plain(str(json_object(reply).get("group")).partition(" (")[0]), [plain(name) for name in classes]
    if answer not in keys:
        raise BadReply("out of range")
    return keys.index(answer)


def _moved(table: Table, folder: Path) -> pd.DataFrame:
    """Paths are relative to a manifest, so those of the copy start from its own folder."""

    def moved(name: str, cell: str) -> str:
        is_text_file = name in ("text", "description") and cell.lower().endswith((".txt", ".docx", ".npy"))
        if is_text_file or (name in ("face", "audio", "video") and not is_empty(cell)):
            return os.path.relpath(Path(table.name).parent.resolve() / cell.replace("\\", "/"), folder)
        return cell

    copy = pd.DataFrame([{name: moved(plain(name), row[name]) for name in table.columns if name} for row in table.rows])
    if FROM_FOLDER in table.notes:  # A manifest uses `video` only by itself.
        copy["face"] = copy.video
        copy["audio"] = [
            own or (video if video and has_sound_track((folder / video).resolve()) else "")
            for own, video in zip(copy.audio, copy.video, strict=True)
        ]
    return copy


def _copy(table: Table, folder: Path, column: str, written: Mapping[int, str], model: str) -> pd.DataFrame:
    copy = _moved(table, folder)
    name, source = table.find(column) or column, f"{column}_source"
    copy[name] = [written.get(number, old) for number, old in enumerate(copy.get(name, [""] * len(copy)))]
    copy[source] = [WRITTEN_BY + model if n in written else row[source] for n, row in enumerate(table.rows)]
    return copy
