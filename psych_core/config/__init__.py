"""Defines the config fields that MTSP and PMLF share."""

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
# As `encoder.name`, this chooses an encoder by the corpus's language. `auto:NAME` takes NAME if it knows the language.
AUTO = "auto"
CHOOSE_FOLDS = -1  # As `folds`, this lets the corpus's size and its own split decide.
EACH_ID_A_PERSON = "(.*)"
STACKED = "stacked"
WITH_STACKED = ("full", STACKED)  # The configs for a user's own data train these variants.
UNKNOWN_SPEAKERS = -1
_CAM_PLUS_PLUS = "csukuangfj/speaker-embedding-models/3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
_SEGMENTER = "onnx-community/pyannote-segmentation-3.0/onnx/model.onnx"
FIRST_SHEET = "(first)"
SMALLEST_GROUP = 5  # A report or an export tells nothing about fewer people than this.
# Runs that train together in one cohort may differ in these fields of `TrainConfig`.
RATES = ("learning_rate", "final_rate_fraction", "weight_decay", "clip_norm")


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
    """Where the corpus is, how it is read, and how it is split.

    Attributes:
        path: The corpus. An empty path means the synthetic demo.
        encoding: The encoding of every text file of the corpus.
        id_column: The column with each example's id.
        text_column: The column with each example's text.
        person_column: The column with each example's person.
        subgroup_columns: The columns that define subgroups. The default ones are used where present.
        dev_fraction: The share of people in the dev set, where the toolkit splits.
        test_fraction: The share of people in the test set, where the toolkit splits.
        demo_size: The number of people in the demo.
        demo_language: The demo's language, `en` or `zh`.
        unassessed: The codes for a missing value, such as `9` or `-99`.
        transcriber: The Whisper model that transcribes recordings.
        language: The recordings' language. If it is empty, Whisper guesses.
        visit_column: The column with each visit's number or date.
        item_columns: The items' columns, in the scale's order. By default they are found by their names.
        total_column: The column with the total score. By default it is found by its name.
        sheet: The sheet of a workbook to read.
        person_pattern: A regular expression whose group finds the person in an id, such as `(.+)_v[0-9]+`.
        item_coding: `scale` if answers are the scale's scores, or `from_one` if 1 stands for the lowest. `auto` asks
            when in doubt.
        total_from: `column`, or `items` to sum the assessed items whatever the total's column says.
        join_copies: Whether people whose examples have the same content count as one person.
        keep_split: What happens to a corpus's split that has a person on two sides. `by_person` does not use it,
            `published` keeps a published corpus's, and `always` keeps any.
        hide_names: Whether rare words that look like names are hidden from the text encoder.
        layout: A pattern for the files of a folder, such as `{label}/{id}_{task}.wav`. By default it is worked out.
        covariate_columns: The columns that may confound the label. By default they are the subgroup columns.
        site_column: The column that says where each example was recorded. `auto` takes a column such as `site`, and
            numbers its values.
    """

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
    layout: Annotated[str, DESIGN | INCIDENTAL | NEW_INPUT | ONE_INPUT | PRIVATE] = ""
    covariate_columns: Annotated[tuple[str, ...], DESIGN | PRIVATE] = ()
    site_column: Annotated[str, DESIGN | NEW_LABELS | PRIVATE] = AUTO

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
    """The frozen text encoder.

    Attributes:
        name: A Hugging Face name or a local folder. `auto` chooses an encoder for the corpus's language.
        pooling: `cls`, `mean` or `last`. `auto` pools as the model's makers do.
        max_tokens: The most tokens at a time. A longer text is embedded in pieces, which are averaged.
        prefix: Words to put before every text, or the name of one of the model's prompts.
    """

    name: Annotated[str, TRAINING | NEW_INPUT | MODEL_NAME] = MINILM
    pooling: Annotated[str, TRAINING] = "auto"
    max_tokens: Annotated[int, TRAINING] = 512
    prefix: Annotated[str, TRAINING] = ""

    def __post_init__(self) -> None:
        require_choice("encoder.pooling", self.pooling, ("auto", "cls", "mean", "last"))
        require_at_least(8, "encoder.", self, "max_tokens")

    @property
    def is_chosen_by_language(self) -> bool:
        """Tells whether the encoder is still to be chosen by the corpus's language."""
        return self.name.partition(":")[0] == AUTO

    @property
    def model(self) -> str:
        """Returns the model's name, or the preferred model's while the encoder is still to be chosen."""
        if self.is_chosen_by_language:
            return self.name.partition(":")[2] or MINILM
        return self.name


