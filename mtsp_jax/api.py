"""Training, predicting, evaluating and exporting from Python."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np
import pandas as pd
from etils import epath
from ml_collections import ConfigDict

from mtsp_jax.config import SAME_ENCODER, Config
from mtsp_jax.data.corpus import Corpus, Facts
from mtsp_jax.data.prepared import load_corpus, load_inputs, read_corpus
from mtsp_jax.data.ratings import with_ratings
from mtsp_jax.estimators.format_1 import upgrade, without_unlearned
from mtsp_jax.estimators.rater import ReadsRatings
from mtsp_jax.estimators.registry import ESTIMATORS, REGISTRY
from mtsp_jax.estimators.tabular import MeanEmbeddings
from mtsp_jax.report.evidence import evidence_columns, evidence_page
from mtsp_jax.report.sections import report_sections
from psych_core.data.files import existing
from psych_core.data.splits import make_folds
from psych_core.data.tables import FRAME
from psych_core.errors import require
from psych_core.report.page import Section
from psych_core.runs import experiment, export, format_1, validation
from psych_core.runs.estimator import Estimator
from psych_core.runs.experiment import Plan, with_people_settled
from psych_core.runs.fitted import Fitted, Labelled
from psych_core.runs.serving import ServingFolder
from psych_core.runs.sharing import LOCAL_MODEL
from psych_core.runs.sweeps import split_name
from psych_core.runtime.cache import digest, keeping_nothing
from psych_core.runtime.progress import say
from psych_core.scales.labels import labelled_items
from psych_core.scales.outcome import ScaleOutcome
from psych_core.scales.scale import Scale
from psych_core.scales.unlearned import why_unscored
from psych_core.training.own_models import FromFlax, FromSklearn

__all__ = ["ESTIMATORS", "Experiment", "from_flax", "from_sklearn", "load", "prepare", "train"]


class Experiment(ServingFolder[Config]):
    """A finished MTSP run folder, or an exported model."""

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
        page: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Scores a transcript, a folder of them, a table, a DataFrame or a list of texts.

        `evidence` adds the turns that drove each item; `page` names an HTML file that then marks them up. An item
        that the variant did not learn stays empty, and a column `note` says why. Nothing of the input stays in
        the caches, except a server's answers.
        """
        variant = self._variant(variant, evidence)
        config, facts = self._arm(variant, overrides), self._facts_of(variant)
        scale = facts.scale
        page_output = self._page(page, path) if evidence and page else None
        if not isinstance(path, str | os.PathLike | pd.DataFrame):
            path = pd.DataFrame({"text": list(path)})
            config = config.replace({"data.id_column": "id", "data.text_column": "text"})
        corpus = load_inputs(path, dataclasses.replace(config.data, speakers=facts.speakers), scale)
        corpus = corpus.with_name_mask(facts.name_mask)
        if self._reads_ratings(variant):
            corpus = self._rated(variant, config, corpus)
        say(corpus.summary())

        table, reasons = self._table_of_predictions(variant, config, corpus)
        note = self._served(variant).note
        if evidence:
            effects = self._explained(variant, config, corpus)
            columns = evidence_columns(corpus.turns, effects, scale.names)
            columns[reasons != ""] = ""
            table = table.join(columns)
        if note:
            say(note)
        notes = np.where(reasons == "", note, reasons)
        if corpus.ratings:
            lacks_an_item = np.isnan(corpus.ratings.scores).any(1) & (reasons == "")
            notes[lacks_an_item] = f"An item has no rating, so the total is prorated from the others. {note}".strip()
        if notes.any():
            table["note"] = notes
        if page_output:
            content = evidence_page(table, corpus.turns, effects, scale.names, self.manifest["synthetic"], note)
            page_output.write(content.encode())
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
        config, facts = self._arm(variant, overrides, labelled=True), self._facts_of(variant)
        frame = path if isinstance(path, pd.DataFrame) else None
        name = str(existing(path, "input")) if frame is None else FRAME
        corpus = load_corpus(dataclasses.replace(config.data, path=name, speakers=facts.speakers), facts.scale, frame)
        corpus = corpus.with_name_mask(facts.name_mask)
        variants = self._with_references(variant)
        if self._reads_ratings(variant) or config.rater.has_source:
            corpus = self._rated(variant, config, corpus)
        else:
            variants = [name for name in variants if not self._reads_ratings(name)]
        return validation.evaluate(self, variants, config, corpus, folder, other_people)

    def export(self, output: str | Path, variant: str | None = None) -> epath.Path:
        """Writes a folder to hand over, which `load` opens. It has nothing of any one person."""
        return export.export(self, output, self._variant(variant))

    def _reads_ratings(self, variant: str) -> bool:
        return isinstance(self._registry.estimator(split_name(variant)[0], self.config), ReadsRatings)

    def _rated(self, variant: str, config: Config, corpus: Corpus) -> Corpus:
        """Adds the ratings, which must be from the language model whose habits the variant was calibrated for."""
        name = self._arm(variant).rater.model
        calibrated_for = self._facts_of(variant).rater or (name not in ("", LOCAL_MODEL) and digest(name))

        def check(model: str) -> None:
            require(
                not calibrated_for or model in ("", LOCAL_MODEL) or digest(model) == calibrated_for,
                f"{variant} was calibrated for {name or 'another language model'}, and not for {model}, whose habits "
                "differ. Use that model's ratings, or train again with these.",
            )

        check(config.rater.model)  # Before anything is sent.
        corpus = with_ratings(corpus, config)
        check(corpus.ratings.model if corpus.ratings else "")
        return corpus

    def _why_not_scored(self, variant: str, corpus: Corpus) -> np.ndarray:
        reasons = super()._why_not_scored(variant, corpus)
        if corpus.ratings:
            reasons[~corpus.ratings.has] = "The language model gave no rating."
        return reasons

    @property
    def _scale(self) -> Scale:
        return next(iter(self._facts.values())).scale

    def _labelled(self, *runs: tuple[int, int]) -> Labelled:
        """The items that the training rows of any of these seeds and folds have."""
        train = self.splits[self.splits.split == "train"]
        ids = train.id[pd.MultiIndex.from_frame(train[["seed", "fold"]]).isin(runs)]
        truth = self._truth.loc[ids.unique()].to_numpy()
        return labelled_items(truth[:, :-1], truth[:, -1])

    def _note(self, variant: str) -> str:
        predicted = self._trained.pooled(variant, "dev").prediction[:, :-1]
        labelled = self._labelled(*self._trained.by_variant[variant])
        return why_unscored(variant, np.isfinite(predicted).any(0), labelled, self._scale)

    def _stored_model(self, name: str) -> Fitted:
        fitted = super()._stored_model(name)
        if fitted.labelled:
            return fitted
        seed, fold = map(int, re.findall(r"\d+", name.rpartition("/")[2]))
        return dataclasses.replace(fitted, labelled=self._labelled((seed, fold)))  # Format 1.

    def _upgrade_predictions(self, predictions: pd.DataFrame) -> pd.DataFrame:
        return without_unlearned(predictions, self._labelled, self._scale)

    def _arm(self, variant: str, overrides: Mapping[str, Any] | None = None, labelled: bool = False) -> Config:
        config = super()._arm(variant, overrides, labelled)
        if self.manifest["format_version"] == 1 and "[encoder.name=" in variant:  # There it served `evidence` too.
            config = config.replace({"evidence.encoder": SAME_ENCODER})
        return config

    def _sections(self, compare: Sequence[str | Path]) -> Iterator[Section]:
        return report_sections(self, self._scale, compare)

    def _outcome(self, variant: str = "") -> ScaleOutcome:
        return ScaleOutcome(self._scale)

    def _upgrade(self, model: format_1.Model) -> Fitted:
        return upgrade(model, self._scale)


