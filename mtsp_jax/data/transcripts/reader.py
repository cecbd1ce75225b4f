"""Reads an interview's text or files, in any supported format, as turns."""

import dataclasses
import functools
import re
from collections import Counter
from pathlib import Path

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data import daic, pdch
from mtsp_jax.data.entries import Entry
from mtsp_jax.data.transcripts.cleaning import refine
from mtsp_jax.data.transcripts.lines import read_lines
from mtsp_jax.data.transcripts.order import in_spoken_order
from mtsp_jax.data.transcripts.recordings import Recordings, is_recording
from mtsp_jax.data.transcripts.residue import check_format, check_turns
from mtsp_jax.data.transcripts.segments import open_segments, read_segments, starts_with_a_header
from mtsp_jax.data.transcripts.speakers import Speakers
from mtsp_jax.data.transcripts.subtitles import read_subtitles
from mtsp_jax.data.transcripts.titles import without_title
from mtsp_jax.data.transcripts.turns import INTERVIEWER, PARTICIPANT, UNKNOWN, Turn
from psych_core.config import DEFAULT_DIARIZE, DiarizeConfig, limits
from psych_core.data.inspections import Inspection
from psych_core.errors import Empty, placed, require
from psych_core.files import tables
from psych_core.files.archives import read_members
from psych_core.files.cells import plain, unescaped
from psych_core.files.documents import document_text
from psych_core.files.reading import decode, read_bytes
from psych_core.files.tables import Table

ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz")
SUFFIXES = (".txt", ".docx", ".vtt", ".srt", ".lrc", ".cha", *tables.SUFFIXES, *ARCHIVE_SUFFIXES)
_ELLIE_PROMPT = re.compile(r"^\w+ \((.+)\)$")  # DAIC-WOZ writes `tag3 (the spoken words)`.


