"""The settings of a PMLF experiment. The defaults are the paper's wherever it gives any."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pmlf_jax.data.features.openface import GROUPS
from psych_core.config import (
    DataConfig,
    DecisionConfig,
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
# These settings adapt the paper's network to a small corpus. docs/results.md says what each of them gains.
FOR_FEW_PEOPLE = {
    "model.linear_path": True,
    "model.select_by": "log_loss",
    "model.pool_sd": True,
    "model.dropout": 0.3,
    "train.weight_decay": 1.0,
}
_MFCCS, _DECISION = SpeechConfig(), DecisionConfig()
_STAGE_1 = TrainConfig(80, 32, learning_rate=1e-3, final_rate_fraction=1.0, weight_decay=0.01, patience=0)
_STAGE_2 = TrainConfig(80, 12, learning_rate=1e-3, final_rate_fraction=1.0, weight_decay=0.01, patience=20)


class BackboneSize(NamedTuple):
    """The sizes that every backbone of the network is built with.

    Attributes:
        width: The number of hidden features.
        blocks: The number of residual blocks.
        layers: The number of Transformer or Mamba layers.
        heads: The number of attention heads.
        dropout: The dropout rate.
    """

    width: int
    blocks: int
    layers: int
    heads: int
    dropout: float


@dataclass(frozen=True)
class ClipDataConfig(DataConfig):
    """The settings that say which corpus is read, and how its recordings become frames.

    Attributes:
        dev_fraction: The share of people in the dev split, where the toolkit makes the split.
        test_fraction: The share of people in the test split, likewise.
        demo_size: The number of people in the synthetic demo.
        demo_kind: The demo's design: `five_tasks`, `comorbid` or `one_task`.
        face_groups: The groups of OpenFace columns that are used.
        face_rate: The number of face frames per second.
        min_confidence: The tracking confidence below which a face frame counts as failed.
        window_seconds: The length of the clips that MMH's and E-DAIC's recordings are cut into.
        memory_gb: The size above which a corpus is streamed from disk. -1 means a quarter of a device's memory.
        pretrain_path: The folder that the paths in MMH's stage 1 lists start from. By default it is searched for.
        feature_columns: The columns of the user's table that are features, by name or by a pattern such as `mfcc*`.
    """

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
    feature_columns: Annotated[tuple[str, ...], DESIGN] = ()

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
    """The architecture of the PMLF network, and how it is combined with a linear model on clip statistics.

    Attributes:
        backbone: `resnet_transformer`, `resnet`, `transformer` or `mamba`.
        width: The number of hidden features. 0 means 256, or 32 on the demo.
        blocks: The number of residual blocks.
        layers: The number of Transformer or Mamba layers.
        heads: The number of attention heads.
        dropout: The dropout rate.
        audio_stride: The number of frames of MFCCs or precomputed voice features that make one step.
        modality_dropout: The probability that training hides a modality of an example.
        linear_blend: Whether the network is mixed with the linear model after training.
        multi_label: Whether each class gets a separate probability, if any example has several classes.
        description_encoder: The text encoder of stage 1. By default it is the config's `encoder`.
        linear_path: Whether the network adds to the linear model's logits, and so trains on what that model misses.
        select_by: The dev metric that chooses the epoch: `f1` or `log_loss`.
        pool_sd: Whether a clip is pooled with the standard deviation of its steps as well as their mean.
        shuffle_frames: Whether each clip's frames are put in a random order, to test whether their order matters.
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
    """The settings of the contrastive loss (Eq. 1), and the weights of the terms in stage 2's loss.

    Attributes:
        temperature: The temperature of Eq. 1.
        form: `symmetric`, or `printed` for Eq. 1 as the paper prints it.
        contrastive_weight: The weight of stage 2's two contrastive losses.
        guidance: The weight with which stage 1's loss is kept on in stage 2.
        class_weights: Whether classes are weighted by their rarity.
    """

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
    """The settings of a PMLF experiment, which predicts diagnoses or a scale's scores from face, voice and text.

    The fields that MTSP has too, such as `encoder`, `variants`, `seeds` and `folds`, come from `ExperimentConfig`.
    docs/config.md lists every field with its default. A config is immutable, and `replace` returns a changed copy.

    Attributes:
        method: Always `pmlf`.
        data: Where the corpus is, how it is split, and how its recordings become frames.
        classes: The classes whose examples are used. By default, all classes are used.
        speech: The pretrained speech encoder that replaces MFCCs. By default there is none.
        face_model: The path of the Face Landmarker bundle that finds faces in videos. By default, Google's is used.
        scale: A built-in rating scale or a scale file. If it is set, the scale's scores are predicted in place of
            classes, and `classes` must be empty.
        model: The architecture of the network, and whether it is combined with a linear model.
        loss: The settings of the contrastive loss (Eq. 1), and the weights of the loss terms.
        train: The training settings of stage 2, which learns the labels from all modalities.
        pretrain: The training settings of stage 1, which aligns face clips with their descriptions.
        decision: How probabilities become a predicted class.

    Example:
        >>> from pmlf_jax import Config
        >>> Config().replace({"pretrain.epochs": 10}).pretrain.epochs
        10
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
    decision: DecisionConfig = _DECISION

    def __post_init__(self) -> None:
        super().__post_init__()
        self.pretrain.check("pretrain.")
        require(self.size.width % self.size.heads == 0, "model.width must be a multiple of model.heads.")
        require(not (self.scale and self.classes), "Set scale or classes, and not both.")
        require(len(set(self.classes)) != 1, "classes must name at least two.")

    @property
    def uses_speech(self) -> bool:
        """Whether a speech encoder takes the place of MFCCs. It never does on the demo, which has no sound."""
        return bool(self.speech.name and self.data.path)

    @property
    def audio_stride(self) -> int:
        """The number of voice frames that make one step of the network.

        It is 1 with a speech encoder, whose frames are already as far apart as eight frames of MFCCs.
        """
        return 1 if self.uses_speech else self.model.audio_stride

    @property
    def description_encoder(self) -> EncoderConfig:
        """The text encoder that embeds stage 1's descriptions of faces."""
        return EncoderConfig(self.model.description_encoder) if self.model.description_encoder else self.encoder

    @property
    def size(self) -> BackboneSize:
        """The sizes of every backbone, with a width of 0 replaced by its default."""
        model = self.model
        width = model.width or (_PAPER_WIDTH if self.data.path else _DEMO_WIDTH)
        return BackboneSize(width, model.blocks, model.layers, model.heads, model.dropout)
