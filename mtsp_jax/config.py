"""MTSP's config. The defaults are those of the paper's Appendix E."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from psych_core.config import (
    BERT_CHINESE,
    MULTILINGUAL_MINILM,
    SMALLEST_GROUP,
    DataConfig,
    EncoderConfig,
    ExperimentConfig,
    require_at_least,
    require_fraction,
)
from psych_core.config.roles import (
    CORPUS,
    DESIGN,
    INCIDENTAL,
    MODEL_NAME,
    NEW_INPUT,
    ONE_INPUT,
    PRIVATE,
    READING,
    TRAINING,
)
from psych_core.errors import require, require_choice
from psych_core.llm.server import Endpoint

SAME_ENCODER = "encoder.name"  # As `evidence.encoder`: whatever that field names, even bert-base-chinese.


@dataclass(frozen=True)
class InterviewDataConfig(DataConfig):
    """How transcripts are cut and filtered, and which columns hold their speakers."""

    transcriber: Annotated[str, CORPUS | READING | NEW_INPUT | MODEL_NAME] = "openai/whisper-small"
    speakers: Annotated[str, CORPUS] = "auto"
    interviewer_names: Annotated[tuple[str, ...], CORPUS | READING | NEW_INPUT | PRIVATE] = (
        *("interviewer", "doctor", "clinician", "therapist", "ellie", "医生", "大夫"),
    )
    participant_names: Annotated[tuple[str, ...], CORPUS | READING | NEW_INPUT | PRIVATE] = (
        "participant",
        "patient",
        "client",
        "患者",
        "病人",
    )
    min_confidence: Annotated[float, CORPUS | READING] = 0.0
    max_turn_characters: Annotated[int, CORPUS | READING] = 500
    other_names: Annotated[tuple[str, ...], CORPUS | READING | NEW_INPUT | PRIVATE] = ()
    interviewer_column: Annotated[str, CORPUS | READING | NEW_INPUT] = "interviewer"
    participant_column: Annotated[str, CORPUS | READING | NEW_INPUT] = "participant"
    text_version: Annotated[str, CORPUS | READING] = "summary"
    keep_notes: Annotated[bool, CORPUS | READING] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("data.speakers", self.speakers, ("auto", "both", "participant", "interviewer"))
        require_choice("data.text_version", self.text_version, ("summary", "original"))
        require_fraction("data.", self, "min_confidence")
        require_at_least(10, "data.", self, "max_turn_characters")

    @property
    def role_names(self) -> tuple[str, ...]:
        """Every name that has a role."""
        return (*self.interviewer_names, *self.participant_names, *self.other_names)


@dataclass(frozen=True)
class ModelConfig:
    """The dialogue Transformer, and how its summary meets the task graph."""

    width: Annotated[int, TRAINING] = 200
    layers: Annotated[int, TRAINING] = 2
    heads: Annotated[int, TRAINING] = 4
    dropout: Annotated[float, TRAINING] = 0.3
    fusion: Annotated[str, TRAINING] = "gate"
    head_dropout: Annotated[float, TRAINING] = 0.0
    output: Annotated[str, TRAINING] = "sigmoid"
    start: Annotated[str, TRAINING] = "mean"
    standardise: Annotated[bool, TRAINING] = True

    def __post_init__(self) -> None:
        require_at_least(1, "model.", self, "width", "layers", "heads")
        require_fraction("model.", self, "dropout", "head_dropout")
        require(self.width % self.heads == 0, "model.width must be a multiple of model.heads.")
        require_choice("model.fusion", self.fusion, ("gate", "concat", "add", "item_gate"))
        require_choice("model.output", self.output, ("sigmoid", "clamp"))
        require_choice("model.start", self.start, ("mean", "pytorch"))


@dataclass(frozen=True)
class GraphConfig:
    """The GAT over the items, and where its two learned edge weights start."""

    embedding: Annotated[int, TRAINING] = 64
    width: Annotated[int, TRAINING] = 128
    layers: Annotated[int, TRAINING] = 2
    heads: Annotated[int, TRAINING] = 4
    dropout: Annotated[float, TRAINING] = 0.1
    intra_weight: Annotated[float, TRAINING] = 1.0
    inter_weight: Annotated[float, TRAINING] = 0.6
    form: Annotated[str, TRAINING] = "sparse"

    def __post_init__(self) -> None:
        require_at_least(1, "graph.", self, "embedding", "width", "layers", "heads")
        require_at_least(1e-6, "graph.", self, "intra_weight", "inter_weight")
        require_fraction("graph.", self, "dropout")
        require_choice("graph.form", self.form, ("sparse", "dense"))
        require(self.width % self.heads == 0, "graph.width must be a multiple of graph.heads.")


@dataclass(frozen=True)
class LossConfig:
    """Eq. 3's beta, and the pace of Eq. 2. `prior_pairs`, such as `Sleep:Tired:0.7`, replace Eq. 1's weights."""

    prior_weight: Annotated[float, TRAINING] = 0.01
    first_pace: Annotated[float, TRAINING] = 0.5
    last_pace: Annotated[float, TRAINING] = 2.0
    pace_form: Annotated[str, TRAINING] = "linear"
    pace_units: Annotated[str, TRAINING] = "normalised"
    pace_update: Annotated[str, TRAINING] = "epoch"
    prior_units: Annotated[str, TRAINING] = "normalised"
    prior_pairs: Annotated[tuple[str, ...], TRAINING] = ()
    sum_items: Annotated[bool, TRAINING] = False
    dev_by_batch: Annotated[bool, TRAINING] = False

    def __post_init__(self) -> None:
        require_at_least(0, "loss.", self, "prior_weight")
        require_at_least(1e-6, "loss.", self, "first_pace", "last_pace")
        require_choice("loss.pace_form", self.pace_form, ("linear", "log"))
        require_choice("loss.pace_units", self.pace_units, ("normalised", "raw"))
        require_choice("loss.pace_update", self.pace_update, ("epoch", "batch"))
        require_choice("loss.prior_units", self.prior_units, ("normalised", "raw"))
        for pair in self.prior_pairs:
            require(
                re.fullmatch(r"[^:]+:[^:]+:\d*\.?\d+", pair),
                f"loss.prior_pairs: {pair!r} must be like Sleep:Tired:0.7.",
            )


@dataclass(frozen=True)
class EvidenceConfig:
    """The variant `evidence`. Each switch turns off one of its parts."""

    encoder: Annotated[str, TRAINING | NEW_INPUT | MODEL_NAME] = ""
    temperature: Annotated[float, TRAINING] = 0.12
    following: Annotated[int, TRAINING] = 3
    lexical: Annotated[bool, TRAINING] = True
    whole_interview: Annotated[bool, TRAINING] = True
    fit_dev: Annotated[bool, TRAINING] = True
    ordinal: Annotated[bool, TRAINING] = True
    graph: Annotated[bool, TRAINING] = True
    prior: Annotated[bool, TRAINING] = True
    self_paced: Annotated[bool, TRAINING] = True
    epochs: Annotated[int, TRAINING] = 15
    learning_rate: Annotated[float, TRAINING] = 1e-3
    term_people: Annotated[int, TRAINING] = SMALLEST_GROUP

    def __post_init__(self) -> None:
        require_at_least(0, "evidence.", self, "term_people")
        require_at_least(0.01, "evidence.", self, "temperature")
        require_at_least(1, "evidence.", self, "epochs")
        require_at_least(0, "evidence.", self, "learning_rate")
        require(0 <= self.following <= 3, "evidence.following must lie between 0 and 3.")


@dataclass(frozen=True)
class RaterConfig:
    """Where a language model's ratings come from: the table `ratings`, or the server `endpoint`."""

    ratings: Annotated[str, CORPUS | INCIDENTAL | NEW_INPUT | ONE_INPUT | PRIVATE] = ""
    endpoint: Annotated[str, CORPUS | INCIDENTAL | NEW_INPUT | ONE_INPUT | PRIVATE] = ""
    model: Annotated[str, CORPUS | NEW_INPUT | MODEL_NAME] = ""
    samples: Annotated[int, CORPUS] = 1
    blend: Annotated[bool, CORPUS] = True
    least_rated: Annotated[float, CORPUS] = 0.75
    key_variable: Annotated[str, CORPUS | INCIDENTAL | NEW_INPUT | ONE_INPUT | PRIVATE] = Endpoint.key_variable
    concurrency: Annotated[int, CORPUS | INCIDENTAL | NEW_INPUT] = Endpoint.concurrency
    timeout: Annotated[float, CORPUS | INCIDENTAL | NEW_INPUT] = Endpoint.timeout
    retries: Annotated[int, CORPUS | INCIDENTAL | NEW_INPUT] = Endpoint.retries
    max_tokens: Annotated[int, CORPUS | INCIDENTAL | NEW_INPUT] = Endpoint.max_tokens
    extra_body: Annotated[str, CORPUS] = Endpoint.extra_body
    prompts: Annotated[str, CORPUS | INCIDENTAL | NEW_INPUT | PRIVATE] = ""

    def __post_init__(self) -> None:
        require(not (self.ratings and self.endpoint), "Set rater.ratings or rater.endpoint, and not both.")
        require("@" not in self.endpoint, "rater.endpoint is stored, so give its key through rater.key_variable.")
        require_at_least(1, "rater.", self, "samples", "concurrency", "max_tokens")
        require(0 < self.least_rated <= 1, "rater.least_rated must be above 0 and at most 1.")
        require_at_least(0.001, "rater.", self, "timeout")
        require_at_least(0, "rater.", self, "retries")

    @property
    def has_source(self) -> bool:
        """Whether there are ratings to be had."""
        return bool(self.ratings or self.endpoint)

    @property
    def server(self) -> Endpoint:
        """The server to ask."""
        shared = (field.name for field in dataclasses.fields(Endpoint) if field.name != "url")
        return Endpoint(self.endpoint, **{name: getattr(self, name) for name in shared})


