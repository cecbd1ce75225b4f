"""PMLF's two networks: `FaceAlignment` for stage 1 (section 4.2), and `Pmlf` for stage 2 (section 4.3)."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from pmlf_jax.data.paradigm import MODALITIES
from pmlf_jax.model.backbones import Extractor
from pmlf_jax.model.clips import PackedClips, clip_tokens
from pmlf_jax.model.fusion import Fused, Fusion
from pmlf_jax.model.steps import Steps
from psych_core.nn import initializers
from psych_core.nn.dropout import Dropout, Key, fold_in
from psych_core.nn.standardiser import Standardiser

Tokens = Float[Array, "examples modalities clips width"]
Present = Bool[Array, "examples modalities clips"]


class Clips(NamedTuple):
    """The input of PMLF's networks for a batch. Each of an example's clips becomes a token, in the corpus's order.

    Attributes:
        packed: Each modality's frames. Only the face's chunks have tasks, and the other modalities' all count as task
            0.
        task: Each clip's task.
        descriptions: The embedding of each clip's description, if the faces are to be aligned with them.
    """

    packed: dict[str, PackedClips]
    task: Int[Array, "examples clips"]
    descriptions: Float[Array, "examples clips features"] | None = None


class Switches(NamedTuple):
    """What a variant of the network sees and uses. These are arrays, so that one compiled program serves all variants.

    Attributes:
        keeps: Whether the variant sees each modality in each task.
        task_as_known: The face extractor and task embedding that each task uses. All are 0 for a variant that does not
            know the paradigm.
        cross_attention: Whether the classifier gets the tokens after cross-attention.
    """

    keeps: Bool[Any, "modalities tasks"]
    task_as_known: Int[Any, "tasks"]
    cross_attention: Bool[Any, ""]


class Aligned(NamedTuple):
    """The face and description embeddings that stage 1's Eq. 1 compares. `seen` marks the clips with a usable face."""

    faces: Float[Array, "clips width"]
    descriptions: Float[Array, "clips width"]
    seen: Bool[Array, "clips"]


class Classified(NamedTuple):
    """The outputs of `Pmlf` for a batch. With `views`, the arrays of `fused` have a second axis for the views."""

    fused: Fused
    present: Present
    aligned: Aligned | None


class FaceAlignment(nn.Module):
    """Stage 1's network: one face extractor, and a projection of the descriptions' embeddings to the same width."""

    extractor: Extractor

    @nn.compact
    def __call__(self, clips: Clips, standardisers: dict[str, Standardiser], key: Key = None) -> Aligned:
        packed = clips.packed["face"]
        params = _extractor_params(self, "face", packed)
        inputs = packed, standardisers.get("face"), clips.task.size, key, jnp.ones(1, bool)
        faces, seen = clip_tokens(self.extractor, params, *inputs)
        return Aligned(faces, _project_descriptions(self, clips, standardisers), seen)


