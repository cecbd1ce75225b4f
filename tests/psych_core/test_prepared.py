import tracemalloc
from typing import ClassVar

import numpy as np
import tensorflow_datasets as tfds

from psych_core.data.builder import CorpusBuilder
from psych_core.data.prepared import Log, open_prepared


class Megabytes(CorpusBuilder):
    FEATURES: ClassVar = {"values": tfds.features.Tensor(shape=(None,), dtype=np.float32, encoding="bytes")}


def test_a_corpus_past_a_gigabyte_is_prepared_in_order_and_in_little_memory():
    log = Log()

    def records():
        for number in range(1100):
            log.counts["made"] += 1
            yield {"values": np.full(2**18, number, np.float32)}

    tracemalloc.start()
    try:
        source = open_prepared(Megabytes, records, log, "origin", "content", "key")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200e6
    assert log.counts == {"made": 1100}
    assert [source[number]["values"][-1] for number in (0, 500, 1099)] == [0, 500, 1099]
