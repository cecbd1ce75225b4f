"""Sets the fields of nested dataclasses from dictionaries, and from text typed on a command line."""

import ast
import dataclasses
import difflib
import math
import os
import re
import typing
from collections.abc import Mapping
from typing import Any

from psych_core.errors import InputError, require

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def nested(dotted: Mapping[str, Any]) -> dict[str, Any]:
    """Turns dotted names into nested dictionaries, so that `{"a.b": 1}` becomes `{"a": {"b": 1}}`."""
    fields: dict[str, Any] = {}
    for name, value in dotted.items():
        *sections, last = name.split(".")
        section = fields
        for part in sections:
            section = section.setdefault(part, {})
            require(isinstance(section, dict), f"{name}: {part} is also given a value of its own.")
        section[last] = value
    return fields


def dotted(section: Any, prefix: str = "") -> dict[str, Any]:
    """Returns the values of a nested dataclass in a flat dictionary, keyed by dotted name."""
    values: dict[str, Any] = {}
    for field in dataclasses.fields(section):
        name, value = prefix + field.name, getattr(section, field.name)
        values |= dotted(value, f"{name}.") if dataclasses.is_dataclass(value) else {name: value}
    return values


def updated(section: Any, fields: Mapping[str, Any], prefix: str = "") -> Any:
    """Returns a copy of a dataclass with `fields` set, each converted to its declared type.

    Raises InputError for an unknown field or a value of the wrong type. Messages put `prefix` before a field's name.
    """
    types = typing.get_type_hints(type(section))
    changes = {}
    for name, value in fields.items():
        if name not in types:
            hint = "".join(f" Did you mean {prefix}{near}?" for near in difflib.get_close_matches(name, types, 1))
            raise InputError(f"{prefix}{name}: no such config field.{hint}")
        if dataclasses.is_dataclass(types[name]):
            require(isinstance(value, Mapping), f"{prefix}{name} is a group of fields; name one of them.")
            changes[name] = updated(getattr(section, name), value, f"{prefix}{name}.")
        else:
            changes[name] = _typed(value, types[name], prefix + name)
    return dataclasses.replace(section, **changes)


def _typed(value: Any, kind: Any, name: str) -> Any:
    """Converts a value to the declared type `kind`. Raises InputError, naming the field, if that is impossible."""
    if typing.get_origin(kind) is tuple:
        return tuple(_typed(part, typing.get_args(kind)[0], name) for part in _listed(value))
    try:
        if isinstance(value, str | int | float | os.PathLike):
            typed = _TRUTH[str(value).lower()] if kind is bool else kind(str(value))
            if kind is not float or math.isfinite(typed):
                return typed
    except (KeyError, ValueError):
        pass
    raise InputError(f"{name}: expected {kind.__name__}, got {value!r}.")


def _listed(value: Any) -> list[Any]:
    """Returns a value as a list, reading the texts `('a', 'b')`, `[0, 1]` and `a,b` alike.

    In a text such as `a=1,2,b=3`, only a comma before a name separates two entries.
    """
    if isinstance(value, str):
        try:
            value = ast.literal_eval(value)
        except (SyntaxError, ValueError):
            text = value.strip().strip("()[]")
            parts = re.split(r"[,;]\s*(?=[\w.]+=)" if "=" in text else ",", text)
            return [part.strip(" '\"") for part in parts if part.strip()]
    return list(value) if isinstance(value, tuple | list | range) else [value]
