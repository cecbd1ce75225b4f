"""Writes the files about each recording that people correct by hand: who speaks when, and what is said."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from psych_core.config import DiarizeConfig
from psych_core.errors import InputError, listed, require
from psych_core.files.outputs import Output
from psych_core.runtime.progress import bar, say
from psych_core.speech.conversation import UNSURE, Parter
from psych_core.speech.segments import as_rttm


def write_speakers(
    recordings: Mapping[str, Sequence[Path]], config: DiarizeConfig, folder: Path, overwrite: bool
) -> None:
    """Writes an RTTM file for each of some examples' recordings. It is named for the id, or else for the recording."""
    require(config.speakers > 1, "diarize.speakers: say how many people speak, as in --config.diarize.speakers=2.")
    parter, stems = Parter(config), Counter(file.stem for files in recordings.values() for file in files)
    by_name = {}
    for example, files in recordings.items():
        for file in files:
            name = file.stem if stems[file.stem] == 1 else f"{example}/{file.stem}"
            by_name[example if len(files) == 1 else name] = file

    def rttm(name: str) -> str:
        segments, roles, faults = parter(by_name[name], None)
        for fault in (fault for fault in faults if fault != UNSURE):
            say(f"Warning: {by_name[name]} {fault}.")
        named = [segment._replace(speaker=roles.get(segment.speaker, segment.speaker)) for segment in segments]
        return as_rttm(named, by_name[name].stem)

    write_each(list(by_name), rttm, folder, ".rttm", overwrite)


def write_each(names: Sequence[str], text_of: Callable[[str], str], folder: Path, suffix: str, overwrite: bool) -> None:
    """Writes a text for each name into a folder that may hold other files. A corrected file is kept as it is."""
    require(not folder.is_file(), f"output: {folder} is a file. Name a folder.")
    written, kept = 0, []
    for name in bar("Writing", "recording", names, delay=2):
        file = folder / f"{name}{suffix}"
        require(folder.resolve() in file.resolve().parents, f"output: the id {name} is no file name.")
        try:
            output = Output(file, "annotate", overwrite=overwrite)
        except InputError:
            kept.append(file.name)
            continue
        if text := text_of(name):
            output.write(text.encode())
            written += 1
    if kept:
        say(f"Kept {listed(kept)}, which somebody has written or corrected. To replace them, pass --overwrite.")
    print(f"Wrote {written:,} {suffix} files to {folder}. Put a corrected one beside its recording, and it is used.")