@dataclass(frozen=True)
class SpeechConfig:
    """A frozen speech encoder.

    Attributes:
        name: A Hugging Face name or a local folder. If it is empty, no speech encoder is used.
        layers: The layers whose outputs are averaged, by default all. Layer 0 is the input of the first layer.
    """

    name: Annotated[str, TRAINING | NEW_INPUT | MODEL_NAME] = ""
    layers: Annotated[tuple[int, ...], TRAINING] = ()


@dataclass(frozen=True)
class DiarizeConfig:
    """How the speakers on one microphone are parted.

    Attributes:
        speakers: How many people share the microphone. 0 and 1 turn parting off. With -1 it is off too, but recordings
            that seem to hold two voices are refused, and an RTTM file beside a recording is used.
        embedder: The speaker model: an ONNX file, or one on the Hugging Face hub as `OWNER/MODEL/FILE.onnx`.
        segmenter: The model that finds speech and changes of speaker, likewise.
        interviewer: Who the interviewer is: the `first` or the `second` to speak. `auto` tells it from the words.
    """

    speakers: Annotated[int, CORPUS | NEW_INPUT] = UNKNOWN_SPEAKERS
    embedder: Annotated[str, CORPUS | NEW_INPUT | INCIDENTAL | MODEL_NAME] = _CAM_PLUS_PLUS
    segmenter: Annotated[str, CORPUS | NEW_INPUT | INCIDENTAL | MODEL_NAME] = _SEGMENTER
    interviewer: Annotated[str, CORPUS | NEW_INPUT] = AUTO

    def __post_init__(self) -> None:
        require(UNKNOWN_SPEAKERS <= self.speakers <= 8, f"diarize.speakers is {self.speakers}; it must be -1 to 8.")
        require_choice("diarize.interviewer", self.interviewer, (AUTO, "first", "second"))


DEFAULT_DIARIZE = DiarizeConfig()


@dataclass(frozen=True)
class TrainConfig:
    """The settings for training with AdamW under a cosine schedule.

    Attributes:
        epochs: The largest number of epochs.
        batch_size: The number of examples in a step.
        learning_rate: The rate at the start of the schedule.
        final_rate_fraction: The rate at the end of the schedule, as a share of `learning_rate`.
        weight_decay: AdamW's weight decay.
        clip_norm: The largest norm of the gradient.
        patience: Training stops after this many epochs without a better dev score. With 0 it never stops early.
    """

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
    """The settings for conformal prediction.

    Attributes:
        level: The coverage to aim for, such as 0.9. A level of 0 turns conformal prediction off.
        calibration_fraction: The share of the training people who are set aside for calibration.
        unit: Whether calibration counts `people` or `examples`.
    """

    level: Annotated[float, DESIGN] = 0.0
    calibration_fraction: Annotated[float, DESIGN] = 0.25
    unit: Annotated[str, DESIGN] = "people"

    def __post_init__(self) -> None:
        require_choice("uncertainty.unit", self.unit, ("people", "examples"))
        require_fraction("uncertainty.", self, "level")
        require(0 < self.calibration_fraction <= 0.5, "uncertainty.calibration_fraction must lie in (0, 0.5].")


@dataclass(frozen=True)
class DecisionConfig:
    """How probabilities become a predicted class.

    Attributes:
        rule: `macro_f1` chooses thresholds for that metric, `most_probable` has none, and `sensitivity` chooses them
            so that a share of each diagnosis is found.
        sensitivity: That share, such as 0.9.
    """

    rule: Annotated[str, DESIGN] = "macro_f1"
    sensitivity: Annotated[float, DESIGN] = 0.0

    def __post_init__(self) -> None:
        require_choice("decision.rule", self.rule, ("macro_f1", "most_probable", "sensitivity"))
        require_fraction("decision.", self, "sensitivity")
        require(
            (self.rule == "sensitivity") == (self.sensitivity > 0),
            "Set decision.rule=sensitivity and decision.sensitivity, such as 0.9, together.",
        )


