"""Expands a config's `sweep` into arms, and its `tune` into a grid of settings.

A sweep changes one field at a time, and each value is an arm. A grid has every combination of its fields' values.
"""

import itertools
import math
from typing import Generic, NamedTuple, TypeVar

from psych_core.config import ExperimentConfig
from psych_core.config.fields import dotted
from psych_core.config.roles import CORPUS, DESIGN, EXECUTION, fields_with
from psych_core.errors import require

C = TypeVar("C", bound=ExperimentConfig)

_MOST_SETTINGS = 1_000


class Arm(NamedTuple, Generic[C]):
    """One arm of a sweep: its config, and the suffix of its variants' names, such as `[model.width=100]`."""

    suffix: str
    config: C

    def baseline_suffix(self, baseline_fields: tuple[str, ...]) -> str:
        """Returns the suffix of this arm's baselines.

        An arm that changes one of `baseline_fields` has its own baselines. Any other shares those without a suffix.
        """
        return self.suffix if self.suffix.removeprefix("[").startswith(baseline_fields) else ""


def arms(config: C) -> list[Arm[C]]:
    """Returns the arms of `config.sweep`, or a single arm without a suffix if nothing is swept.

    When several fields are swept, the unchanged config is one shared arm, which has no suffix and comes first.
    """
    by_suffix = {} if config.sweep else {"": config}
    for entry in config.sweep:
        field, values = _values(config, entry, "sweep")
        require(field not in fields_with(DESIGN, config), f"sweep: {field} cannot vary within one run folder.")
        for value in values:
            changed = config.replace({field: value})
            is_shared = changed == config and len(config.sweep) > 1
            by_suffix["" if is_shared else f"[{field}={value}]"] = changed
    return [Arm(*arm) for arm in sorted(by_suffix.items(), key=lambda arm: bool(arm[0]))]


def grid(config: ExperimentConfig, only: tuple[str, ...] = ("",)) -> list[dict[str, str]]:
    """Returns every combination of the values in `config.tune`, each as a dict by field.

    Only fields that start with a prefix in `only` count. If there are none, the result is one empty setting.
    """
    axes = dict(_values(config, entry, "tune") for entry in config.tune)
    require(len(axes) == len(config.tune), "tune: a field is listed twice.")
    for field in axes:
        require(
            field not in fields_with(CORPUS | DESIGN | EXECUTION, config),
            f"tune: {field} cannot be chosen within a fold. Use sweep for it.",
        )
        require(
            not any(entry.partition("=")[0].strip() == field for entry in config.sweep), f"tune: {field} is swept too."
        )
    require(
        math.prod(map(len, axes.values())) <= _MOST_SETTINGS, f"tune: the grid has over {_MOST_SETTINGS:,} settings."
    )
    axes = {field: values for field, values in axes.items() if f"{field}=".startswith(only)}
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _values(config: ExperimentConfig, entry: str, name: str) -> tuple[str, list[str]]:
    """Splits an entry such as `model.width=100,200` into its field and values. Errors cite the option `name`."""
    field, _, text = (part.strip() for part in entry.partition("="))
    require(text, f"{name}: {entry!r} must be like model.width=100,200.")
    separator = "|" if "|" in text or isinstance(dotted(config).get(field), tuple) else ","
    return field, list(dict.fromkeys(map(str.strip, text.split(separator))))


def split_name(variant: str) -> tuple[str, str]:
    """Splits a name such as `full[model.width=100]` into the variant and its arm's suffix, which may be empty."""
    name, bracket, rest = variant.partition("[")
    return name, bracket + rest
