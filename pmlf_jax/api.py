"""Training, predicting, evaluating and exporting from Python."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np
import pandas as pd
from etils import epath
from ml_collections import ConfigDict

from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Corpus, Facts
from pmlf_jax.data.inputs import as_in_training
from pmlf_jax.data.sources import load_corpus, read_corpus
from pmlf_jax.estimators.format_1 import upgrade
from pmlf_jax.estimators.registry import ESTIMATORS, REGISTRY
from pmlf_jax.estimators.tabular import StatisticsTable
from pmlf_jax.estimators.two_stages import TwoStages
from pmlf_jax.estimators.variants import VARIANTS
from pmlf_jax.report.outcome import ClassOutcome
from pmlf_jax.report.sections import linear_note, report_sections
from pmlf_jax.report.severity import severity_sections
from psych_core.data.tables import FRAME
from psych_core.errors import require
from psych_core.report.page import Section
from psych_core.runs import experiment, export, format_1, validation
from psych_core.runs.estimator import Estimator
from psych_core.runs.experiment import Plan
from psych_core.runs.fitted import Fitted
from psych_core.runs.outcome import Outcome
from psych_core.runs.serving import ServingFolder
from psych_core.runs.sweeps import split_name
from psych_core.runtime.cache import keeping_nothing
from psych_core.runtime.progress import say
from psych_core.scales.outcome import ScaleOutcome
from psych_core.training.own_models import FromFlax, FromSklearn

__all__ = ["ESTIMATORS", "Experiment", "from_flax", "from_sklearn", "load", "prepare", "train"]


class Experiment(ServingFolder[Config]):
    """A finished PMLF run folder, or an exported model."""

    _config_type = Config
    _facts_type = Facts
    _registry = REGISTRY

    @keeping_nothing()
    def predict(
        self,
        path: str | Path | pd.DataFrame | Sequence[str],
        variant: str | None = None,
        *,
        evidence: bool = False,
        overrides: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Classifies a manifest's or a DataFrame's examples, a folder of recordings, one recording, or a list of texts.

        `evidence` adds how far the total or the likeliest class's probability falls without each modality and task.
        An example whose modalities the model was not trained for gets no prediction, and a column `note` says so.
        Nothing of the input stays in the caches.
        """
        variant = self._variant(variant, evidence)
        config, facts = self._arm(variant, overrides), self._facts_of(variant)
        if not isinstance(path, str | os.PathLike | pd.DataFrame):
            require(len(facts.tasks) == 1, "The model has several tasks, so give a DataFrame with a column task.")
            columns = {config.data.id_column: range(1, len(path) + 1), config.data.text_column: list(path)}
            path = pd.DataFrame(columns).assign(task=facts.tasks[0])
        corpus = _new_corpus(path, config, facts, labelled=False)
        say(corpus.examples.summary("examples", "seconds recorded"))
        table, reasons = self._table_of_predictions(variant, config, corpus)
        if evidence:
            hidden = [*facts.modalities, *(f"task_{task}" for task in facts.tasks)]
            effects = self._explained(variant, config, corpus)
            table[[f"effect_{name}" for name in hidden]] = np.where((reasons == "")[:, None], effects, np.nan)
        if reasons.any():
            table["note"] = reasons
        return self._marked(table, variant)

    def evaluate(
        self,
        path: str | Path | pd.DataFrame,
        output: str | Path | None = None,
        variant: str | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        other_people: bool = False,
    ) -> validation.Evaluation:
        """Applies the frozen variant and its references to a labelled corpus. `output` is a folder for the report.

        People whom the model was trained on are left out. `other_people` states that equal ids are a coincidence.
        """
        folder = validation.open_output(output, path)
        variant = self._variant(variant)
        config = self._arm(variant, overrides, labelled=True)
        corpus = _new_corpus(path, config, self._facts_of(variant), labelled=True)
        return validation.evaluate(self, self._with_references(variant), config, corpus, folder, other_people)

    def export(self, output: str | Path, variant: str | None = None) -> epath.Path:
        """Writes a folder to hand over, which `load` opens. It has nothing of any one person."""
        return export.export(self, output, self._variant(variant))

    def _why_not_scored(self, variant: str, corpus: Corpus) -> np.ndarray:
        """A model predicts only from the sets of modalities that it was trained for."""
        reasons = super()._why_not_scored(variant, corpus)
        name, facts = split_name(variant)[0], self._facts_of(variant)
        read = set(VARIANTS[name].modalities if name in VARIANTS else facts.modalities)
        trained = [read & set(names.split("+")) for names in facts.modality_sets or ["+".join(facts.modalities)]]
        is_network = isinstance(self._registry.estimator(name, self.config), TwoStages)
        trained_with_gaps = is_network and self._arm_of(variant).config.model.modality_dropout > 0
        for row, names in enumerate(corpus.modality_sets()):
            has = read & set(names.split("+"))
            if not has or not any(has == known or (trained_with_gaps and has < known) for known in trained):
                wanted = " or ".join(dict.fromkeys("+".join(sorted(known)) for known in trained if known))
                given = "+".join(sorted(has)) or "none of them"
                reasons[row] = f"The model was trained for {wanted}, and the input has {given}."
        return reasons

    def _sections(self, compare: Sequence[str | Path]) -> Iterator[Section]:
        scale = self._facts_of("").scale
        return severity_sections(self, scale, compare) if scale else report_sections(self, compare)

    def _note(self, variant: str) -> str:
        return linear_note(variant, self._models(variant))

    def _outcome(self, variant: str = "") -> Outcome:
        if scale := self._facts_of(variant).scale:
            return ScaleOutcome(scale, concordance=True)
        return ClassOutcome(self._facts_of(variant), any(facts.comorbid for facts in self._facts.values()))

    def _upgrade(self, model: format_1.Model) -> Fitted:
        return upgrade(model)


def _new_corpus(path: str | Path | pd.DataFrame, config: Config, facts: Facts, labelled: bool) -> Corpus:
    given = path if isinstance(path, pd.DataFrame) else str(path)
    face_model = config.face_model if "face" in facts.modalities else None
    corpus = load_corpus(given, config.data, face_model, facts.tasks, labelled, facts.scale)
    return as_in_training(corpus, facts, labelled)


def prepare(config: Config | ConfigDict | Mapping[str, Any], embed: bool = False) -> str:
    """Reads and checks the corpus, and returns its summary. `embed` also fills the embedding cache."""
    return Plan(Experiment, Config.of(config), read_corpus).prepare(embed)


def train(
    config: Config | ConfigDict | Mapping[str, Any],
    workdir: str | Path | None = None,
    profile: bool = False,
    *,
    data: pd.DataFrame | None = None,
) -> Experiment:
    """Trains, evaluates and reports into `workdir`, resuming what is there. `data` takes the place of `data.path`."""
    typed = Config.of(config).replace({} if data is None else {"data.path": FRAME})
    return experiment.train(Experiment, typed, functools.partial(read_corpus, frame=data), workdir, profile)


def load(workdir: str | Path) -> Experiment:
    """Opens a run folder or an exported model."""
    return Experiment(workdir)


def from_sklearn(estimator: Any) -> Callable[[Config], Estimator]:
    """A classifier as an entry for `ESTIMATORS`. It learns from the clip statistics that `logistic` has."""
    return lambda config: FromSklearn(estimator, StatisticsTable(config))


def from_flax(module: nn.Module) -> Callable[[Config], Estimator]:
    """The same for a module from (examples, features) to (examples, classes) logits."""
    return lambda config: FromFlax(module, StatisticsTable(config), config)
