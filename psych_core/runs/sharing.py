"""Removes paths, names and anything else that may identify a person from reports and exports."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from psych_core.config.fields import dotted
from psych_core.config.roles import MODEL_NAME, PRIVATE, fields_with
from psych_core.estimators.sweeps import arms, grid
from psych_core.runtime.folders import names_a_folder

LOCAL_MODEL = "(a local folder)"  # What is shown in place of a model's path.


def shareable_config(config: Any) -> Any:
    """Returns a config without paths and names. `data.path` gets a placeholder, since an empty one means the demo."""
    fields, defaults = dotted(config), dotted(type(config)())
    changes = {name: defaults[name] for name in fields_with(PRIVATE, config)}
    changes |= without_paths({name: fields[name] for name in fields_with(MODEL_NAME, config)}, config)
    changes["data.path"] = config.data.path and "(not exported)"
    return config.replace({name: value for name, value in changes.items() if value != fields[name]})


def without_paths(fields: Mapping[str, str], config: Any) -> dict[str, str]:
    """Returns the fields with a placeholder for each model name that is the path of a local folder."""
    models = fields_with(MODEL_NAME, config)
    return {**fields} | {name: LOCAL_MODEL for name in models if names_a_folder(fields.get(name, ""))}


def shareable_counts(counts: Mapping[str, int]) -> dict[str, int]:
    """Returns the counts from reading a corpus, without warnings, which may name a file, or details in brackets."""
    shown = Counter[str]()
    for reason, count in counts.items():
        if not reason.startswith("Warning: "):
            shown[re.sub(r" \(.*", "", reason)] += count
    return dict(shown)


class Redactor:
    """Hides the paths and names that a sweep or a grid puts into variants' names and into tables."""

    def __init__(self, config: Any) -> None:
        settings = [tuple(arm.suffix[1:-1].split("=", 1)) for arm in arms(config) if arm.suffix]
        settings += [pair for setting in grid(config) for pair in setting.items()]
        private = [
            (field, value)
            for field, value in dict.fromkeys(settings)
            if field in fields_with(PRIVATE, config) or without_paths({field: value}, config) != {field: value}
        ]
        self._shown = {pair: f"(private value {number})" for number, pair in enumerate(private, 1)}

    def __call__(self, text: str) -> str:
        """Returns the text with each private value replaced by a numbered placeholder."""
        for (field, value), shown in self._shown.items():
            text = shown if text == value else text.replace(f"[{field}={value}]", f"[{field}={shown}]")
        return text
