"""Reads E-DAIC's face, voice and text as one task that is cut into windows.

The labels are the PHQ-8 scores, or whether the PHQ-8 total is 10 or more.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data.entries import Clip, Index, Source, face_from_csv
from pmlf_jax.data.features import audio
from pmlf_jax.data.features.frames import Frames
from psych_core.config import limits
from psych_core.data import daic
from psych_core.data.account import Account
from psych_core.data.scales.labels import Scores
from psych_core.data.scales.scale import Scale
from psych_core.errors import placed, require
from psych_core.files.archives import read_members
from psych_core.files.cells import number
from psych_core.files.reading import read_bytes
from psych_core.files.tables import parse_table

CLASSES = ("not depressed", "depressed")
_CUTOFF = 10
# The participant's number comes straight before the tool's name. The bags of words have BoVW or BoAW between them.
_FACE, _AUDIO, _TEXT = _PATTERNS = (
    "*[0-9]_openface*pose_gaze_aus.csv",
    "*[0-9]_opensmile*_mfcc.csv",
    "*_transcript.csv",
)
_USES = {_FACE: "face", _AUDIO: "voice", _TEXT: "text"}


def read_edaic(folder: Path, config: ClipDataConfig, account: Account, scale: Scale | None = None) -> Index:
    """Returns the index of the E-DAIC corpus in a folder, labelled with classes or, given `scale`, PHQ-8 scores.

    The class is derived from the PHQ-8 total, because the corpus's own binary column contradicts the total.
    """
    require(not scale or scale.name == "PHQ-8", "scale: E-DAIC has PHQ-8 scores. Set it to phq8.")
    index = Index("E-DAIC", [], [], [])
    loose_files = {pattern: daic.files_by_participant(folder, pattern) for pattern in _PATTERNS}
    archives = daic.files_by_participant(folder, *daic.ARCHIVES)
    without_files = []
    for person in daic.read_participants(folder, config, account):
        files = {
            pattern: by_participant[person.id]
            for pattern, by_participant in loose_files.items()
            if person.id in by_participant
        }
        archive = archives.get(person.id) if len(files) < len(_PATTERNS) else None
        if not files and not archive:
            without_files.append(person.id)
            continue
        read = functools.partial(_windows, files, archive, config)
        uses = [(file, _USES[pattern]) for pattern, file in files.items()] + ([(archive, "archive")] if archive else [])
        index.sources.append(Source(len(index.labels), person.place, read, tuple(file for file, _ in uses)))
        for file, use in uses:
            account.use(file, use, person.id)
        index.identities.append(person.identity)
        index.labels.append(() if scale or math.isnan(person.total) else (CLASSES[person.total >= _CUTOFF],))
        if scale:
            index.scores.append(Scores.of(person.items, person.total))
    account.leave_out_examples(dict.fromkeys(without_files, "its id has no recording"))
    daic.account_for_others(account, {identity.id for identity in index.identities}, *_PATTERNS)
    return index


def _windows(
    files: dict[str, Path], archive: Path | None, config: ClipDataConfig, counts: Counter[str]
) -> Iterator[Clip]:
    """Yields a participant's interview as clips of `window_seconds`, from loose files or else from their archive."""
    contents = {pattern: (str(file), read_bytes(file, limits.RECORDING_BYTES)) for pattern, file in files.items()}
    if archive:
        contents |= read_members(
            archive, [pattern for pattern in _PATTERNS if pattern not in contents], limits.RECORDING_BYTES
        )
    counts["face, audio or text files missing"] += len(_PATTERNS) - len(contents)

    frames_and_rates = {}
    if _FACE in contents:
        frames_and_rates["face"] = (
            face_from_csv(contents[_FACE][1], contents[_FACE][0], config, counts),
            config.face_rate,
        )
    if _AUDIO in contents:
        frames_and_rates["audio"] = (
            audio.read_opensmile(contents[_AUDIO][1], contents[_AUDIO][0], config.encoding, counts),
            audio.FRAMES_PER_SECOND,
        )
    frames: dict[int, dict[str, Frames]] = defaultdict(dict)
    for name, ((values, names, seconds), rate) in frames_and_rates.items():
        window = (np.arange(len(values)) / rate if seconds is None else seconds) // config.window_seconds
        for window_number in np.unique(window):
            frames[int(window_number)][name] = Frames(values[window == window_number], names)

    words: dict[int, list[str]] = defaultdict(list)
    if _TEXT in contents:
        table = parse_table(contents[_TEXT][1], contents[_TEXT][0], ["text", "start_time"], config.encoding)
        text = table.column("text")
        for row in table.rows:
            with placed(row.place):
                start = np.nan_to_num(number(row["start_time"], "Start_Time"))
            words[int(start // config.window_seconds)].append(row[text])
    for window_number in sorted(frames.keys() | words.keys()):
        yield Clip("Interview", frames[window_number], "\n".join(words[window_number]).strip())
