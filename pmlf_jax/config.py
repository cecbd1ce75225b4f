"""PMLF's config. The defaults are the paper's where it gives any."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pmlf_jax.data.features.openface import GROUPS
from psych_core.config import (
    DataConfig,
    EncoderConfig,
    ExperimentConfig,
    SpeechConfig,
    TrainConfig,
    require_at_least,
    require_fraction,
)
from psych_core.config.roles import (
    CORPUS,
    DESIGN,
    EXECUTION,
    INCIDENTAL,
    MODEL_NAME,
    NEW_INPUT,
    PRIVATE,
    READING,
    TRAINING,
)
from psych_core.errors import require, require_choice

_PAPER_WIDTH, _DEMO_WIDTH = 256, 32
CLIP = "openai/clip-vit-base-patch32"
# What mends the paper's network on a small corpus. docs/results.md says what each gains.
FOR_FEW_PEOPLE = {
    "model.linear_path": True,
    "model.select_by": "log_loss",
    "model.pool_sd": True,
    "model.dropout": 0.3,
    "train.weight_decay": 1.0,
}
_MFCCS = SpeechConfig()
_STAGE_1 = TrainConfig(80, 32, learning_rate=1e-3, final_rate_fraction=1.0, weight_decay=0.01, patience=0)
_STAGE_2 = TrainConfig(80, 12, learning_rate=1e-3, final_rate_fraction=1.0, weight_decay=0.01, patience=20)


class BackboneSize(NamedTuple):
    """`blocks` counts residual blocks, and `layers` Transformer or Mamba layers."""

    width: int
    blocks: int
    layers: int
    heads: int
    dropout: float


@dataclass(frozen=True)
class ClipDataConfig(DataConfig):
    """How recordings become frames. Past `memory_gb` they stream from disk; -1 is a quarter of a device's memory."""

    dev_fraction: Annotated[float, DESIGN] = 0.2
    test_fraction: Annotated[float, DESIGN] = 0.2
    demo_size: Annotated[int, DESIGN | READING] = 130
    demo_kind: Annotated[str, DESIGN | READING] = "five_tasks"
    face_groups: Annotated[tuple[str, ...], CORPUS | READING] = ("landmarks", "pose", "gaze", "action_units")
    face_rate: Annotated[float, CORPUS | READING] = 10.0
    min_confidence: Annotated[float, CORPUS | READING] = 0.7
    window_seconds: Annotated[float, CORPUS | READING] = 24.0
    memory_gb: Annotated[float, EXECUTION | INCIDENTAL] = -1.0
    pretrain_path: Annotated[str, CORPUS | READING | INCIDENTAL | PRIVATE] = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("data.demo_kind", self.demo_kind, ("five_tasks", "comorbid", "one_task"))
        for group in self.face_groups:
            require_choice("data.face_groups", group, GROUPS)
        require_at_least(0.01, "data.", self, "face_rate", "window_seconds")
        require_at_least(-1, "data.", self, "memory_gb")
        require_fraction("data.", self, "min_confidence")


@dataclass(frozen=True)
class ModelConfig:
    """A width of 0 is 256, or 32 on the demo.

    Two fields bring in a linear model on clip statistics. With `linear_path` the network adds to that model's logits,
    and so trains on what it misses. `linear_blend` mixes the two after training.
    """

    backbone: Annotated[str, TRAINING] = "resnet_transformer"
    width: Annotated[int, TRAINING] = 0
    blocks: Annotated[int, TRAINING] = 4
    layers: Annotated[int, TRAINING] = 2
    heads: Annotated[int, TRAINING] = 4
    dropout: Annotated[float, TRAINING] = 0.1
    audio_stride: Annotated[int, TRAINING] = 8
    modality_dropout: Annotated[float, TRAINING] = 0.0
    linear_blend: Annotated[bool, TRAINING] = False
    multi_label: Annotated[bool, CORPUS] = True
    description_encoder: Annotated[str, TRAINING | MODEL_NAME] = ""
    linear_path: Annotated[bool, TRAINING] = False
    select_by: Annotated[str, TRAINING] = "f1"
    pool_sd: Annotated[bool, TRAINING] = False
    shuffle_frames: Annotated[bool, TRAINING] = False

    def __post_init__(self) -> None:
        require_at_least(0, "model.", self, "width")
        require_at_least(1, "model.", self, "blocks", "layers", "heads", "audio_stride")
        require_fraction("model.", self, "dropout", "modality_dropout")
        require_choice("model.select_by", self.select_by, ("f1", "log_loss"))


@dataclass(frozen=True)
class LossConfig:
    """Eq. 1 and its uses. `guidance` weights stage 1's loss, kept on in stage 2."""

    temperature: Annotated[float, TRAINING] = 0.2
    form: Annotated[str, TRAINING] = "symmetric"
    contrastive_weight: Annotated[float, TRAINING] = 1.0
    guidance: Annotated[float, TRAINING] = 0.0
    class_weights: Annotated[bool, TRAINING] = False

    def __post_init__(self) -> None:
        require_at_least(1e-3, "loss.", self, "temperature")
        require_at_least(0, "loss.", self, "contrastive_weight", "guidance")
        require_choice("loss.form", self.form, ("symmetric", "printed"))


@dataclass(frozen=True)
class Config(ExperimentConfig):
    """A PMLF experiment. `train` is stage 2 and `pretrain` stage 1. `classes` keeps only those named.

    With `scale`, it predicts that scale's scores in place of classes.
    """

    method: Annotated[str, DESIGN] = "pmlf"
    data: ClipDataConfig = ClipDataConfig()
    classes: Annotated[tuple[str, ...], CORPUS] = ()
    speech: SpeechConfig = _MFCCS
    face_model: Annotated[str, CORPUS | INCIDENTAL | NEW_INPUT | PRIVATE] = ""
    scale: Annotated[str, DESIGN] = ""
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    train: TrainConfig = _STAGE_2
    pretrain: TrainConfig = _STAGE_1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.pretrain.check("pretrain.")
        require(self.size.width % self.size.heads == 0, "model.width must be a multiple of model.heads.")
        require(not (self.scale and self.classes), "Set scale or classes, and not both.")
        require(len(set(self.classes)) != 1, "classes must name at least two.")

    @property
    def uses_speech(self) -> bool:
        """Whether a speech encoder takes the place of MFCCs. The demo has no sound for one."""
        return bool(self.speech.name and self.data.path)

    @property
    def audio_stride(self) -> int:
        """The frames of voice that make one step. A speech encoder's are as far apart as eight MFCCs already."""
        return 1 if self.uses_speech else self.model.audio_stride

    @property
    def description_encoder(self) -> EncoderConfig:
        """What embeds stage 1's descriptions."""
        return EncoderConfig(self.model.description_encoder) if self.model.description_encoder else self.encoder

    @property
    def size(self) -> BackboneSize:
        """The sizes of every backbone."""
        model = self.model
        width = model.width or (_PAPER_WIDTH if self.data.path else _DEMO_WIDTH)
        return BackboneSize(width, model.blocks, model.layers, model.heads, model.dropout)
