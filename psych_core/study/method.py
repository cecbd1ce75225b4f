"""What a method gives the verbs that both methods share."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from etils import epath

from psych_core.config import ExperimentConfig
from psych_core.estimators.registry import Registry
from psych_core.estimators.tabular import Tabular
from psych_core.evaluation.novelty import View
from psych_core.evaluation.outcome import Outcome
from psych_core.report.findings import SectionMaker
from psych_core.runs.folder import RunFolder

if TYPE_CHECKING:
    from psych_core.study.study import Study

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame  # Where a corpus is: a file, a folder or a table in memory.


class NewInput(NamedTuple):
    """People whom a trained variant is to be applied to.

    Attributes:
        source: Their file, folder or table, or a list with a text for each.
        variant: The variant's name.
        config: The variant's config, with what the user has set anew for this input.
        labelled: Whether their labels are to be read too.
    """

    source: Source | Sequence[str]
    variant: str
    config: Any
    labelled: bool


class Evidence(NamedTuple):
    """What drove some predictions: columns to add to them, and a function that makes a page of them if there is one."""

    columns: pd.DataFrame
    page: Callable[[pd.DataFrame], str] | None = None


@dataclass(frozen=True)
class MethodSpec:
    """Everything that differs between MTSP and PMLF outside their models.

    Attributes:
        config_type: The class of its config.
        facts_type: The class of what a run folder records of a corpus.
        registry: Its estimators.
        read: Reads the corpus that a config names, or that a DataFrame holds.
        complete: Adds to a corpus what may have to be asked of a server, such as ratings.
        read_unlabelled: Reads the corpus that a config names, which need not have labels.
        measures: Takes the named measures of each example of a corpus, under a config.
        read_new: Reads new people as the training corpus was read.
        tabular: Lays a corpus out as a table, for a user's own model.
        outcome: Says what is predicted, from the facts of one arm of a sweep and those of all the arms.
        sections: Lists the sections of a folder's report. The first one, the result, is shown even if every run failed.
        note: Says what a reader of a variant's results has to know of it, which is usually nothing.
        why_not_scored: Says for each new example why the variant cannot be applied to it, which is usually nothing.
        notes_on_rows: Says for each new example what a reader of its prediction has to know, which is usually nothing.
        can_apply: Tells whether a corpus has all that a baseline needs.
        views: Gives a corpus's content as some encoders represent it, to tell how far an input lies from it.
        words_by_speaker: Gives the features of the blind baselines that read one speaker's words, by their names.
        evidence: Turns the result of an estimator's `explain` into what `predict` adds.
    """

    config_type: type[ExperimentConfig]
    facts_type: type
    registry: Registry
    read: Callable[[Any, pd.DataFrame | None], Any]
    read_unlabelled: Callable[[Any], Any]
    measures: Callable[[Any, Any], pd.DataFrame]
    read_new: Callable[["Study", NewInput], Any]
    tabular: Callable[[Any], Tabular]
    outcome: Callable[[Any, Sequence[Any]], Outcome]
    sections: Callable[[RunFolder], Sequence[SectionMaker]]
    note: Callable[["Study", str], str]
    why_not_scored: Callable[["Study", str, Any], np.ndarray]
    evidence: Callable[["Study", str, Any, Any], Evidence]
    views: Callable[[Any, Any, Sequence[Any]], dict[str, View]]
    words_by_speaker: Callable[[Any], dict[str, Any]] = lambda corpus: {}
    complete: Callable[[Any, Any], Any] = lambda corpus, config: corpus
    notes_on_rows: Callable[["Study", str, Any], np.ndarray] = lambda study, variant, corpus: np.array([""], object)
    can_apply: Callable[[str, Any], bool] = lambda baseline, corpus: True

    def open_folder(self, workdir: str | Path | epath.Path) -> RunFolder:
        """Opens one of this method's run folders or exports."""
        return RunFolder.open(workdir, self.config_type, self.facts_type)
