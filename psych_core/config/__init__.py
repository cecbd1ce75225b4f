"""Config fields that both methods have."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from ml_collections import ConfigDict

from psych_core.config.fields import dotted, nested, updated
from psych_core.config.roles import (
    CORPUS,
    DESIGN,
    EXECUTION,
    INCIDENTAL,
    MODEL_NAME,
    NEW_INPUT,
    NEW_LABELS,
    ONE_INPUT,
    PRIVATE,
    READING,
    TRAINING,
    fields_with,
)
from psych_core.errors import InputError, require, require_choice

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

    path: Annotated[str, DESIGN | INCIDENTAL] = ""
    encoding: Annotated[str, CORPUS | READING | NEW_INPUT] = "utf-8"
    id_column: Annotated[str, DESIGN | READING | NEW_INPUT] = "id"
    text_column: Annotated[str, CORPUS | READING | NEW_INPUT] = "text"
    person_column: Annotated[str, DESIGN | READING | NEW_LABELS | PRIVATE] = "person"
    subgroup_columns: Annotated[tuple[str, ...], DESIGN | NEW_LABELS | PRIVATE] = ("sex", "gender", "age")
    dev_fraction: Annotated[float, DESIGN] = 0.15
    test_fraction: Annotated[float, DESIGN] = 0.15
    demo_size: Annotated[int, DESIGN | READING] = 275
    demo_language: Annotated[str, DESIGN | READING] = "en"
    unassessed: Annotated[tuple[str, ...], CORPUS | READING | NEW_LABELS] = ()
    transcriber: Annotated[str, CORPUS | READING | NEW_INPUT | MODEL_NAME] = ""
    language: Annotated[str, CORPUS | READING | NEW_INPUT] = ""
    visit_column: Annotated[str, DESIGN | NEW_LABELS | PRIVATE] = ""
    item_columns: Annotated[tuple[str, ...], DESIGN | READING | NEW_LABELS] = ()
    total_column: Annotated[str, DESIGN | READING | NEW_LABELS] = ""
    sheet: Annotated[str, DESIGN | INCIDENTAL | NEW_INPUT | ONE_INPUT | PRIVATE] = ""
    person_pattern: Annotated[str, DESIGN | INCIDENTAL | NEW_LABELS | PRIVATE] = ""
    item_coding: Annotated[str, DESIGN | INCIDENTAL | NEW_LABELS | ONE_INPUT] = "auto"
    total_from: Annotated[str, DESIGN | INCIDENTAL | NEW_LABELS | ONE_INPUT] = "column"
    join_copies: Annotated[bool, DESIGN] = True
    keep_split: Annotated[str, DESIGN] = "by_person"
    hide_names: Annotated[bool, CORPUS] = True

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

    name: Annotated[str, TRAINING | NEW_INPUT | MODEL_NAME] = MINILM
    pooling: Annotated[str, TRAINING] = "auto"
    max_tokens: Annotated[int, TRAINING] = 512
    prefix: Annotated[str, TRAINING] = ""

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

    name: Annotated[str, TRAINING | NEW_INPUT | MODEL_NAME] = ""
    layers: Annotated[tuple[int, ...], TRAINING] = ()


@dataclass(frozen=True)
class TrainConfig:
    """AdamW under a cosine schedule. A patience of 0 never stops early."""

    epochs: Annotated[int, TRAINING] = 80
    batch_size: Annotated[int, TRAINING] = 50
    learning_rate: Annotated[float, TRAINING] = 2e-4
    final_rate_fraction: Annotated[float, TRAINING] = 0.5
    weight_decay: Annotated[float, TRAINING] = 0.0
    clip_norm: Annotated[float, TRAINING] = 1.0
    patience: Annotated[int, TRAINING] = 15

    def check(self, prefix: str) -> None:
        """Raises `InputError` for a value out of range, naming it under `prefix`."""
        require_at_least(1, prefix, self, "epochs", "batch_size")
        require_at_least(0, prefix, self, "learning_rate", "final_rate_fraction", "weight_decay", "patience")
        require(self.clip_norm > 0, f"{prefix}clip_norm must be above 0.")


@dataclass(frozen=True)
class UncertaintyConfig:
    """Conformal prediction at a coverage `level`, such as 0.9. A level of 0 turns it off."""

    level: Annotated[float, DESIGN] = 0.0
    calibration_fraction: Annotated[float, DESIGN] = 0.25
    unit: Annotated[str, DESIGN] = "people"

    def __post_init__(self) -> None:
        require_choice("uncertainty.unit", self.unit, ("people", "examples"))
        require_fraction("uncertainty.", self, "level")
        require(0 < self.calibration_fraction <= 0.5, "uncertainty.calibration_fraction must lie in (0, 0.5].")


@dataclass(frozen=True)
class ExperimentConfig:
    """The top level of a config."""

    method: Annotated[str, DESIGN] = ""
    data: DataConfig = DataConfig()
    encoder: EncoderConfig = EncoderConfig(AUTO)
    train: TrainConfig = TrainConfig()
    uncertainty: UncertaintyConfig = UncertaintyConfig()
    variants: Annotated[tuple[str, ...], DESIGN] = ("full",)
    seeds: Annotated[tuple[int, ...], DESIGN] = (0,)
    folds: Annotated[int, DESIGN] = CHOOSE_FOLDS
    sweep: Annotated[tuple[str, ...], DESIGN | PRIVATE] = ()
    tune: Annotated[tuple[str, ...], DESIGN | PRIVATE] = ()
    final: Annotated[bool, DESIGN] = False
    primary: Annotated[str, DESIGN] = "best"
    precision: Annotated[str, EXECUTION | INCIDENTAL | NEW_INPUT] = "auto"
    lanes: Annotated[int, EXECUTION | INCIDENTAL] = 0
    checkpoint_seconds: Annotated[float, EXECUTION | INCIDENTAL] = 60.0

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

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values, given by dotted name: `{"train.epochs": 10}`."""
        return updated(self, nested(changes))

    def essentials(self) -> dict[str, Any]:
        """The fields that decide the result, by dotted name. Where `auto` is not `mean`, the encoder's hash says so."""
        incidental = fields_with(INCIDENTAL, self)
        fields = {name: value for name, value in dotted(self).items() if name not in incidental}
        return fields | {"encoder.pooling": self.encoder.pooling.replace("auto", "mean")}

    def with_encoder(self, name: str) -> Self:
        """Settles the choice of the encoder. A pooling that was set for the preferred one does not go to another."""
        pooling = self.encoder.pooling if name == self.encoder.model else "auto"
        return dataclasses.replace(self, encoder=dataclasses.replace(self.encoder, name=name, pooling=pooling))

    def for_new_people(self) -> Self:
        """Returns what of a stored config serves for predicting.

        A stored server is never contacted unasked, and a stored table of ratings is of other people, so both go.
        """
        defaults = dotted(type(self)())
        no_people = {"data.subgroup_columns": (), "data.person_column": "", "data.visit_column": ""}
        return self.replace(no_people | {name: defaults[name] for name in fields_with(ONE_INPUT, self)})

    def to_config_dict(self) -> ConfigDict:
        """The editable form that config files return."""
        return ConfigDict(dataclasses.asdict(self))
