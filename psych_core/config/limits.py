"""The largest input that is read. Each limit is far above what real corpora need."""

from psych_core.errors import require

FILE_BYTES = 256 * 2**20  # A table, transcript, workbook or document, once unpacked.
RECORDING_BYTES = 512 * 2**20  # A file of features, and an archive's member.
ARCHIVE_BYTES = 16 * 2**30  # All that an archive unpacks to.
ROWS = 200_000
CELLS_IN_A_ROW = 50  # Filled ones, on average, in a table with the most rows.
COLUMNS = 16_384
JSON_OBJECTS = 5_000_000  # With lists. Rows can be counted only after parsing, and these take the memory.
TURNS = 5_000
CHARACTERS = 2_000_000  # Of one transcript.
FRAMES = 1_000_000  # Of one clip: nearly three hours of MFCCs.
FEATURES = 8_192
CLIPS = 1_000  # Of one example.


def check(place: str, amount: float, limit: int, unit: str) -> None:
    """Raises `InputError` past a limit."""
    require(amount <= limit, f"{place} has more than {limit:,} {unit}, which is the limit.".lstrip())
