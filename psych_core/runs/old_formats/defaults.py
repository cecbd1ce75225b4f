"""The config defaults of earlier releases. A folder keeps those it was started with, and so predicts the same.

The fields that a folder's stored config lacks show which release started it.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from psych_core.config import CHOOSE_FOLDS, EACH_ID_A_PERSON, FIRST_SHEET, WITH_STACKED, ExperimentConfig
from psych_core.config.fields import dotted

C = TypeVar("C", bound=ExperimentConfig)

# For each field, the value that reproduces the behaviour of a folder whose stored config lacks it.
_BEFORE_THE_FIELD = {
    "data.sheet": FIRST_SHEET,
    "data.person_pattern": EACH_ID_A_PERSON,
    "data.item_coding": "scale",
    "data.total_from": "items",
    "data.join_copies": False,
    "data.keep_split": "always",
    "data.keep_notes": False,
    "data.hide_names": False,
    "evidence.term_people": 0,
    "rater.least_rated": 1.0,
    "uncertainty.unit": "examples",
    "primary": "first",
    "data.site_column": "",
    "diarize.speakers": 0,
    "decision.rule": "most_probable",
    "tight_packing": False,
}
# The values that PMLF's shipped configs set in releases with `model.linear_path`. In releases without that field, the
# small configs used `model.linear_blend`.
_SINCE_THE_LINEAR_PATH = {
    "model.linear_path": True,
    "model.linear_blend": False,
    "model.select_by": "log_loss",
    "model.pool_sd": True,
    "model.dropout": 0.3,
    "train.weight_decay": 1.0,
}
_DESCRIPTION_ENCODER_OF_THE_PAPER = "openai/clip-vit-base-patch32"


def stored_config(config_type: type[C], stored: Mapping[str, Any], format_version: int) -> C:
    """Builds a config from a folder's `config.json`. A missing field gets the value that the old release implied."""
    config = _before_the_missing_fields(config_type.of(stored), stored)
    fields = dotted(config)
    if format_version == 1 and fields.get("evidence.encoder") == config.encoder.name:
        return config.replace({"evidence.encoder": "encoder.name"})  # Format 1 copied one field into the other.
    return config


def arm_config(config: C, variant: str, format_version: int) -> C:
    """Returns the config that a swept variant was trained with. In format 1, `evidence` used a swept encoder too."""
    if format_version == 1 and "[encoder.name=" in variant and "evidence.encoder" in dotted(config):
        return config.replace({"evidence.encoder": "encoder.name"})
    return config


def as_started(config: C, stored: Mapping[str, Any]) -> C:
    """Returns the config with the defaults that a run folder was started under, so that the same command resumes."""
    if stored.get("method") != config.method:
        return config
    config = _before_the_missing_fields(config, stored)
    if "hold_out" not in stored and config.variants == WITH_STACKED:
        config = config.replace({"variants": WITH_STACKED[:1]})
    if "primary" not in stored and config.folds == CHOOSE_FOLDS:
        config = config.replace({"folds": 0})
    if "primary" not in stored and config.encoder.is_chosen_by_language:
        config = config.with_encoder(config.encoder.model)
    if "prefix" not in stored["encoder"] and config.encoder.pooling == "auto":
        config = config.replace({"encoder.pooling": "mean"})
    if config.method == "pmlf" and "linear_path" not in stored["model"]:
        config = _before_the_linear_path(config, stored)
    return config


def without_later_fields(fields: Any, stored: Any) -> Any:
    """Drops the config fields that the stored config lacks, so that an old folder is still recognised as old."""
    if not isinstance(fields, dict):
        return fields
    return {name: without_later_fields(value, stored[name]) for name, value in fields.items() if name in stored}


def _before_the_missing_fields(config: C, stored: Mapping[str, Any]) -> C:
    """Gives each field that the stored config lacks its old value, unless the user has chosen another."""
    fields, defaults = dotted(config), dotted(type(config)())
    changes = {}
    for name, earlier in _BEFORE_THE_FIELD.items():
        section, _, field = name.rpartition(".")
        is_stored = field in (stored.get(section, {}) if section else stored)
        # A preset may set `data.keep_split` to "published", which then is not the user's choice.
        if name in fields and not is_stored and fields[name] in (defaults[name], "published"):
            changes[name] = earlier
    return config.replace(changes)


def _before_the_linear_path(config: C, stored: Mapping[str, Any]) -> C:
    """Restores the stored values of the fields that PMLF's shipped configs changed along with `linear_path`."""
    before, now = dotted(type(config).of(stored)), dotted(config)
    set_since: dict[str, Any] = {"model.description_encoder": _DESCRIPTION_ENCODER_OF_THE_PAPER}
    if now["model.pool_sd"]:
        set_since |= _SINCE_THE_LINEAR_PATH
    return config.replace({name: before[name] for name, value in set_since.items() if now[name] == value})
