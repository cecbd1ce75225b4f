"""Config fields that both methods have."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ml_collections import ConfigDict

from psych_core.errors import InputError, require, require_choice
from psych_core.fields import dotted, nested, updated

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BERT_CHINESE = "google-bert/bert-base-chinese"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
AUTO = "auto"  # As `encoder.name`, the corpus's language chooses. `auto:NAME` takes NAME if that knows the language.
CHOOSE_FOLDS = -1  # As `folds`, the corpus's size and its own split decide.
EACH_ID_A_PERSON = "(.*)"
FIRST_SHEET = "(first)"
SMALLEST_GROUP = 5  # A report or an export tells nothing about fewer people than this.
RATES = ("learning_rate", "final_rate_fraction", "weight_decay", "clip_norm")  # They may differ within a cohort.
# These change where or how fast an experiment runs. The corpus counts by its hash, and `auto` by what it stands for.
_INCIDENTAL = (
    *("data.path", "data.pretrain_path", "data.memory_gb", "lanes", "checkpoint_seconds", "precision"),
    *("data.sheet", "data.person_pattern", "data.item_coding", "data.total_from"),
)
# How a folder behaved whose stored config lacks one of these fields. It goes on so, and so predicts the same.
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
}
# These tell how one table was saved, so they say nothing about the next one.
_OF_ONE_TABLE = ("data.sheet", "data.item_coding", "data.total_from")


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
    sheet: str = ""
    person_pattern: str = ""
    item_coding: str = "auto"
    total_from: str = "column"
    join_copies: bool = True
    keep_split: str = "by_person"
    hide_names: bool = True

    def __post_init__(self) -> None:
        require_choice("data.item_coding", self.item_coding, ("auto", "scale", "from_one"))
        require_choice("data.total_from", self.total_from, ("column", "items"))
        require_choice("data.keep_split", self.keep_split, ("by_person", "published", "always"))
        try:
            groups = re.compile(self.person_pattern or EACH_ID_A_PERSON).groups
        except re.error:
            groups = 0
        require(groups == 1, "data.person_pattern must be a regular expression with one group, such as (.+)_v[0-9]+.")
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

    @property
    def is_chosen_by_language(self) -> bool:
        """Whether the encoder is still to be chosen for a corpus."""
        return self.name.partition(":")[0] == AUTO

    @property
    def model(self) -> str:
        """The model's name. While the encoder is still to be chosen, this is the preferred one."""
        if self.is_chosen_by_language:
            return self.name.partition(":")[2] or MINILM
        return self.name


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
    unit: str = "people"

    def __post_init__(self) -> None:
        require_choice("uncertainty.unit", self.unit, ("people", "examples"))
        require_fraction("uncertainty.", self, "level")
        require(0 < self.calibration_fraction <= 0.5, "uncertainty.calibration_fraction must lie in (0, 0.5].")


@dataclass(frozen=True)
class ExperimentConfig:
    """The top level of a config."""

    method: str = ""
    data: DataConfig = DataConfig()
    encoder: EncoderConfig = EncoderConfig(AUTO)
    train: TrainConfig = TrainConfig()
    uncertainty: UncertaintyConfig = UncertaintyConfig()
    variants: tuple[str, ...] = ("full",)
    seeds: tuple[int, ...] = (0,)
    folds: int = CHOOSE_FOLDS
    sweep: tuple[str, ...] = ()
    tune: tuple[str, ...] = ()
    final: bool = False
    primary: str = "best"
    precision: str = "auto"
    lanes: int = 0
    checkpoint_seconds: float = 60.0

    def __post_init__(self) -> None:
        self.train.check("train.")
        require_choice("method", self.method, (type(self).method,))
        require_choice("precision", self.precision, ("auto", "float32", "bfloat16"))
        require_at_least(0, "", self, "lanes", "checkpoint_seconds")
        require_choice("primary", self.primary, ("best", "first"))
        require(self.folds >= CHOOSE_FOLDS and self.folds != 1, f"folds is {self.folds}; it must be -1, 0, 2 or more.")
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

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Reads a run folder's or an export's config, with what the fields that it lacks stood for at the time."""
        return cls.of(stored)._before_the_fields_missing_in(stored)

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values, given by dotted name: `{"train.epochs": 10}`."""
        return updated(self, nested(changes))

    def essentials(self) -> dict[str, Any]:
        """The fields that decide the result, by dotted name. Where `auto` is not `mean`, the encoder's hash says so."""
        fields = {name: value for name, value in dotted(self).items() if name not in _INCIDENTAL}
        return fields | {"encoder.pooling": self.encoder.pooling.replace("auto", "mean")}

    def with_encoder(self, name: str) -> Self:
        """Settles the choice of the encoder. A pooling that was set for the preferred one does not go to another."""
        pooling = self.encoder.pooling if name == self.encoder.model else "auto"
        return dataclasses.replace(self, encoder=dataclasses.replace(self.encoder, name=name, pooling=pooling))

    def for_new_people(self) -> Self:
        """What of a stored config serves for predicting."""
        defaults = dotted(type(self)())
        no_people = {"data.subgroup_columns": (), "data.person_column": "", "data.visit_column": ""}
        return self.replace(no_people | {name: defaults[name] for name in _OF_ONE_TABLE})

    def as_started(self, stored: Mapping[str, Any]) -> Self:
        """Returns this config with the defaults that a run folder was started under, so that its command goes on."""
        if not stored:
            return self
        config = self._before_the_fields_missing_in(stored)
        if "primary" not in stored and config.folds == CHOOSE_FOLDS:
            config = config.replace({"folds": 0})
        if "primary" not in stored and config.encoder.is_chosen_by_language:
            config = config.with_encoder(config.encoder.model)
        if "prefix" not in stored.get("encoder", {"prefix": ""}) and config.encoder.pooling == "auto":
            config = config.replace({"encoder.pooling": "mean"})
        return config

    def _before_the_fields_missing_in(self, stored: Mapping[str, Any]) -> Self:
        fields, defaults = dotted(self), dotted(type(self)())
        changes = {}
        for name, earlier in _BEFORE_THE_FIELD.items():
            section, _, field = name.rpartition(".")
            is_stored = field in (stored.get(section, {}) if section else stored)
            # A preset may set `data.keep_split`, which then is no choice of the user's.
            if name in fields and not is_stored and fields[name] in (defaults[name], "published"):
                changes[name] = earlier
        return self.replace(changes)

    def from_format_1(self) -> Self:
        """What this config meant in a run folder of format 1."""
        return self

    def to_config_dict(self) -> ConfigDict:
        """The editable form that config files return."""
        return ConfigDict(dataclasses.asdict(self))
