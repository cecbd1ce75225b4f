"""A sweep changes one field at a time, and each value is an arm. A grid, for `tune`, has every combination."""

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
    """A config, and what its variants add to their names, such as `[model.width=100]`."""

    suffix: str
    config: C

    def baseline_suffix(self, baseline_fields: tuple[str, ...]) -> str:
        """An arm has baselines of its own if it changes one of those fields, and else shares the config's."""
        return self.suffix if self.suffix.removeprefix("[").startswith(baseline_fields) else ""


def arms(config: C) -> list[Arm[C]]:
    """The arms of `config.sweep`. When several fields are swept, the setting that they share has no suffix."""
    found = {} if config.sweep else {"": config}
    for entry in config.sweep:
        field, values = _values(config, entry, "sweep")
        require(field not in fields_with(DESIGN, config), f"sweep: {field} cannot vary within one run folder.")
        for value in values:
            changed = config.replace({field: value})
            found["" if changed == config and len(config.sweep) > 1 else f"[{field}={value}]"] = changed
    return [Arm(*arm) for arm in sorted(found.items(), key=lambda arm: bool(arm[0]))]


def grid(config: ExperimentConfig, only: tuple[str, ...] = ("",)) -> list[dict[str, str]]:
    """The settings of `config.tune`, in its fields that start like any of `only`. Without any, one empty setting."""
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
    field, _, text = (part.strip() for part in entry.partition("="))
    require(text, f"{name}: {entry!r} must be like model.width=100,200.")
    separator = "|" if "|" in text or isinstance(dotted(config).get(field), tuple) else ","
    return field, list(dict.fromkeys(map(str.strip, text.split(separator))))


def split_name(variant: str) -> tuple[str, str]:
    """A variant's own name and its arm's suffix."""
    name, bracket, rest = variant.partition("[")
    return name, bracket + rest
