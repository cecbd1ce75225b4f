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
from psych_core.nn.layers import Standardiser

Tokens = Float[Array, "examples modalities clips width"]
Present = Bool[Array, "examples modalities clips"]


class Clips(NamedTuple):
    """A batch. Each example's clips are its tokens, in the corpus's order."""

    packed: dict[str, PackedClips]  # By modality. Only the face's chunks have tasks; the others' are all of task 0.
    task: Int[Array, "examples clips"]
    descriptions: Float[Array, "examples clips features"] | None = None


class Switches(NamedTuple):
    """What a variant of the network sees and uses, as arrays, so that one program serves them all."""

    keeps: Bool[Any, "modalities tasks"]
    task_as_known: Int[Any, "tasks"]  # All 0 for a variant that does not know the paradigm.
    cross_attention: Bool[Any, ""]


class Aligned(NamedTuple):
    """The two sides of stage 1's Eq. 1."""

    faces: Float[Array, "clips width"]
    descriptions: Float[Array, "clips width"]
    seen: Bool[Array, "clips"]


class Classified(NamedTuple):
    """What `Pmlf` makes of a batch. With `views`, the arrays of `fused` have a second axis for them."""

    fused: Fused
    present: Present
    aligned: Aligned | None


class FaceAlignment(nn.Module):
    """One face extractor, and the projection that brings a description's embedding to its width."""

    extractor: Extractor

    @nn.compact
    def __call__(self, clips: Clips, standardisers: dict[str, Standardiser], key: Key = None) -> Aligned:
        packed = clips.packed["face"]
        params = _extractor_params(self, "face", packed)
        inputs = packed, standardisers.get("face"), clips.task.size, key, jnp.ones(1, bool)
        faces, seen = clip_tokens(self.extractor, params, *inputs)
        return Aligned(faces, _project_descriptions(self, clips, standardisers), seen)


class Pmlf(nn.Module):
    """A face extractor for each task, one for the voice and one for the text, their fusion, and the classifier.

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
        """Each of `views` is one more prediction, from some modalities and tasks. The clips are encoded only once."""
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
        tokens, present = [], []
        for index, name in enumerate(name for name in MODALITIES if name in clips.packed):
            packed, keeps = clips.packed[name], switches.keeps[index]
            own_key = None if key is None else fold_in(key, np.uint32(index))
            inputs = packed, standardisers.get(name), clips.task.size, own_key
            if name == "face":
                params = _extractor_params(self, name, packed, copies=self.tasks)
                found, seen = clip_tokens(self.extractor, params, *inputs, keeps, switches.task_as_known)
            else:
                params = _extractor_params(self, name, packed)
                found, seen = clip_tokens(self.extractor, params, *inputs, keeps.any()[None])
            tokens.append(found.reshape(*clips.task.shape, -1))
            present.append(seen.reshape(clips.task.shape) & keeps[clips.task])
        return jnp.stack(tokens, 1), jnp.stack(present, 1)


def drop_modalities(present: Present, rate: float, key: Key) -> Present:
    """Hides each of an example's modalities with probability `rate`, unless that would hide them all."""
    kept: Any = Dropout(rate, parent=None).apply({}, jnp.ones(present.shape[:2]), key)
    thinned = present & (kept > 0)[..., None]
    return jnp.where(thinned.any((1, 2), keepdims=True), thinned, present)


def _params_of(owner: nn.Module, name: str, module: nn.Module, *inputs: Any, copies: int = 0) -> PyTree:
    """A module's parameters as the owner's, to apply inside JAX's own loops. `copies` start alike, and are stacked."""

    def init() -> PyTree:
        params = module.init(owner.make_rng("params"), *inputs)["params"]
        return jax.tree.map(lambda p: jnp.stack([p] * copies), params) if copies else params

    return owner.variable("params", name, init).value


def _extractor_params(owner: FaceAlignment | Pmlf, name: str, packed: PackedClips, copies: int = 0) -> PyTree:
    stride, features = packed.frames.shape[-2:]
    zeros = jnp.zeros((1, 4), int)
    inputs = jnp.zeros((1, 4, stride * features)), Steps(zeros == 0, zeros, zeros)
    return _params_of(owner, name, owner.extractor, *inputs, copies=copies)


def _project_descriptions(
    owner: FaceAlignment | Pmlf, clips: Clips, standardisers: dict[str, Standardiser]
) -> Float[Array, "clips width"]:
    assert clips.descriptions is not None
    vectors = clips.descriptions.reshape(clips.task.size, -1)
    if "descriptions" in standardisers:
        vectors = standardisers["descriptions"](vectors)
    shape = vectors.shape[1], owner.extractor.size.width
    return vectors @ owner.param("description_kernel", initializers.fan_in(), shape)
