"""A sweep changes one field at a time. Each value is an arm, which trains every variant."""

from typing import Generic, NamedTuple, TypeVar

from psych_core.config import ExperimentConfig
from psych_core.errors import require
from psych_core.fields import dotted

C = TypeVar("C", bound=ExperimentConfig)

# These decide which examples there are and how they are split, which all arms of a run folder share.
_SHARED = (
    *("method", "variants", "seeds", "folds", "sweep", "scale", "uncertainty.", "data.path", "data.demo_"),
    *("data.item_columns", "data.total_column"),
    *("data.id_column", "data.person_column", "data.subgroup_columns", "data.dev_fraction", "data.test_fraction"),
)


class Arm(NamedTuple, Generic[C]):
    """A config, and what its variants add to their names, such as `[model.width=100]`."""

    suffix: str
    config: C

    def reference_suffix(self, reference_fields: tuple[str, ...]) -> str:
        """An arm has references of its own if it changes one of those fields, and else shares the config's."""
        return self.suffix if self.suffix.removeprefix("[").startswith(reference_fields) else ""


def arms(config: C) -> list[Arm[C]]:
    """The arms of `config.sweep`. When several fields are swept, the setting that they share has no suffix."""
    found = {} if config.sweep else {"": config}
    for entry in config.sweep:
        field, _, text = (part.strip() for part in entry.partition("="))
        require(text, f"sweep: {entry!r} must be like model.width=100,200.")
        require(not field.startswith(_SHARED), f"sweep: {field} cannot vary within one run folder.")
        separator = "|" if "|" in text or isinstance(dotted(config).get(field), tuple) else ","
        for value in map(str.strip, text.split(separator)):
            changed = config.replace({field: value})
            found["" if changed == config and len(config.sweep) > 1 else f"[{field}={value}]"] = changed
    return [Arm(*arm) for arm in sorted(found.items(), key=lambda arm: bool(arm[0]))]


def split_name(variant: str) -> tuple[str, str]:
    """A variant's own name and its arm's suffix."""
    name, bracket, rest = variant.partition("[")
    return name, bracket + rest
