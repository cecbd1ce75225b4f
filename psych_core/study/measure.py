"""The verb `measure`: a table of named clinical measures, which needs no labels and no training."""

from pathlib import Path
from typing import Any

import pandas as pd

from psych_core.config import EACH_ID_A_PERSON
from psych_core.data import statement
from psych_core.data.examples import DEMO
from psych_core.errors import require
from psych_core.files.outputs import Output
from psych_core.files.writing import as_csv
from psych_core.measures.dictionary import dictionary
from psych_core.runtime.progress import say
from psych_core.study.method import MethodSpec
from psych_core.study.plan import with_encoder_settled, with_names_hidden


def measure(method: MethodSpec, config: Any, output: str | Path | None) -> pd.DataFrame:
    """Returns each example's id and measures, and writes them to `output` with their dictionary beside it."""
    outputs = []
    if output:
        path = Path(output)
        require(path.suffix.lower() == ".csv", f"output: {output} must end in .csv.")
        files = path, path.with_stem(f"{path.stem}_dictionary")
        outputs = [Output(file, "measure", [config.data.path]) for file in files]
    # Nothing is split, so it does no harm if some ids are one person's.
    config = config.replace({"data.person_pattern": config.data.person_pattern or EACH_ID_A_PERSON})
    corpus = method.read_unlabelled(config)
    say(corpus.summary())
    statement.show(corpus.examples.account)
    config, languages = with_encoder_settled(corpus, config)
    measures = method.measures(with_names_hidden(corpus, config, languages), config)
    table = pd.DataFrame({"id": corpus.examples.ids}).join(measures)
    if corpus.examples.source == DEMO:
        table["synthetic"] = True
    for destination, content in zip(outputs, (table, dictionary(measures)), strict=False):
        destination.write(as_csv(content))
        say(f"Wrote {destination.path}.")
    return table
