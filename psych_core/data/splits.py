"""Makes splits and cross-validation folds that keep each person on one side."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int
from sklearn.model_selection import StratifiedKFold

from psych_core.config import ExperimentConfig
from psych_core.errors import require

Rows = Int[np.ndarray, "_"]
SPLITS = ("train", "dev", "test", "calibration")
FINAL = 2**16  # This is the index of the final model's fold, which has no test rows.


def _no_rows() -> Rows:
    return np.zeros(0, int)


@dataclass(frozen=True)
class Fold:
    """One division of a corpus's rows into training, dev, test and calibration sets, for one seed."""

    seed: int
    index: int
    train: Rows
    dev: Rows = field(default_factory=_no_rows)
    test: Rows = field(default_factory=_no_rows)
    calibration: Rows = field(default_factory=_no_rows)

    @property
    def train_and_dev(self) -> Rows:
        """Returns the training and dev rows, whose labels a model may learn from."""
        return np.concatenate([self.train, self.dev])

    @property
    def held_out(self) -> Rows:
        """Returns the rows that get predictions: the dev, test and calibration rows, in that order."""
        return np.concatenate([self.dev, self.test, self.calibration])

    def restricted(self, usable: Bool[np.ndarray, "examples"]) -> "Fold":
        """Returns the same fold without the rows that are not usable."""
        splits = [getattr(self, name) for name in SPLITS]
        return Fold(self.seed, self.index, *(rows[usable[rows]] for rows in splits))


@dataclass(frozen=True)
class Run:
    """One variant trained on one fold.

    Attributes:
        variant: The variant's name.
        fold: The rows that it is trained and scored on.
        arm: In a sweep, the suffix of the variant's name, such as `[model.width=100]`.
        changes: The fields in which the run's config differs from its estimator's. Only a `JoinsArms` gets any.
        trial: Under `tune`, the name of the setting that was chosen for the run, such as `[trial 2]`.
    """

    variant: str
    fold: Fold
    arm: str = ""
    changes: Mapping[str, Any] = field(default_factory=dict, compare=False)
    trial: str = field(default="", compare=False)

    @property
    def name(self) -> str:
        """Returns the run's name, such as `full/seed0-fold1`, which is unique in an experiment."""
        return run_name(self.variant + self.arm, self.fold.seed, self.fold.index)


def run_name(variant: str, seed: int, fold: int) -> str:
    """Returns the name that a run has in messages and in the run folder."""
    return f"{variant}/final" if fold == FINAL else f"{variant}/seed{seed}-fold{fold}"


def make_folds(examples: pd.DataFrame, config: ExperimentConfig) -> list[Fold]:
    """Splits a corpus by person, and returns the folds of every seed.

    `examples` has the columns `person`, `stratum`, `labelled` and `split`, which is empty if the corpus has no split.
    A corpus's own split is taken as it is, and only a missing dev set is drawn from its training people.
    """
    people = _strata(examples)
    needed = max(config.folds + 1, 4)
    require(len(people) >= needed, f"Splitting needs at least {needed} people with labels; there are {len(people)}.")
    folds = []
    for seed in config.seeds:
        for index, split in enumerate(_with_test_rows(examples, people, config, seed)):
            shares = {}
            if not (split == "dev").any():
                shares["dev"] = config.data.dev_fraction
            if config.uncertainty.level:
                shares["calibration"] = config.uncertainty.calibration_fraction
            pool = people[people.index.isin(examples.person[split == "train"])]
            drawn = _draw(pool, shares, np.random.default_rng([seed, index, 2]))
            split = split.where(split != "train", [drawn.get(person, "train") for person in examples.person])
            split = split.where(examples.labelled | (split == "test"), "")
            require((split == "train").sum() >= 2, "Fewer than two labelled rows are left for training.")
            folds.append(Fold(seed, index, *(np.flatnonzero(split == name) for name in SPLITS)))
    return folds


def final_fold(examples: pd.DataFrame, config: ExperimentConfig) -> Fold:
    """Returns the fold of the final model, which has every labelled row and no test rows.

    As in any fold, some people form a dev set, which a network uses for early stopping.
    """
    seed = config.seeds[0]
    dev = _draw(_strata(examples), {"dev": config.data.dev_fraction}, np.random.default_rng([seed, FINAL]))
    is_dev = examples.person.isin(dev)
    return Fold(seed, FINAL, np.flatnonzero(examples.labelled & ~is_dev), np.flatnonzero(examples.labelled & is_dev))


def _strata(examples: pd.DataFrame) -> pd.Series:
    """Returns the most common stratum of each person who has a label."""
    return examples[examples.labelled].groupby("person").stratum.agg(lambda s: s.mode()[0])


def _with_test_rows(examples: pd.DataFrame, people: pd.Series, config: ExperimentConfig, seed: int) -> list[pd.Series]:
    """Sets the test rows aside, and returns for each fold a series with the name of each row's split.

    They are a site, or come from stratified cross-validation by person, from the corpus's own split, or else from one
    random draw.
    """
    if config.hold_out == "sites":
        sites = sorted(set(examples.site[examples.labelled]))
        return [((examples.site == site) & examples.labelled).map({True: "test", False: "train"}) for site in sites]
    if config.folds:
        require(people.value_counts().max() >= config.folds, f"No class has as many as {config.folds} people.")
        splitter = StratifiedKFold(config.folds, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # A small class misses some folds.
            tests = [people.index[test] for _, test in splitter.split(people, pd.factorize(people)[0])]
        return [(examples.person.isin(test) & examples.labelled).map({True: "test", False: "train"}) for test in tests]
    if (examples.split != "").any():
        return [examples.split]
    shares = {"test": config.data.test_fraction, "dev": config.data.dev_fraction}
    drawn = _draw(people, shares, np.random.default_rng([seed, 3]))
    return [examples.person.map(drawn).fillna("train").where(examples.labelled, "")]


def _draw(strata: pd.Series, shares: dict[str, float], random: np.random.Generator) -> dict[str, str]:
    """Draws people at random for each split, and returns the split of each person who was drawn.

    A split gets its share of every stratum, and at least one person, as long as one is left for training.
    """
    drawn: dict[str, str] = {}
    for _, members in strata.groupby(strata):
        remaining = random.permutation(members.index.to_numpy()).tolist()
        for split, share in shares.items():
            count = min(max(round(share * len(members)), 1), len(remaining) - 1)
            drawn |= dict.fromkeys(remaining[:count], split)
            remaining = remaining[count:]
    return drawn
