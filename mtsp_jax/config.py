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

# With this value, `evidence.encoder` follows the field `encoder.name`, even if that names bert-base-chinese.
SAME_ENCODER = "encoder.name"


@dataclass(frozen=True)
class InterviewDataConfig(DataConfig):
    """Settings for reading transcripts: who the speakers are, and how turns are cut and filtered.

    Attributes:
        transcriber: The Whisper model that transcribes recordings.
        speakers: Whose turns the models read: `both`, `participant` or `interviewer`. `auto` means the participant in
            DAIC-WOZ, and both in any other corpus.
        interviewer_names: The speaker names that mark the interviewer's turns.
        participant_names: The speaker names that mark the participant's turns.
        min_confidence: Turns with a lower value in the column `Confidence` are dropped.
        max_turn_characters: Longer turns are cut into sentences.
        other_names: The names of speakers who have neither role, such as a relative.
        interviewer_column: The column that names each interview's interviewers.
        participant_column: The column that names each interview's participants.
        text_version: Which of the MTSP authors' files to read, `summary` or `original`.
        keep_notes: Whether to keep words in brackets that are not a known non-speech tag.
    """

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
        """All speaker names that the config assigns to a role."""
        return (*self.interviewer_names, *self.participant_names, *self.other_names)


@dataclass(frozen=True)
class ModelConfig:
    """Settings of the dialogue Transformer, of its fusion with the task graph, and of the item heads."""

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
    """Settings of the graph attention network (GAT) over the items, including its two initial edge weights."""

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
    """Settings of the loss (Eq. 3) and of self-paced learning (Eq. 2).

    `prior_weight` is beta in Eq. 3. Entries of `prior_pairs`, such as `Sleep:Tired:0.7`, replace the weights of Eq. 1.
    """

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
    """Settings of the variant `evidence`. Setting a Boolean field to false turns off that part of the model."""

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
    """Settings for a language model's ratings, which come from the table `ratings` or from the server `endpoint`."""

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
        """Whether the config names a table of ratings or a server to ask for them."""
        return bool(self.ratings or self.endpoint)

    @property
    def server(self) -> Endpoint:
        """The address and request settings of the language model's server."""
        shared = (field.name for field in dataclasses.fields(Endpoint) if field.name != "url")
        return Endpoint(self.endpoint, **{name: getattr(self, name) for name in shared})


@dataclass(frozen=True)
class Config(ExperimentConfig):
    """The settings of an MTSP experiment, which predicts a rating scale's items from interview transcripts.

    The defaults are those of the paper's Appendix E. Fields that MTSP shares with PMLF, such as `variants`, `seeds`,
    `encoder` and `train`, are inherited from `ExperimentConfig`. A config is immutable, and `replace` returns a changed
    copy. docs/config.md lists every field.

    Attributes:
        method: The method that the experiment belongs to, which is `mtsp`.
        data: Where the interviews are, whose turns are read, and how transcripts are cut and cleaned.
        scale: The rating scale to predict: the name of a built-in scale, such as `phq8`, or the path of a scale file.
        model: The dialogue Transformer, its fusion with the task graph, and the item heads.
        graph: The graph attention network over the scale's items.
        loss: The weight of the clinical prior (Eq. 3) and the schedule of self-paced learning (Eq. 2).
        evidence: The variant `evidence`, in which each item attends to the turns that concern it.
        rater: The source of a language model's ratings, for the variant `rater` and the baseline `zero_shot`.

    Example:
        >>> from mtsp_jax import Config
        >>> Config(scale="phq9").replace({"model.layers": 3}).model.layers
        3
    """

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
        """The settings of the sentence encoder that the variant `evidence` uses.

        It is `evidence.encoder` if that is set, and otherwise the main encoder. The exception is bert-base-chinese,
        which was not trained to compare sentences: multilingual MiniLM replaces it unless the user asked for it.
        """
        name = self.evidence.encoder
        if not name and self.encoder.model == BERT_CHINESE:
            name = MULTILINGUAL_MINILM
        elif name in ("", SAME_ENCODER):
            name = self.encoder.model
        return dataclasses.replace(
            self.encoder, name=name, pooling="auto" if self.encoder.pooling == "auto" else "mean"
        )

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """Returns a copy of the config with changes, which are keyed by dotted names such as `model.layers`.

        An `encoder.name` among the changes also serves the variant `evidence`, unless `evidence.encoder` is set.
        """
        if changes.get("encoder.name") == BERT_CHINESE and not self.evidence.encoder:
            changes = {"evidence.encoder": SAME_ENCODER, **changes}
        return super().replace(changes)

    def essentials(self) -> dict[str, Any]:
        """Returns the settings that identify the experiment, with the encoder of `evidence` resolved to its name."""
        return super().essentials() | {"evidence.encoder": self.evidence_encoder.name}
