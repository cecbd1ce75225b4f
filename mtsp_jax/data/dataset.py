"""The form in which interviews are cached."""

from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from psych_core.data.builder import CorpusBuilder


class Interviews(CorpusBuilder):
    """The TFDS dataset of any MTSP corpus, with a record for each interview.

    A turn contains no line break, so the turns, roles and speakers are each stored as lines of one text.
    """

    FEATURES: ClassVar[dict[str, Any]] = {
        "id": tfds.features.Text(),
        "turns": tfds.features.Text(),
        "roles": tfds.features.Text(),
        "speakers": tfds.features.Text(),
        "times": tfds.features.Tensor(shape=(None,), dtype=np.float64, encoding=tfds.features.Encoding.BYTES),
        "fillers": tfds.features.Tensor(shape=(None,), dtype=np.int32, encoding=tfds.features.Encoding.BYTES),
        "scores": tfds.features.Tensor(shape=(None,), dtype=np.float32, encoding=tfds.features.Encoding.BYTES),
        "total": np.float32,
    }
