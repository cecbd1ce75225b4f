"""Writes and opens a corpus as a TFDS dataset of ArrayRecord files, without TensorFlow."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds

from psych_core.data.prepared import FORMAT_VERSION, Log, Record, Records

tfds.disable_progress_bar()


class CorpusBuilder(tfds.core.ShardBasedBuilder):
    """Builds the records that `records` yields, and stores the `log` that it fills. A subclass gives their features.

    `GeneratorBasedBuilder` would shuffle them, which past 1 GB needs TensorFlow.
    """

    VERSION = tfds.core.Version(f"{FORMAT_VERSION}.0.0")
    FEATURES: ClassVar[dict[str, Any]]

    def __init__(self, records: Records, log: Log, *, data_dir: Path) -> None:
        self._records, self._log = records, log
        super().__init__(data_dir=data_dir, file_format="array_record")

    def opened(self) -> Any:
        """Returns the records in order, after writing them if the folder lacks them."""
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS announces a download, and there is none.
            self.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        return self.as_data_source(split="corpus")

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict(self.FEATURES)
        return tfds.core.DatasetInfo(builder=self, features=features, metadata=tfds.core.MetadataDict())

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, Any]:
        return {"corpus": [self._examples]}

    def _examples(self) -> Iterator[tuple[int, Record]]:
        """Yields the numbered records, and then stores the log in the dataset's metadata."""
        for number, record in enumerate(self._records()):
            yield number, record
            record.clear()  # TFDS keeps every record until the shard ends, only to count them.
        self.info.metadata.update(vars(self._log))
