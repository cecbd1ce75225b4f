"""A method's estimators by the names of their variants."""

import fnmatch
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from psych_core.errors import require_choice
from psych_core.estimators.interface import Estimator


@dataclass(frozen=True)
class Registry:
    """A method's estimators.

    Attributes:
        estimators: From a variant's name, or a pattern such as `no_task_*`, to a function of the config. Variants
            with the same function are fitted in one call.
        baselines: The estimators that every experiment fits, for its models to beat.
        baseline_fields: The config fields, by how they start, that change what a baseline predicts.
        has_baseline: Whether a config has what one of `baselines` needs.
        ignores: The config fields, by how they start, that a variant does not read. A sweep of one trains it once.
        variants: The names that a config's `variants` stand for in a corpus.
    """

    estimators: Mapping[str, Callable[[Any], Estimator]]
    baselines: tuple[str, ...]
    baseline_fields: tuple[str, ...]
    has_baseline: Callable[[str, Any], bool] = lambda name, config: True
    ignores: Callable[[str], tuple[str, ...]] = lambda variant: ()
    variants: Callable[[Any, Any], tuple[str, ...]] = lambda config, corpus: config.variants

    def check(self, variant: str) -> None:
        """Refuses a name that a config cannot ask for."""
        choices = [name for name in self.estimators if name not in self.baselines]
        require_choice("variants", self._entry(variant), choices)

    def estimator(self, variant: str, config: Any) -> Estimator:
        """The estimator of a variant or a baseline."""
        require_choice("variant", self._entry(variant), self.estimators)
        return self.estimators[self._entry(variant)](config)

    def groups(self, variants: Sequence[str]) -> list[list[str]]:
        """The variants that share an estimator."""
        groups: dict[Any, list[str]] = {}
        for variant in variants:
            groups.setdefault(self.estimators[self._entry(variant)], []).append(variant)
        return list(groups.values())

    def _entry(self, variant: str) -> str:
        if variant in self.estimators:
            return variant
        return next((pattern for pattern in self.estimators if fnmatch.fnmatchcase(variant, pattern)), variant)
