"""The verb `predict`: a table of scores or classes for new people."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from psych_core.data import statement
from psych_core.errors import require
from psych_core.estimators.interface import Corpus, Explainer
from psych_core.evaluation.outcome import PredictionRule
from psych_core.files.outputs import Output
from psych_core.files.writing import absolute
from psych_core.runs.folder import RunFolder
from psych_core.runtime.cache import keeping_nothing
from psych_core.runtime.progress import say
from psych_core.study import screening, serving
from psych_core.study.method import Evidence, NewInput, Source
from psych_core.study.study import Study


@keeping_nothing()
def predict(
    study: Study,
    source: Source | Sequence[str],
    variant: str | None,
    evidence: bool,
    page: str | Path | None,
    overrides: Mapping[str, Any] | None,
) -> pd.DataFrame:
    """Returns a row of predictions for each new example. `Experiment.predict` describes the arguments."""
    variant = serving.chosen_variant(study, variant, evidence)
    config = serving.config_for_input(study, variant, overrides)
    page_output = _open_page(study.folder, page, source) if evidence and page else None
    corpus = study.method.read_new(study, NewInput(source, variant, config, labelled=False))
    statement.show(corpus.examples.account)
    rule = serving.prediction_rule(study, variant)
    screened = screening.screen(study, variant, config, corpus)
    reasons = screened.reasons
    table = _predictions(study, variant, rule, config, corpus, screened)
    if evidence and corpus.usable.any():
        explained = _evidence(study, variant, rule, config, corpus)
        columns = explained.columns
        for name, column in columns.items():
            table[name] = column.mask(reasons != "", np.nan if column.dtype.kind == "f" else "")
        if page_output:
            require(explained.page, "page: only a model of transcripts has a page of evidence.")
            page_output.write(explained.page(table).encode() if explained.page else b"")
    table["warning"] = screened.column
    cautions = screening.cautions(study, variant)
    for caution in cautions:
        say(caution)
    on_rows = [" ".join(filter(None, [note, *cautions])) for note in study.method.notes_on_rows(study, variant, corpus)]
    notes = np.where(reasons == "", np.array(on_rows, object), reasons)
    if notes.any():
        table["note"] = notes
    if study.folder.manifest["synthetic"]:
        say("Warning: this model was trained on SYNTHETIC demo data; its predictions mean nothing for real people.")
        table["synthetic"] = True
    table.attrs["variant"] = variant
    return table


def _predictions(
    study: Study, variant: str, rule: PredictionRule, config: Any, corpus: Corpus, screened: screening.Screening
) -> pd.DataFrame:
    """Returns `id` with the outcome's columns, which are empty for an example that gets no score."""
    models = "its final model" if config.final else f"{len(rule.runs)} model(s)"
    sentence = f"Predicting with the variant {variant}, from {models}."
    described = serving.chosen_variant(study, None)
    say(sentence if variant == described else f"{sentence} The report describes {described}.")
    reasons = screened.reasons
    _, by_model = serving.predicted(study, variant, rule, config, corpus, reasons == "")
    for warning, count in Counter(filter(None, screened.warnings[reasons == ""])).items():
        say(f"Warning for {count:,} of {len(reasons):,} examples: {warning}")
    for reason, count in Counter(reasons[reasons != ""]).items():
        say(f"No prediction for {count:,} of {len(reasons):,} examples. {reason}")
    columns = study.outcome(variant).columns(by_model, rule)
    return pd.concat([pd.DataFrame({"id": corpus.examples.ids}), columns], axis=1)


def _evidence(study: Study, variant: str, rule: PredictionRule, config: Any, corpus: Corpus) -> Evidence:
    """Asks a variant's models what drove their predictions for a corpus."""
    (estimator, names), *others = serving.estimators_by_setting(study, variant, rule, config, corpus)
    assert isinstance(estimator, Explainer)
    if others:
        say(f"The evidence is from the {len(names)} model(s) with the setting that tune chose most often.")
    effects = estimator.explain(map(study.folder.model, names), corpus)
    return study.method.evidence(study, variant, corpus, effects)


def _open_page(folder: RunFolder, page: str | Path, source: Any) -> Output:
    """Opens the output for a page of evidence. It holds transcript text, which a run folder never does."""
    is_inside = folder.path in absolute(page).parents
    require(not is_inside, f"output: evidence holds transcript text, so it cannot go in {folder.path}.")
    return Output(page, "predict", [source] if isinstance(source, str | os.PathLike) else [])