class Pmlf(nn.Module):
    """Stage 2's network: a face extractor for each task, a voice and a text extractor, their fusion, and a classifier.

    For example:

        model = Pmlf(Extractor("resnet", Config().size), tasks=5, classes=4)
        clips = Clips({"face": PackedClips.padded(frames, task)}, task)
        model.apply(model.init(jax.random.key(0), clips), clips).fused.logits
    """

    extractor: Extractor
    tasks: int
    classes: int
    modality_dropout: float = 0.0

    @nn.compact
    def __call__(
        self,
        clips: Clips,
        standardisers: dict[str, Standardiser] | None = None,
        switches: Switches | None = None,
        key: Key = None,
        views: Bool[Any, "views modalities tasks"] | None = None,
    ) -> Classified:
        """Encodes and classifies a batch of clips.

        Args:
            clips: The batch.
            standardisers: The mean and SD of each modality's features. By default, the features are used as they are.
            switches: The variant. By default, the full model.
            key: The dropout key, or None for no dropout.
            views: Masks of modalities and tasks, each of which gives one prediction. The clips are encoded only once.
        """
        standardisers = standardisers or {}
        everything = jnp.ones((len(clips.packed), self.tasks), bool)
        switches = switches or Switches(everything, jnp.arange(self.tasks), jnp.array(True))
        tokens, present = self._encode(clips, standardisers, switches, key)
        present = drop_modalities(present, self.modality_dropout, key)

        fusion = Fusion(self.extractor.size, self.tasks, self.classes, parent=None)
        task = switches.task_as_known[clips.task]
        params = _params_of(self, "fusion", fusion, tokens, present, task, switches.cross_attention)

        def fuse(present: Array) -> Any:
            return fusion.apply({"params": params}, tokens, present, task, switches.cross_attention, key)

        def from_view(view: Array) -> Fused:
            return fuse(present & view[:, clips.task].swapaxes(0, 1))

        fused = fuse(present) if views is None else jax.vmap(from_view, out_axes=1)(jnp.asarray(views))
        if clips.descriptions is None:
            return Classified(fused, present, None)
        faces = tokens[:, 0].reshape(clips.task.size, -1)
        aligned = Aligned(faces, _project_descriptions(self, clips, standardisers), present[:, 0].ravel())
        return Classified(fused, present, aligned)

    def _encode(
        self, clips: Clips, standardisers: dict[str, Standardiser], switches: Switches, key: Key
    ) -> tuple[Tokens, Present]:
        """Returns a token for each clip in each modality, and whether it is usable and visible to the variant."""
        tokens, present = [], []
        for index, name in enumerate(name for name in MODALITIES if name in clips.packed):
            packed, keeps = clips.packed[name], switches.keeps[index]
            modality_key = None if key is None else fold_in(key, np.uint32(index))
            inputs = packed, standardisers.get(name), clips.task.size, modality_key
            if name == "face":
                params = _extractor_params(self, name, packed, copies=self.tasks)
                modality_tokens, seen = clip_tokens(self.extractor, params, *inputs, keeps, switches.task_as_known)
            else:
                params = _extractor_params(self, name, packed)
                modality_tokens, seen = clip_tokens(self.extractor, params, *inputs, keeps.any()[None])
            tokens.append(modality_tokens.reshape(*clips.task.shape, -1))
            present.append(seen.reshape(clips.task.shape) & keeps[clips.task])
        return jnp.stack(tokens, 1), jnp.stack(present, 1)


def drop_modalities(present: Present, rate: float, key: Key) -> Present:
    """Returns `present` with each of an example's modalities hidden with probability `rate`.

    An example that would lose all of its modalities keeps them all.
    """
    dropout_mask: Any = Dropout(rate, parent=None).apply({}, jnp.ones(present.shape[:2]), key)
    thinned = present & (dropout_mask > 0)[..., None]
    return jnp.where(thinned.any((1, 2), keepdims=True), thinned, present)


def _params_of(owner: nn.Module, name: str, module: nn.Module, *inputs: Any, copies: int = 0) -> PyTree:
    """Returns `module`'s parameters, held by `owner` under `name`, so that they can be applied inside JAX's loops.

    With `copies`, that many identical sets are stacked along a new first axis.
    """

    def init() -> PyTree:
        params = module.init(owner.make_rng("params"), *inputs)["params"]
        return jax.tree.map(lambda p: jnp.stack([p] * copies), params) if copies else params

    return owner.variable("params", name, init).value


def _extractor_params(owner: FaceAlignment | Pmlf, name: str, packed: PackedClips, copies: int = 0) -> PyTree:
    """Returns the parameters of a modality's extractor, sized for the frames in `packed`."""
    stride, features = packed.frames.shape[-2:]
    zeros = jnp.zeros((1, 4), int)
    inputs = jnp.zeros((1, 4, stride * features)), Steps(zeros == 0, zeros, zeros)
    return _params_of(owner, name, owner.extractor, *inputs, copies=copies)


def _project_descriptions(
    owner: FaceAlignment | Pmlf, clips: Clips, standardisers: dict[str, Standardiser]
) -> Float[Array, "clips width"]:
    """Standardises the embeddings of the clips' descriptions, and projects them to the extractor's width."""
    assert clips.descriptions is not None
    vectors = clips.descriptions.reshape(clips.task.size, -1)
    if "descriptions" in standardisers:
        vectors = standardisers["descriptions"](vectors)
    shape = vectors.shape[1], owner.extractor.size.width
    return vectors @ owner.param("description_kernel", initializers.fan_in(), shape)
