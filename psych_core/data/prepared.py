"""Prepared corpora: TFDS datasets of ArrayRecord files in the cache, read without TensorFlow."""

import contextlib
import dataclasses
import io
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import filelock
import tensorflow_datasets as tfds

from psych_core.config import DataConfig
from psych_core.runtime.cache import cache_folder, digest, file_digest
from psych_core.runtime.progress import say

FORMAT_VERSION = 4
# Every other field of `data`, and so any new one, counts as changing what is read from a file.
_NOT_FOR_READING = ("path", "dev_fraction", "test_fraction", "subgroup_columns", "speakers", "memory_gb")
Record = dict[str, Any]
Records = Callable[[Counter[str]], Iterable[Record]]

tfds.disable_progress_bar()


class CorpusBuilder(tfds.core.ShardBasedBuilder):
    """Builds the records that `records` yields, counting what it drops. A subclass gives their features.

    `GeneratorBasedBuilder` would shuffle them, which past 1 GB needs TensorFlow.
    """

    VERSION = tfds.core.Version(f"{FORMAT_VERSION}.0.0")
    FEATURES: ClassVar[dict[str, Any]]

    def __init__(self, records: Records, *, data_dir: Path) -> None:
        self._records = records
        super().__init__(data_dir=data_dir, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict(self.FEATURES)
        return tfds.core.DatasetInfo(builder=self, features=features, metadata=tfds.core.MetadataDict())

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, Any]:
        return {"corpus": [self._examples]}

    def _examples(self) -> Iterator[tuple[int, Record]]:
        counts: Counter[str] = Counter()
        for number, record in enumerate(self._records(counts)):
            yield number, record
            record.clear()  # TFDS keeps every record until the shard ends, only to count them.
        self.info.metadata["counts"] = dict(+counts)


def cache_key(fingerprint: str, files: Iterable[Path], config: DataConfig) -> str:
    """A hash of all that decides a corpus's records. A file's name counts, since it chooses the reader."""
    fields = {name: value for name, value in dataclasses.asdict(config).items() if name not in _NOT_FOR_READING}
    return digest([fingerprint, [file.name for file in files], fields])


def open_prepared(kind: type[CorpusBuilder], records: Records, key: str) -> tuple[Any, Counter[str]]:
    """A corpus's records, in order, and its counts.

    The corpus is prepared first if the cache lacks it, or holds a copy whose files have changed since. Its folder
    is named for `key` and the format's version, so a copy of other files or in another format is never opened.
    """
    folder = cache_folder("corpora") / digest([FORMAT_VERSION, key])[:32]
    seal = folder / "checksum"
    with filelock.FileLock(f"{folder}.lock"):
        is_whole = seal.exists() and seal.read_bytes() == _checksum(folder)
        if not is_whole:
            if seal.exists():
                say("Warning: the prepared copy of the corpus is damaged and is made again.")
            shutil.rmtree(folder, ignore_errors=True)
        builder = kind(records, data_dir=folder)
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS announces a download, and there is none.
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        if not is_whole:
            seal.write_bytes(_checksum(folder))
        return builder.as_data_source(split="corpus"), Counter(builder.info.metadata["counts"])


def _checksum(folder: Path) -> bytes:
    return digest([file_digest(file) for file in sorted(folder.glob("*/**/*")) if file.is_file()]).encode()
