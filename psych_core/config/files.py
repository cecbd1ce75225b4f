"""Finds and runs a config file: the user's own, or else the shipped one of that name."""

import json
import re
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from psych_core.config import WITH_STACKED, ExperimentConfig
from psych_core.errors import InputError, require, require_choice

Preset = Mapping[str, Any] | Callable[[Any], Mapping[str, Any]]


def shipped_folder() -> Path:
    """Returns the folder of the shipped configs: inside this package once installed, and beside it in a checkout."""
    installed = Path(__file__).parents[1] / "shipped_configs"
    return installed if installed.is_dir() else Path(__file__).parents[2] / "configs"


def shipped_names() -> list[str]:
    """Returns the file names of the shipped configs."""
    return sorted(path.name for path in shipped_folder().glob("[a-z]*.py"))


def load_config(name: str | Path) -> ConfigDict:
    """Returns the config of a file, ready to edit and to give to `train`.

    Args:
        name: `FILE.py`, `FILE.py:PRESET` or a run folder's `config.json`. A Python file is run. If there is no file
            such as `configs/phq8.py` here, the shipped config of that name is used.

    Returns:
        The config, whose fields can be set as attributes.

    Raises:
        InputError: If the file or the preset does not exist, or the file fails.

    Example:
        >>> from psych_core import load_config
        >>> config = load_config("configs/phq8.py")
        >>> config.seeds = (0, 1, 2)
        >>> config.scale
        'phq8'
    """
    match = re.fullmatch(r"(.+?\.py)(?::(.*))?", str(name))
    file, presets = (match[1], match[2]) if match else (str(name), "")
    path = Path(file).expanduser()
    if not path.is_file() and str(path.parent) in (".", "configs"):
        path = shipped_folder() / path.name
    require(path.is_file(), f"config: {file} does not exist. The shipped configs are {', '.join(shipped_names())}.")
    if path.suffix == ".json":
        return _stored_config(path)
    try:
        get_config = runpy.run_path(str(path))["get_config"]
        return get_config(presets) if presets else get_config()
    except InputError:
        raise
    except Exception as error:  # The file is the user's own code.
        raise InputError(f"config: get_config() in {file} failed: {type(error).__name__}: {error}") from None


def _stored_config(path: Path) -> ConfigDict:
    """Reads the `config.json` of a run folder."""
    try:
        return ConfigDict(dict(json.loads(path.read_bytes())))
    except (TypeError, ValueError):
        raise InputError(f"config: {path} is not the config.json of a run folder.") from None


def own_variants(presets: str) -> tuple[str, ...]:
    """Returns the variants of a config for a user's own data. A preset is a paper's, and so has no `stacked`."""
    return WITH_STACKED[:1] if presets else WITH_STACKED


def with_presets(config: ExperimentConfig, names: str, presets: Mapping[str, Preset]) -> ConfigDict:
    """Applies presets such as `paper,table2`. Each gives fields by dotted name, or is a function that does."""
    for name in filter(None, re.split(r"[,+: ]", names)):
        require_choice("preset", name, presets)
        preset = presets[name]
        config = config.replace(preset(config) if callable(preset) else preset)
    return config.to_config_dict()
