"""Config fields that both methods have."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ml_collections import ConfigDict

from psych_core.errors import InputError, require, require_choice
from psych_core.fields import dotted, nested, updated

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BERT_CHINESE = "google-bert/bert-base-chinese"
RATES = ("learning_rate", "final_rate_fraction", "weight_decay", "clip_norm")  # They may differ within a cohort.
# These change where or how fast an experiment runs. The corpus counts by its hash, and `auto` by what it stands for.
_INCIDENTAL = ("data.path", "data.pretrain_path", "data.memory_gb", "lanes", "checkpoint_seconds", "precision")


def require_at_least(low: float, prefix: str, section: object, *names: str) -> None:
    """Raises `InputError` unless each named field of `section` is `low` or more."""
    for name in names:
        value = getattr(section, name)
        require(value >= low, f"{prefix}{name} is {value}; it must be at least {low}.")


def require_fraction(prefix: str, section: object, *names: str) -> None:
    """Raises `InputError` unless each named field of `section` lies in [0, 1)."""
    for name in names:
        value = getattr(section, name)
        require(0 <= value < 1, f"{prefix}{name} is {value}; it must be at least 0 and under 1.")


@dataclass(frozen=True)
class DataConfig:
    """Where the corpus is and how its columns are named. An empty path means the synthetic demo."""

    path: str = ""
    encoding: str = "utf-8"
    id_column: str = "id"
    text_column: str = "text"
    person_column: str = "person"
    subgroup_columns: tuple[str, ...] = ("sex", "gender", "age")
    dev_fraction: float = 0.15
    test_fraction: float = 0.15
    demo_size: int = 275
    demo_language: str = "en"
    unassessed: tuple[str, ...] = ()
    transcriber: str = ""
    language: str = ""
    visit_column: str = ""
    item_columns: tuple[str, ...] = ()
    total_column: str = ""

    def __post_init__(self) -> None:
        require_at_least(4, "data.", self, "demo_size")
        require_choice("data.demo_language", self.demo_language, ("en", "zh"))
        for name in ("dev_fraction", "test_fraction"):
            require(0 < getattr(self, name) < 0.5, f"data.{name} must lie between 0 and 0.5.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(f"data.encoding: unknown encoding {self.encoding!r}.") from None


@dataclass(frozen=True)
class EncoderConfig:
    """The frozen text encoder: a Hugging Face name or a local folder. `auto` pools as the model's makers do."""

    name: str = MINILM
    pooling: str = "auto"
    max_tokens: int = 512
    prefix: str = ""

    def __post_init__(self) -> None:
        require_choice("encoder.pooling", self.pooling, ("auto", "cls", "mean", "last"))
        require_at_least(8, "encoder.", self, "max_tokens")


@dataclass(frozen=True)
class SpeechConfig:
    """A frozen speech encoder, and the layers that are averaged: by default all. Layer 0 is the first one's input."""

    name: str = ""
    layers: tuple[int, ...] = ()


@dataclass(frozen=True)
class TrainConfig:
    """AdamW under a cosine schedule. A patience of 0 never stops early."""

    epochs: int = 80
    batch_size: int = 50
    learning_rate: float = 2e-4
    final_rate_fraction: float = 0.5
    weight_decay: float = 0.0
    clip_norm: float = 1.0
    patience: int = 15

    def check(self, prefix: str) -> None:
        """Raises `InputError` for a value out of range, naming it under `prefix`."""
        require_at_least(1, prefix, self, "epochs", "batch_size")
        require_at_least(0, prefix, self, "learning_rate", "final_rate_fraction", "weight_decay", "patience")
        require(self.clip_norm > 0, f"{prefix}clip_norm must be above 0.")


@dataclass(frozen=True)
class UncertaintyConfig:
    """Conformal prediction at a coverage `level`, such as 0.9. A level of 0 turns it off."""

    level: float = 0.0
    calibration_fraction: float = 0.25

    def __post_init__(self) -> None:
        require_fraction("uncertainty.", self, "level")
        require(0 < self.calibration_fraction <= 0.5, "uncertainty.calibration_fraction must lie in (0, 0.5].")


@dataclass(frozen=True)
class ExperimentConfig:
    """The top level of a config."""

    method: str = ""
    data: DataConfig = DataConfig()
    encoder: EncoderConfig = EncoderConfig()
    train: TrainConfig = TrainConfig()
    uncertainty: UncertaintyConfig = UncertaintyConfig()
    variants: tuple[str, ...] = ("full",)
    seeds: tuple[int, ...] = (0,)
    folds: int = 0
    sweep: tuple[str, ...] = ()
    tune: tuple[str, ...] = ()
    final: bool = False
    precision: str = "auto"
    lanes: int = 0
    checkpoint_seconds: float = 60.0

    def __post_init__(self) -> None:
        self.train.check("train.")
        require_choice("method", self.method, (type(self).method,))
        require_choice("precision", self.precision, ("auto", "float32", "bfloat16"))
        require_at_least(0, "", self, "lanes", "checkpoint_seconds")
        require(self.folds == 0 or self.folds >= 2, f"folds is {self.folds}; it must be 0, or 2 or more.")
        require(all(0 <= seed < 2**32 for seed in self.seeds), "seeds must lie between 0 and 2**32 - 1.")
        for name in ("variants", "seeds"):
            values = getattr(self, name)
            require(values and len(set(values)) == len(values), f"{name} must list values, each once.")

    @classmethod
    def of(cls, config: "Self | ConfigDict | Mapping[str, Any]") -> Self:
        """Checks `config` and returns it typed. Fields left out keep their defaults."""
        if isinstance(config, ExperimentConfig):
            return updated(cls(), dataclasses.asdict(config))
        return updated(cls(), config.to_dict() if isinstance(config, ConfigDict) else config)

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values, given by dotted name: `{"train.epochs": 10}`."""
        return updated(self, nested(changes))

    def essentials(self) -> dict[str, Any]:
        """The fields that decide the result, by dotted name. Where `auto` is not `mean`, the encoder's hash says so."""
        fields = {name: value for name, value in dotted(self).items() if name not in _INCIDENTAL}
        return fields | {"encoder.pooling": self.encoder.pooling.replace("auto", "mean")}

    def for_new_people(self) -> Self:
        """What of a stored config serves for predicting."""
        return self.replace({"data.subgroup_columns": (), "data.person_column": "", "data.visit_column": ""})

    def as_started(self, stored: Mapping[str, Any]) -> Self:
        """This config for a run folder from before some defaults changed, so that the same command goes on with it."""
        is_earlier = "prefix" not in stored.get("encoder", {"prefix": ""})
        return self.replace({"encoder.pooling": "mean"}) if is_earlier and self.encoder.pooling == "auto" else self

    def from_format_1(self) -> Self:
        """What this config meant in a run folder of format 1."""
        return self

    def to_config_dict(self) -> ConfigDict:
        """The editable form that config files return."""
        return ConfigDict(dataclasses.asdict(self))