class TurnReader:
    """Reads transcripts, cuts them into turns and cleans them, and adds what it removes to `counts`.

    Every line, subtitle cue, table row and speaker tag starts a new turn. Text with none of these is cut by sentence.
    """

    def __init__(
        self, config: InterviewDataConfig, counts: Counter[str], diarize: DiarizeConfig = DEFAULT_DIARIZE
    ) -> None:
        self._config = config
        self.recordings = Recordings(config, diarize)
        self._counts = counts
        self._speakers = functools.lru_cache(maxsize=1)(self._new_speakers)

    def __call__(self, entry: Entry, inspections: dict[Path, Inspection]) -> list[Turn]:
        """Returns an interview's turns. Raises InputError if there are none.

        Recordings are transcribed, and what is found in each is added to `inspections`.
        """
        speakers = self._speakers(entry.interviewers, entry.participants)
        turns = self.from_text(entry.text, speakers)
        if entry.rows:
            turns += self.from_rows(entry.rows, speakers)
        elif entry.files and all(map(is_recording, entry.files)):
            for text in self.recordings(entry.identity.id, entry.files, inspections, speakers.role):
                turns += self.from_text(text, speakers)
            self._counts["interviews transcribed by Whisper"] += 1
        else:
            for file in entry.files:
                turns += self._from_file(file, speakers, max((turn.end or 0.0 for turn in turns), default=0.0))
        if not turns:
            raise Empty("the transcript is empty.")
        limits.check("the transcript", len(turns), limits.TURNS, "turns")
        return _with_the_other_role(turns, entry)

    def from_text(self, text: str, speakers: Speakers | None = None, is_file: bool = False) -> list[Turn]:
        """Returns the cleaned turns of a transcript in plain text or in a subtitle format.

        A file may have a title, or be cut off. Any other text may be free writing, and is checked less strictly.
        Raises InputError if the layout is not recognised.
        """
        speakers = speakers or self._speakers((), ())
        limits.check("the transcript", len(text), limits.CHARACTERS, "characters")
        check_format(text)
        utterances = read_subtitles(text, self._counts, is_file)
        if utterances is None:
            utterances = read_lines(text, speakers.is_known, self._counts)
        pieces = speakers.turns(utterances, inner_tags=True)
        if is_file:
            pieces = without_title(pieces, self._counts)
        check_turns(pieces, speakers, is_free_text=not is_file)
        if all(piece.start is not None for piece in pieces):
            pieces = in_spoken_order(pieces, self._counts)
        config = self._config
        return refine(pieces, config.max_turn_characters, self._counts, len(pieces) == 1, config.keep_notes)

    def from_table(self, name: str, content: bytes, speakers: Speakers | None = None) -> list[Turn]:
        """Returns the cleaned turns of a file with a row for each turn, or of a speech recogniser's JSON."""
        return self.from_rows(open_segments(content, name, self._config.text_column, self._config.encoding), speakers)

    def from_rows(self, table: Table, speakers: Speakers | None = None) -> list[Turn]:
        """Returns the cleaned turns of a table whose rows are one interview's. It may have other columns too."""
        config = self._config
        speakers = speakers or self._speakers((), ())
        rows = read_segments(table, config.text_column, config.min_confidence, speakers, self._counts)
        utterances = [row._replace(text=" ".join(unescaped(row.text).split())) for row in rows]
        pieces = []
        for piece in speakers.turns(utterances, inner_tags=False):
            if plain(piece.speaker) == "ellie":
                piece = dataclasses.replace(piece, text=_ELLIE_PROMPT.sub(r"\1", piece.text))
            pieces.append(piece)
        check_turns(pieces, speakers, is_free_text=False)
        pieces = in_spoken_order(pieces, self._counts)
        return refine(pieces, config.max_turn_characters, self._counts, keep_notes=config.keep_notes)

    def _from_file(self, file: Path, speakers: Speakers, seconds_before: float) -> list[Turn]:
        """Returns the cleaned turns of a transcript file, which is read according to its suffix.

        A piece of PDCH has its own clock, and is taken to start where the earlier pieces end, at `seconds_before`.
        """
        suffix = file.suffix.lower()
        require(suffix in SUFFIXES, f"{file}: a transcript must be one of {', '.join(SUFFIXES)}.")
        if suffix in ARCHIVE_SUFFIXES:
            members = read_members(file, [daic.TRANSCRIPT], limits.FILE_BYTES)
            require(members, f"{file} holds no transcript.")
            return self.from_table(*members[daic.TRANSCRIPT], speakers)
        if suffix in tables.SUFFIXES:
            return self.from_table(str(file), read_bytes(file), speakers)
        if suffix == ".docx":
            text = document_text(file, self._counts)
        else:
            limits.check(str(file), file.stat().st_size / 4, limits.CHARACTERS, "characters")
            text = decode(read_bytes(file), file, self._config.encoding)
            if starts_with_a_header(text):
                return self.from_table(str(file), read_bytes(file), speakers)
        with placed(str(file)):
            limits.check("the transcript", len(text), limits.CHARACTERS, "characters")
            if Path(file.name.lower()).match(pdch.CHUNKS):  # Such a piece may begin in the middle of a turn.
                return pdch.with_times(self.from_text(pdch.without_times(text), speakers), text, seconds_before)
            return self.from_text(text, speakers, is_file=True)

    def _new_speakers(self, interviewers: tuple[str, ...], participants: tuple[str, ...]) -> Speakers:
        """Combines one interview's speaker names with those in the config. The interview's take precedence."""
        config = self._config
        named_interviewers = set(map(plain, interviewers))
        default_participants = [name for name in config.participant_names if plain(name) not in named_interviewers]
        return Speakers(
            [*config.interviewer_names, *interviewers], [*default_participants, *participants], config.other_names
        )


def _with_the_other_role(turns: list[Turn], entry: Entry) -> list[Turn]:
    """Gives the missing role to the only unknown speaker, if the interview's row names one side of the dialogue."""
    unknown = {plain(turn.speaker) for turn in turns if turn.speaker and turn.role == UNKNOWN}
    lacking = {INTERVIEWER, PARTICIPANT} - {turn.role for turn in turns}
    if not (entry.interviewers or entry.participants) or len(unknown) != 1 or len(lacking) != 1:
        return turns
    role = lacking.pop()
    return [dataclasses.replace(turn, role=role) if turn.speaker and turn.role == UNKNOWN else turn for turn in turns]
