"""Prepared corpora: TFDS datasets of ArrayRecord files in the cache, read without TensorFlow."""

import contextlib
import io
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import filelock
import tensorflow_datasets as tfds

from psych_core.runtime.cache import cache_folder, digest
from psych_core.runtime.progress import say

FORMAT_VERSION = 1
Record = dict[str, Any]
Records = Callable[[Counter[str]], Iterable[Record]]
T = TypeVar("T")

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


def open_prepared(
    kind: type[CorpusBuilder], records: Records, fingerprint: str, read: Callable[[Any, Counter[str]], T]
) -> T:
    """Calls `read` with a corpus's records, in order, and its counts.

    The corpus is prepared first if the cache lacks it or holds a damaged copy. Its folder is named for
    `fingerprint` and the format's version, so a copy of other files or in another format is never opened.
    """

    def prepare_and_read() -> T:
        builder = kind(records, data_dir=folder)
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS announces a download, and there is none.
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        return read(builder.as_data_source(split="corpus"), Counter(builder.info.metadata["counts"]))

    folder = cache_folder("corpora") / digest([FORMAT_VERSION, fingerprint])[:32]
    with filelock.FileLock(f"{folder}.lock"):
        if (folder / "whole").exists():
            try:
                return prepare_and_read()
            except Exception:  # TFDS, protobuf and ArrayRecord raise many kinds of error for a damaged file.
                say("Warning: the prepared copy of the corpus is damaged and is made again.")
        shutil.rmtree(folder, ignore_errors=True)
        result = prepare_and_read()
        (folder / "whole").touch()
        return result
