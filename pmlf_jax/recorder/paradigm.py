"""Reads and checks a paradigm file, which lists the tasks, their clips and stimuli, and the interface's words."""

import difflib
import json
import re
import tomllib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
from PIL import Image

from psych_core.errors import InputError, Problems, placed, require
from psych_core.files.cells import plain
from psych_core.files.reading import beside, existing, read_text
from psych_core.media.sound import open_media

FORMAT_VERSION = 1
LONGEST_SECONDS = 1200  # No clip is longer. A clip that waits for a button ends by itself at this length.
_WORDS_BY_LANGUAGE: dict[str, dict[str, str]] = {
    file.stem: json.loads(file.read_bytes()) for file in (Path(__file__).parent / "words").glob("*.json")
}
WORDS = _WORDS_BY_LANGUAGE["en"]
_PLAYABLE = {
    "video": (".mp4", ".m4v", ".webm"),
    "sound": (".wav", ".mp3", ".m4a", ".ogg", ".flac"),
    "pictures": (".jpg", ".jpeg", ".png", ".gif", ".webp"),
}
# A clip that does not set one of these fields inherits it from its task.
_SHARED = {"instructions": str, "seconds": float, "speech": bool}
_CLIP = _SHARED | {"video": str, "sound": str, "pictures": list, "text": str}
_TASK = _SHARED | {"name": str, "clips": list}
_FILE = {"format_version": int, "title": str, "language": str, "consent": str, "tasks": list, "words": dict}
_KINDS = {str: "text in quotes", float: "a number", int: "a whole number", bool: "true or false", list: "a list"}


@dataclass(frozen=True)
class Clip:
    """One clip that a participant is to record.

    Attributes:
        task: The name of its task.
        number: Its number within the task, from 1.
        instructions: What the participant is asked to do.
        seconds: Its length, or 0 if a button ends it.
        speech: Whether the participant speaks, so that the voice is used.
        text: The text that is shown as a stimulus, if any.
        kind: What `files` are: `video`, `sound` or `pictures`. It is empty if there are none.
        files: The stimulus files.
        has_sound: Whether the stimulus has sound.
    """

    task: str
    number: int
    instructions: str
    seconds: float
    speech: bool
    text: str
    kind: str
    files: tuple[Path, ...]
    has_sound: bool


@dataclass(frozen=True)
class Paradigm:
    """The content of a paradigm file: the consent text, every clip in order, and the interface's words.

    `untranslated` names the words that are in English although the paradigm is in another language.
    """

    title: str
    language: str
    consent: str
    clips: tuple[Clip, ...]
    words: dict[str, str]
    untranslated: tuple[str, ...] = ()


def template() -> str:
    """Returns the text of a paradigm file with the paper's five tasks, for a researcher to edit."""
    words = "\n".join(f"# {name} = {json.dumps(text, ensure_ascii=False)}" for name, text in WORDS.items())
    return (Path(__file__).parent / "paradigm.toml").read_text("utf-8").replace("# WORDS", words)


def read_paradigm(name: str | Path) -> Paradigm:
    """Reads a paradigm file, and raises one InputError with a line for each mistake in it."""
    path = existing(name, "paradigm")
    with placed(str(path)):
        try:
            fields = _checked_fields(tomllib.loads(read_text(path, "utf-8")), _FILE, "consent", "tasks")
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"not valid TOML: {error}.") from None
        is_known = fields.get("format_version", FORMAT_VERSION) <= FORMAT_VERSION
        require(is_known, f"its format_version is newer than {FORMAT_VERSION}. Upgrade mtsp-pmlf-jax.")

    clips, problems, names = [], Problems(), Counter[str]()
    with problems.at(f"{path}, words"):
        _checked_fields(fields.get("words", {}), dict.fromkeys(WORDS, str))
    for place, entry in enumerate(fields["tasks"], 1):
        with problems.at(f"{path}, task {place}"):
            task = _checked_fields(entry, _TASK, "name", "clips")
            names[plain(task["name"])] += 1
            require(plain(task["name"]) and names[plain(task["name"])] == 1, "its name must differ from the others'.")
            for number, clip_entry in enumerate(task["clips"], 1):
                with problems.at(f"{path}, task {task['name']}, clip {number}"):
                    clips.append(_clip(task, number, _checked_fields(clip_entry, _CLIP), path))
    problems.check()
    language = fields.get("language", "en")
    built_in = _WORDS_BY_LANGUAGE.get(re.split("[-_]", language.lower())[0], {})
    words = built_in | {name.lower(): text for name, text in fields.get("words", {}).items()}
    title, untranslated = (
        fields.get("title", (WORDS | words)["title"]),
        tuple(name for name in WORDS if name not in words),
    )
    return Paradigm(title, language, fields["consent"], tuple(clips), WORDS | words, untranslated)