def prepare(config: Config | ConfigDict | Mapping[str, Any], embed: bool = False) -> str:
    """Reads and checks the corpus, and returns its summary. `embed` also fills the caches of embeddings and ratings."""
    typed = Config.of(config)
    return Plan(Experiment, typed, _read if embed or not typed.rater.endpoint else read_corpus).prepare(embed)


def train(
    config: Config | ConfigDict | Mapping[str, Any],
    workdir: str | Path | None = None,
    profile: bool = False,
    *,
    data: pd.DataFrame | None = None,
) -> Experiment:
    """Trains, evaluates and reports into `workdir`, resuming what is there. `data` takes the place of `data.path`."""
    typed = Config.of(config).replace({} if data is None else {"data.path": FRAME})
    return experiment.train(Experiment, typed, functools.partial(_read, frame=data), workdir, profile)


def load(workdir: str | Path) -> Experiment:
    """Opens a run folder or an exported model."""
    return Experiment(workdir)


def from_sklearn(estimator: Any) -> Callable[[Config], Estimator]:
    """A regressor as an entry for `ESTIMATORS`. A copy learns each item from an interview's mean turn embedding."""
    return lambda config: FromSklearn(estimator, MeanEmbeddings(config))


def from_flax(module: nn.Module) -> Callable[[Config], Estimator]:
    """The same for a module from (interviews, features) to (interviews, items), the logits of each item's range."""
    return lambda config: FromFlax(module, MeanEmbeddings(config), config)


def _read(config: Config, frame: pd.DataFrame | None = None) -> Corpus:
    corpus = read_corpus(config, frame)
    estimators = (REGISTRY.estimator(variant, config) for variant in config.variants)
    if not config.rater.has_source and not any(isinstance(one, ReadsRatings) for one in estimators):
        return corpus
    settled, split_as = with_people_settled(corpus, config)  # A refusal comes before anything is sent.
    make_folds(settled.examples.for_splitting(), split_as)
    return with_ratings(corpus, config)
