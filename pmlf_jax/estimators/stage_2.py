"""Stage 2: an extractor for each task, the audio and text backbones, fusion and the classifier (section 4.3)."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from pmlf_jax.config import Config
from pmlf_jax.data.paradigm import MODALITIES
from pmlf_jax.data.recordings import Recordings
from pmlf_jax.estimators.batches import Batch, ClipLoader, Descriptions
from pmlf_jax.estimators.stage_1 import alignment_loss, description_standardiser, extractor_shapes, make_extractor
from pmlf_jax.estimators.variants import Variant
from pmlf_jax.model.clips import clip_tokens
from pmlf_jax.model.fusion import Fused, Fusion
from pmlf_jax.model.losses import classification_loss, contrastive_loss
from pmlf_jax.report.metrics import selection_score
from psych_core.data.splits import Fold
from psych_core.dropout import Dropout, Key, fold_in
from psych_core.training.method import Constants, Method, Outputs, Params, Run, State
from psych_core.training.parameters import initial_values, shapes_of

Tokens = Float[Array, "examples modalities clips width"]
Present = Bool[Array, "examples modalities clips"]


def views(modalities: int, tasks: int) -> Bool[np.ndarray, "views modalities tasks"]:
    """What each prediction sees: everything, then all but each modality, then all but each task."""
    hidden = np.eye(1 + modalities + tasks, dtype=bool)[:, 1:]
    return ~(hidden[:, :modalities, None] | hidden[:, None, modalities:])


class Classification:
    """The method and loader of stage 2. `pretrained` gives a run's stage 1 parameters, if it has any."""

    def __init__(
        self,
        recordings: Recordings,
        labels: Bool[np.ndarray, "examples classes"],
        multi_label: bool,
        config: Config,
        descriptions: Descriptions | None = None,
        pretrained: Callable[[Run], Params | None] = lambda run: None,
    ) -> None:
        self._recordings, self._labels, self._multi_label, self._config = (recordings, labels, multi_label, config)
        self._descriptions, self._pretrained = descriptions if config.loss.guidance else None, pretrained
        self._modalities = list(recordings.moments)
        self._extractor, self._fusion = (make_extractor(config), Fusion(config.size, recordings.tasks, labels.shape[1]))
        sizes = config.train.batch_size, config.model.audio_stride, config.data.memory_gb
        self.loader = ClipLoader(recordings, labels, self._descriptions, *sizes)
        self.method = Method(self._init, self._loss, self._predict, self._score)

    def run(self, name: str, variant: Variant, keeps: Bool[np.ndarray, "3 tasks"], fold: Fold) -> Run:
        """A variant's run. `keeps` is `Variant.keeps`."""
        recordings, loss = self._recordings, self._config.loss
        clips, count = (recordings.of(fold.train) & keeps[:, recordings.task].any(0), self._labels[fold.train].sum(0))
        constants = {modality: moments.standardiser(clips) for modality, moments in recordings.moments.items()} | {
            "keeps": keeps[[MODALITIES.index(modality) for modality in self._modalities]],
            "task_as_known": np.arange(recordings.tasks, dtype=np.int32) * variant.paradigm,
            "cross_attention": np.bool_(variant.cross_attention),
            "contrastive": np.float32(loss.contrastive_weight * variant.contrastive),
            "class_weights": (count.mean() / count.clip(1) if loss.class_weights else np.ones(len(count))).astype(
                np.float32
            ),
        }
        if self._descriptions:
            constants |= {"descriptions": description_standardiser(self._descriptions, clips)}
            constants |= {"guidance": np.float32(loss.guidance * variant.pretrain)}
        return Run(name, fold, constants)

    @functools.cached_property
    def _shapes(self) -> PyTree:
        width, stride = self._config.size.width, self._config.model.audio_stride
        shapes = {
            name: extractor_shapes(self._extractor, moments.mean.shape[1] * (stride if name == "audio" else 1))
            for name, moments in self._recordings.moments.items()
        }
        tokens = np.zeros((1, len(shapes), 1, width), np.float32)
        shapes["fusion"] = shapes_of(
            self._fusion.init, tokens, tokens[..., 0] > 0, np.zeros((1, 1), np.int32), np.True_
        )
        if self._descriptions:
            shapes["description_kernel"] = np.empty((self._descriptions.vectors.shape[1], width))
        return shapes

    def _init(self, run: Run) -> tuple[Params, State]:
        params = initial_values(self._shapes, run.fold)
        params |= {name: value for name, value in (self._pretrained(run) or {}).items() if name in params}
        if "face" in params:
            params["face"] = jax.tree.map(lambda p: np.stack([p] * self._recordings.tasks), params["face"])
        return params, {}

    def _encode(self, params: Params, batch: Batch, constants: Constants, key: Key) -> tuple[Tokens, Present]:
        found = []
        for index, name in enumerate(self._modalities):
            own_key, keeps = None if key is None else fold_in(key, np.uint32(index)), constants["keeps"][index]
            wanted, own = (keeps, constants["task_as_known"]) if name == "face" else (keeps.any()[None], None)
            inputs = batch.packed[name], constants[name], batch.task.size, own_key, wanted, own
            tokens, present = clip_tokens(self._extractor, params[name], *inputs)
            found.append((tokens.reshape(*batch.task.shape, -1), present.reshape(batch.task.shape) & keeps[batch.task]))
        tokens, present = (jnp.stack(part, 1) for part in zip(*found, strict=True))
        return tokens, present

    def _fuse(
        self, params: Params, tokens: Tokens, present: Present, batch: Batch, constants: Constants, key: Key
    ) -> Fused:
        inputs = tokens, present, constants["task_as_known"][batch.task], constants["cross_attention"], key
        fused: Any = self._fusion.apply({"params": params["fusion"]}, *inputs)
        return fused

    def _loss(self, params: Params, state: State, batch: Batch, key: Key, constants: Constants) -> tuple[Array, Any]:
        config, (tokens, present) = self._config.loss, self._encode(params, batch, constants, key)
        present = drop_modalities(present, self._config.model.modality_dropout, key)
        fused, has = self._fuse(params, tokens, present, batch, constants, key), present.any(-1)
        terms = {
            "classification": classification_loss(
                fused.logits, batch.labels, constants["class_weights"], self._multi_label
            )
        }
        place = {name: index for index, name in enumerate(self._modalities)}
        for name in (name for name in ("face", "text") if name in place and "audio" in place):
            first, second = place[name], place["audio"]
            pair = fused.aligned[:, first], fused.aligned[:, second], has[:, first] & has[:, second]
            terms[f"{name}_audio"] = constants["contrastive"] * contrastive_loss(*pair, config.temperature, config.form)
        if self._descriptions:
            faces = tokens[:, 0].reshape(batch.task.size, -1), present[:, 0].ravel()
            terms["guidance"] = constants["guidance"] * alignment_loss(*faces, batch, params, constants, config)
        return jnp.sum(jnp.array(list(terms.values()))), (state, terms)

    def _predict(self, params: Params, state: State, batch: Batch, constants: Constants) -> Outputs:
        """Logits for every view. The clips are encoded once, so the views cost little."""
        tokens, present = self._encode(params, batch, constants, None)

        def from_view(view: Bool[Array, "modalities tasks"]) -> Fused:
            return self._fuse(params, tokens, present & view[:, batch.task].swapaxes(0, 1), batch, constants, None)

        fused = jax.vmap(from_view, out_axes=1)(jnp.asarray(views(len(self._modalities), self._recordings.tasks)))
        return {"logits": fused.logits, "features": fused.features[:, 0]}

    def _score(self, outputs: Outputs, run: Run) -> float:
        return selection_score(outputs["logits"][:, 0], self._labels[run.fold.dev], self._multi_label)


def drop_modalities(present: Present, rate: float, key: Key) -> Present:
    """Hides each of an example's modalities with probability `rate`, unless that would hide them all."""
    kept: Any = Dropout(rate).apply({}, jnp.ones(present.shape[:2]), key)
    thinned = present & (kept > 0)[..., None]
    return jnp.where(thinned.any((1, 2), keepdims=True), thinned, present)
