"""Looks up a method's estimators by the names of their variants."""

import fnmatch
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from psych_core.errors import require_choice
from psych_core.estimators.interface import Estimator


@dataclass(frozen=True)
class Registry:
    """The estimators of one method, by the names of its variants and baselines.

    Attributes:
        estimators: Maps a variant's name, or a pattern such as `no_task_*`, to a function that builds its estimator
            from the config. Variants with the same function are fitted in one call.
        baselines: The names of the estimators that every experiment fits, for its models to beat.
        baseline_fields: The prefixes of the config fields that change what a baseline predicts.
        has_baseline: Tells whether a config provides what the named baseline needs.
        ignores: Gives the prefixes of the config fields that a variant does not read. A sweep over such a field
            trains the variant only once.
        variants: Gives the names of the variants that a config asks for in a corpus.
    """

    estimators: Mapping[str, Callable[[Any], Estimator]]
    baselines: tuple[str, ...]
    baseline_fields: tuple[str, ...]
    has_baseline: Callable[[str, Any], bool] = lambda name, config: True
    ignores: Callable[[str], tuple[str, ...]] = lambda variant: ()
    variants: Callable[[Any, Any], tuple[str, ...]] = lambda config, corpus: config.variants

    def check(self, variant: str) -> None:
        """Raises `InputError` unless `variant` is a name that a config's `variants` may list."""
        choices = [name for name in self.estimators if name not in self.baselines]
        require_choice("variants", self._entry(variant), choices)

    def estimator(self, variant: str, config: Any) -> Estimator:
        """Builds the estimator of a variant or a baseline."""
        require_choice("variant", self._entry(variant), self.estimators)
        return self.estimators[self._entry(variant)](config)

    def groups(self, variants: Sequence[str]) -> list[list[str]]:
        """Groups the variants that share an estimator, and so are fitted in one call."""
        groups: dict[Any, list[str]] = {}
        for variant in variants:
            groups.setdefault(self.estimators[self._entry(variant)], []).append(variant)
        return list(groups.values())

    def _entry(self, variant: str) -> str:
        """Returns the name or pattern in `estimators` that matches a variant, or the variant itself if none does."""
        if variant in self.estimators:
            return variant
        return next((pattern for pattern in self.estimators if fnmatch.fnmatchcase(variant, pattern)), variant)
