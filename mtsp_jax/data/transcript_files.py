"""From a transcript's file, in any format, to turns."""

import io
import re
from collections import Counter
from pathlib import Path

import docx

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data import daic, pdch
from mtsp_jax.data.entries import Entry
from mtsp_jax.data.transcripts import INTERVIEWER, Segmenter, Turn
from psych_core.data import limits, tables
from psych_core.data.archives import check_expansion, read_members
from psych_core.data.cells import number
from psych_core.data.files import decode, read_bytes
from psych_core.errors import InputError, placed, require

ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz")
SUFFIXES = (".txt", ".docx", *tables.SUFFIXES, *ARCHIVE_SUFFIXES)
TEXT_COLUMNS = ("text", "value", "utterance", "content", "transcript")
SPEAKER_COLUMNS = ("speaker", "role")
_ELLIE_PROMPT = re.compile(r"^\w+ \((.+)\)$")  # DAIC-WOZ writes `tag3 (the spoken words)`.


class TurnReader:
    """Reads, cuts and cleans transcripts, and adds to `counts` what it removes."""

    def __init__(self, config: InterviewDataConfig, counts: Counter[str]) -> None:
        self._config, self._counts = config, counts
        self._segmenter = Segmenter(config.interviewer_names, config.participant_names, config.max_turn_characters)

    def __call__(self, entry: Entry) -> list[Turn]:
        turns = self._from_text(entry.text) + [turn for file in entry.files for turn in self._from_file(file)]
        require(turns, "the transcript is empty.")
        limits.check("the transcript", len(turns), limits.TURNS, "turns")
        return turns

    def _from_text(self, text: str) -> list[Turn]:
        limits.check("the transcript", len(text), limits.CHARACTERS, "characters")
        return self._segmenter(text, self._counts)

    def _from_file(self, file: Path) -> list[Turn]:
        suffix = file.suffix.lower()
        require(suffix in SUFFIXES, f"{file}: a transcript must be one of {', '.join(SUFFIXES)}.")
        if suffix in ARCHIVE_SUFFIXES:
            members = read_members(file, [daic.TRANSCRIPT], limits.FILE_BYTES)
            require(members, f"{file} holds no transcript.")
            return self._from_table(*members[daic.TRANSCRIPT])
        if suffix in tables.SUFFIXES:
            return self._from_table(str(file), read_bytes(file))
        if suffix == ".docx":
            return self._from_text(_document_text(file))
        text = decode(read_bytes(file), file, self._config.encoding)
        limits.check(str(file), len(text), limits.CHARACTERS, "characters")
        return self._from_text(pdch.without_times(text) if Path(file.name.lower()).match(pdch.CHUNKS) else text)

    def _from_table(self, name: str, content: bytes) -> list[Turn]:
        """A row for each turn, in the file's order: E-DAIC's times are not monotonic."""
        config = self._config
        expected = [*TEXT_COLUMNS, config.text_column, *SPEAKER_COLUMNS, "confidence", "start_time"]
        table = tables.parse_table(content, name, expected, config.encoding)
        limits.check(name, len(table.rows), limits.TURNS, "turns")
        text, speaker = table.column(config.text_column, *TEXT_COLUMNS), table.find(*SPEAKER_COLUMNS)
        limits.check(name, sum(len(row[text]) for row in table.rows), limits.CHARACTERS, "characters")
        pieces = []
        for row in table.rows:
            with placed(row.place):
                if config.min_confidence and number(row["confidence"], "confidence") < config.min_confidence:
                    self._counts["turns under data.min_confidence dropped"] += 1
                    continue
            role = self._segmenter.role(row[speaker])
            pieces.append(Turn(_ELLIE_PROMPT.sub(r"\1", row[text]) if role == INTERVIEWER else row[text], role))
        return self._segmenter.refine(pieces, self._counts)


def _document_text(file: Path) -> str:
    """A Word file's paragraphs and table rows. A row's first cell may name the speaker."""
    content = read_bytes(file)
    check_expansion(content, file)
    try:
        blocks = list(docx.Document(io.BytesIO(content)).iter_inner_content())
    except (KeyError, ValueError, SyntaxError):
        raise InputError(f"{file} is not a Word document, or is damaged.") from None
    lines = []
    for block in blocks:
        if isinstance(block, docx.table.Table):
            lines += [": ".join(cell.text.rstrip(":： ") for cell in row.cells if cell.text) for row in block.rows]
        else:
            lines.append(block.text)
    return "\n".join(lines)
