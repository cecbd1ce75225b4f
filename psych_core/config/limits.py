"""Sets limits on the size of input. Each limit is far above what real corpora need."""

from psych_core.errors import require

FILE_BYTES = 256 * 2**20  # This limits a table, transcript, workbook or document, once unpacked.
RECORDING_BYTES = 512 * 2**20  # This limits a file of features, and a member of an archive.
ARCHIVE_BYTES = 16 * 2**30  # This limits the unpacked size of a whole archive.
ROWS = 200_000
CELLS_IN_A_ROW = 50  # A table with the most rows may have this many filled cells in a row, on average.
COLUMNS = 16_384
# Objects and lists take the memory of parsed JSON. They are counted before parsing, which rows cannot be.
JSON_OBJECTS = 5_000_000
TURNS = 5_000
CHARACTERS = 2_000_000  # This limits one transcript.
FRAMES = 1_000_000  # This limits one clip, and is nearly three hours of MFCCs.
FEATURES = 8_192
CLIPS = 1_000  # This limits one example.


def check(place: str, amount: float, limit: int, unit: str) -> None:
    """Raises InputError if `amount` exceeds `limit`. The message names the `place` and the `unit` that is counted."""
    require(amount <= limit, f"{place} has more than {limit:,} {unit}, which is the limit.".lstrip())