@dataclass(frozen=True)
class Config(ExperimentConfig):
    """An MTSP experiment."""

    method: Annotated[str, DESIGN] = "mtsp"
    data: InterviewDataConfig = InterviewDataConfig()
    scale: Annotated[str, DESIGN] = "phq8"
    model: ModelConfig = ModelConfig()
    graph: GraphConfig = GraphConfig()
    loss: LossConfig = LossConfig()
    evidence: EvidenceConfig = EvidenceConfig()
    rater: RaterConfig = RaterConfig()

    @property
    def evidence_encoder(self) -> EncoderConfig:
        """`evidence` compares sentences, which bert-base-chinese was not trained for, unless the user insists."""
        name = self.evidence.encoder
        if not name and self.encoder.model == BERT_CHINESE:
            name = MULTILINGUAL_MINILM
        elif name in ("", SAME_ENCODER):
            name = self.encoder.model
        return dataclasses.replace(
            self.encoder, name=name, pooling="auto" if self.encoder.pooling == "auto" else "mean"
        )

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """As for any config, except that an encoder named here also serves `evidence`, if that has none."""
        if changes.get("encoder.name") == BERT_CHINESE and not self.evidence.encoder:
            changes = {"evidence.encoder": SAME_ENCODER, **changes}
        return super().replace(changes)

    def essentials(self) -> dict[str, Any]:
        """The encoder of `evidence` counts by its name, however that was arrived at."""
        return super().essentials() | {"evidence.encoder": self.evidence_encoder.name}
