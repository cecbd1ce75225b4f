"""Splits and cross-validation folds that keep each person on one side."""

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
FINAL = 2**16  # The index of the fold that has everybody.


def _no_rows() -> Rows:
    return np.zeros(0, int)


@dataclass(frozen=True)
class Fold:
    """Rows of the corpus by their use."""

    seed: int
    index: int
    train: Rows
    dev: Rows = field(default_factory=_no_rows)
    test: Rows = field(default_factory=_no_rows)
    calibration: Rows = field(default_factory=_no_rows)

    @property
    def train_and_dev(self) -> Rows:
        """The rows whose labels a model may learn from."""
        return np.concatenate([self.train, self.dev])

    @property
    def held_out(self) -> Rows:
        """The rows that get predictions, dev rows first."""
        return np.concatenate([self.dev, self.test, self.calibration])

    def restricted(self, usable: Bool[np.ndarray, "examples"]) -> "Fold":
        """The same fold, less the rows that are not usable."""
        splits = [getattr(self, name) for name in SPLITS]
        return Fold(self.seed, self.index, *(rows[usable[rows]] for rows in splits))


@dataclass(frozen=True)
class Run:
    """A variant on a fold. In a sweep, `arm` is what joins the variant's name, such as `[model.width=100]`.

    `changes` are the fields in which its config differs from its estimator's. Only a `JoinsArms` gets any.
    Under `tune`, `trial` names the setting that was chosen for it, such as `[trial 2]`.
    """

    variant: str
    fold: Fold
    arm: str = ""
    changes: Mapping[str, Any] = field(default_factory=dict, compare=False)
    trial: str = field(default="", compare=False)

    @property
    def name(self) -> str:
        """Unique in an experiment."""
        return run_name(self.variant + self.arm, self.fold.seed, self.fold.index)


def run_name(variant: str, seed: int, fold: int) -> str:
    """What a run is called in messages and in the run folder."""
    return f"{variant}/final" if fold == FINAL else f"{variant}/seed{seed}-fold{fold}"


def make_folds(examples: pd.DataFrame, config: ExperimentConfig) -> list[Fold]:
    """Every seed's folds, from the columns `person`, `stratum`, `labelled` and `split` (empty if none is given).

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
    """Every labelled row. As in any fold some people are dev rows, on which a network stops."""
    seed = config.seeds[0]
    dev = _draw(_strata(examples), {"dev": config.data.dev_fraction}, np.random.default_rng([seed, FINAL]))
    is_dev = examples.person.isin(dev)
    return Fold(seed, FINAL, np.flatnonzero(examples.labelled & ~is_dev), np.flatnonzero(examples.labelled & is_dev))


def _strata(examples: pd.DataFrame) -> pd.Series:
    """Each labelled person's commonest stratum."""
    return examples[examples.labelled].groupby("person").stratum.agg(lambda s: s.mode()[0])


def _with_test_rows(examples: pd.DataFrame, people: pd.Series, config: ExperimentConfig, seed: int) -> list[pd.Series]:
    if config.folds:
        require(people.value_counts().max() >= config.folds, f"No class has as many as {config.folds} people.")
        dealer = StratifiedKFold(config.folds, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # A small class misses some folds.
            tests = [people.index[test] for _, test in dealer.split(people, pd.factorize(people)[0])]
        return [(examples.person.isin(test) & examples.labelled).map({True: "test", False: "train"}) for test in tests]
    if (examples.split != "").any():
        return [examples.split]
    shares = {"test": config.data.test_fraction, "dev": config.data.dev_fraction}
    drawn = _draw(people, shares, np.random.default_rng([seed, 3]))
    return [examples.person.map(drawn).fillna("train").where(examples.labelled, "")]


def _draw(strata: pd.Series, shares: dict[str, float], random: np.random.Generator) -> dict[str, str]:
    """Gives each split its share of every stratum's people: at least one, while one is left for training."""
    drawn: dict[str, str] = {}
    for _, members in strata.groupby(strata):
        left = random.permutation(members.index.to_numpy()).tolist()
        for split, share in shares.items():
            count = min(max(round(share * len(members)), 1), len(left) - 1)
            drawn |= dict.fromkeys(left[:count], split)
            left = left[count:]
    return drawn