def _checked_fields(entry: Any, kinds: dict[str, type], *required: str) -> dict[str, Any]:
    """Returns a TOML table's fields with lower-case names, after checking them against the types in `kinds`.

    Raises InputError if a field is unknown or has the wrong type, or if a `required` one is missing or empty.
    """
    require(isinstance(entry, dict), 'expected fields, such as { text = "Hello" }.')
    fields = {name.lower(): value for name, value in entry.items()}
    for name, value in fields.items():
        require(name in kinds, f"{name} is not a field here.{_hint(name, kinds)}")
        fits = type(value) is kinds[name] or (kinds[name] is float and type(value) is int)
        require(fits, f"{name} must be {_KINDS.get(kinds[name], 'a table')}.")
    for name in required:
        require(fields.get(name), f"{name} is missing or empty.")
    return fields


def _hint(name: str, names: Collection[str]) -> str:
    """Returns a sentence that suggests the closest of `names` to a misspelt name, or an empty string."""
    return "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, names, 1))


def _clip(task: dict[str, Any], number: int, clip_fields: dict[str, Any], paradigm: Path) -> Clip:
    """Builds and checks a clip from its fields and those of its task. Stimulus paths start from the paradigm file."""
    fields = {name: task[name] for name in _SHARED if name in task} | clip_fields
    kinds = [kind for kind in _PLAYABLE if kind in fields]
    require(len(kinds) < 2, f"it has {' and '.join(kinds)}. Give it one of them.")
    kind = kinds[0] if kinds else ""
    names = fields["pictures"] if kind == "pictures" else [fields[key] for key in kinds]
    require(not kind or (names and all(isinstance(name, str) for name in names)), "pictures must list files' names.")
    files = tuple(beside(paradigm, name, kind).resolve() for name in names)
    lengths_and_sounds = [_probe_stimulus(file, kind) for file in files]
    length, has_sound = lengths_and_sounds[0] if files else (0.0, False)
    seconds = float(fields.get("seconds", length))
    require(seconds == 0 or 0.5 <= seconds <= LONGEST_SECONDS, f"seconds must be 0, or from 0.5 to {LONGEST_SECONDS}.")
    require(seconds or len(files) < 2, "several pictures need seconds, which they share equally.")
    instructions, text = fields.get("instructions", ""), fields.get("text", "")
    require(instructions or text or files, "it has neither instructions nor a stimulus.")
    return Clip(task["name"], number, instructions, seconds, fields.get("speech", False), text, kind, files, has_sound)


def _probe_stimulus(file: Path, kind: str) -> tuple[float, bool]:
    """Returns a stimulus's length in seconds and whether it has sound, after checking that a browser can play it."""
    require(file.suffix.lower() in _PLAYABLE[kind], f"{file}: a browser needs {kind} as {', '.join(_PLAYABLE[kind])}.")
    if kind == "pictures":
        try:
            with Image.open(file) as picture:
                picture.load()
        except OSError:
            raise InputError(f"{file} is not a picture, or is damaged.") from None
        return 0.0, False
    with open_media(file, f"{kind} file") as container:
        streams = container.streams.video if kind == "video" else container.streams.audio
        require(streams and streams[0].codec_context, f"{file} has no {kind}.")
        codec = streams[0].codec_context.codec.canonical_name
        is_playable = kind == "sound" or codec in ("h264", "vp8", "vp9", "av1")
        require(is_playable, f"{file} is coded as {codec}, which not every browser plays. Save it as H.264.")
        return round((container.duration or 0) / av.time_base, 2), bool(container.streams.audio)