@dataclass(frozen=True)
class ExperimentConfig:
    """The top level of a config, which each method extends.

    Attributes:
        method: `mtsp` or `pmlf`.
        data: Where the corpus is, and how it is read and split.
        encoder: The frozen text encoder.
        train: The optimiser and its schedule.
        uncertainty: Conformal prediction.
        variants: The variants to train. A run is one variant with one seed on one fold.
        seeds: The random seeds.
        folds: The number of cross-validation folds. 0 means a single split, and -1 lets the corpus decide.
        hold_out: `people`, or `sites` for a fold for each site.
        sweep: Fields with several values each, whose results are compared.
        tune: A grid of settings that each fold chooses from.
        final: Whether one more model is trained on everybody.
        primary: The variant that the report describes and `predict` uses: the `first`, or the `best` on the dev rows.
            The best is `stacked`, if that is trained, unless another beats it beyond noise.
        precision: `float32` or `bfloat16`. `auto` is float32 on a CPU and bfloat16 on an accelerator.
        lanes: How many runs train at once. 0 means one on a CPU, and elsewhere as many as memory holds.
        checkpoint_seconds: The least time between checkpoints, which are taken between epochs.
        score_unlike_inputs: Whether an input in another language, or nothing like the training data, gets a score
            with a warning. By default it gets none.
        tight_packing: Whether a network's batches get the shape that wastes least on sample batches.
        diarize: How the speakers on one microphone are parted.
    """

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
    hold_out: Annotated[str, DESIGN] = "people"
    score_unlike_inputs: Annotated[bool, EXECUTION | INCIDENTAL | NEW_INPUT | ONE_INPUT] = False
    diarize: DiarizeConfig = DEFAULT_DIARIZE
    tight_packing: Annotated[bool, TRAINING] = True

    def __post_init__(self) -> None:
        self.train.check("train.")
        require_choice("method", self.method, (type(self).method,))
        require_choice("precision", self.precision, ("auto", "float32", "bfloat16"))
        require_at_least(0, "", self, "lanes", "checkpoint_seconds")
        require_choice("hold_out", self.hold_out, ("people", "sites"))
        require_choice("primary", self.primary, ("best", "first"))
        require(self.folds >= CHOOSE_FOLDS and self.folds != 1, f"folds is {self.folds}; it must be -1, 0, 2 or more.")
        require(all(0 <= seed < 2**32 for seed in self.seeds), "seeds must lie between 0 and 2**32 - 1.")
        for name in ("variants", "seeds"):
            values = getattr(self, name)
            require(values and len(set(values)) == len(values), f"{name} must list values, each once.")

    @classmethod
    def of(cls, config: "Self | ConfigDict | Mapping[str, Any]") -> Self:
        """Checks `config` and returns it as an instance of this class. Fields left out keep their defaults."""
        if isinstance(config, ExperimentConfig):
            return updated(cls(), dataclasses.asdict(config))
        return updated(cls(), config.to_dict() if isinstance(config, ConfigDict) else config)

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """Returns a copy with some fields changed. They are given by dotted name, as in `{"train.epochs": 10}`."""
        return updated(self, nested(changes))

    @property
    def design(self) -> str:
        """Returns in words how the models are tested, once the number of folds is settled."""
        if self.hold_out == "sites":
            return f"cross-validation that held out each of {self.folds} sites in turn"
        return f"{self.folds}-fold cross-validation by person" if self.folds else "one split"

    def essentials(self) -> dict[str, Any]:
        """Returns the values of the fields that decide an experiment's result, by dotted name.

        The pooling `auto` is given as `mean`. Where it stands for another pooling, the encoder's hash shows that.
        """
        incidental = fields_with(INCIDENTAL, self)
        fields = {name: value for name, value in dotted(self).items() if name not in incidental}
        return fields | {"encoder.pooling": self.encoder.pooling.replace("auto", "mean")}

    def with_encoder(self, name: str) -> Self:
        """Returns a copy that uses the named text encoder.

        A pooling that was set for the preferred encoder returns to `auto` if another encoder is named.
        """
        pooling = self.encoder.pooling if name == self.encoder.model else "auto"
        return dataclasses.replace(self, encoder=dataclasses.replace(self.encoder, name=name, pooling=pooling))

    def for_new_people(self) -> Self:
        """Returns a stored config for predicting, without the fields that describe only the training input.

        A stored server is never contacted unasked, and a stored table of ratings is of other people, so both go.
        """
        defaults = dotted(type(self)())
        no_people = {"data.subgroup_columns": (), "data.person_column": "", "data.visit_column": ""}
        no_people |= {"data.covariate_columns": (), "data.site_column": ""}
        return self.replace(no_people | {name: defaults[name] for name in fields_with(ONE_INPUT, self)})

    def to_config_dict(self) -> ConfigDict:
        """Returns the config as an editable `ConfigDict`, which is the form that config files return."""
        return ConfigDict(dataclasses.asdict(self))
