"""Keeps the cache of prepared corpora, and the log of what came to light while each was read."""

import contextlib
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from psych_core.config import DataConfig, DiarizeConfig
from psych_core.config.roles import READING, fields_with
from psych_core.data import owners
from psych_core.data.account import Account
from psych_core.data.examples import Identity
from psych_core.data.inspections import Inspection
from psych_core.files.tables import FRAME
from psych_core.runtime.cache import Fingerprint, cache_folder, digest, entry_to_write, file_digest, is_keeping_nothing
from psych_core.runtime.progress import say

FORMAT_VERSION = 9
Record = dict[str, Any]


@dataclass
class Log:
    """What came to light while a corpus's files were read. It is cached with the records.

    Attributes:
        counts: How much was dropped or changed, by description.
        inspections: What was found in each recording, after the recording's position in the list of files.
        dropped: The ids of the examples that are left out as a whole, with the reason.
    """

    counts: Counter[str] = field(default_factory=Counter)
    inspections: list[tuple[int, Inspection]] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)

    @contextlib.contextmanager
    def entered_in(self, account: Account, files: Sequence[Path]) -> Iterator[None]:
        """Enters the log in an account when the block ends, even if the corpus is refused there."""
        try:
            yield
        finally:
            account.counts.update(+self.counts)
            for number, inspection in self.inspections:
                account.inspected(files[number], inspection)
            account.leave_out_examples(self.dropped)


Records = Callable[[], Iterable[Record]]


def origin_of(path: str, fingerprint: Fingerprint) -> str:
    """Returns the name under which the caches know the corpus at `data.path`.

    A demo has no path and is named by its content, so that no demo replaces another.
    """
    if not path:
        return fingerprint.content[:32]
    return owners.IN_MEMORY if path == FRAME else owners.origin_of(path)


def note_recordings(origin: str, recordings: Iterable[tuple[Identity, Iterable[Path]]]) -> None:
    """Records whose recordings these are, so that their faces, transcripts and embeddings can be forgotten."""
    if is_keeping_nothing():
        return
    examples = []
    for identity, files in recordings:
        if hashes := [file_digest(file) for file in files]:
            examples.append((identity.id, identity.person, [*hashes, *map(owners.text_key, hashes)]))
    owners.record(origin, examples)


def cache_key(files: Iterable[Path], config: DataConfig, diarize: DiarizeConfig) -> str:
    """Returns a hash of the file names and config fields that decide how a corpus's content is read.

    A file's name counts because it chooses the reader.
    """
    fields = {name: getattr(config, name) for name in fields_with(READING, config)}
    return digest([[file.name for file in files], fields, diarize.speakers])


def open_prepared(kind: type, records: Records, log: Log, origin: str, content: str, key: str) -> Any:
    """Returns a corpus's records in order. The corpus is prepared first if the cache lacks it.

    A copy replaces the earlier ones of its origin that have other content, so that a person who is taken out of the
    corpus is taken out of the prepared copies too.

    Args:
        kind: The `CorpusBuilder` of the method's records.
        records: Reads the corpus, and fills `log`.
        log: An empty log. If the corpus need not be read, it is filled from the cache.
        origin: The caches' name for the place that the corpus comes from.
        content: The hash of the corpus's files and labels.
        key: The corpus's `cache_key`.
    """
    copies = entry_to_write("corpora", origin) / kind.__name__
    same_content = copies / digest([FORMAT_VERSION, content])[:32]
    folder = same_content / key[:32]
    checksum_file = folder / "checksum"
    with filelock.FileLock(f"{copies.parent}.lock"):
        if not is_keeping_nothing():
            _remove_copies_without_origin()
        for earlier in set(copies.glob("*")) - {same_content}:
            shutil.rmtree(earlier)
        is_whole = checksum_file.exists() and checksum_file.read_bytes() == _checksum(folder)
        if not is_whole:
            if checksum_file.exists():
                say("Warning: the prepared copy of the corpus is damaged and is made again.")
            shutil.rmtree(folder, ignore_errors=True)
        builder = kind(records, log, data_dir=folder)
        source = builder.opened()
        if not is_whole:
            checksum_file.write_bytes(_checksum(folder))
        next(iter(source), None)  # An open file stays readable if another process replaces this copy.
        stored = builder.info.metadata
        log.counts, log.dropped = Counter(stored["counts"]), stored["dropped"]
        log.inspections = [(number, Inspection(*fields)) for number, fields in stored["inspections"]]
        return source


def _remove_copies_without_origin() -> None:
    """Deletes what earlier releases prepared, which is never read again and may hold people who have withdrawn."""
    for checksum_file in cache_folder("corpora").glob("*/checksum"):
        shutil.rmtree(checksum_file.parent, ignore_errors=True)


def _checksum(folder: Path) -> bytes:
    return digest([file_digest(file) for file in sorted(folder.glob("*/**/*")) if file.is_file()]).encode()
