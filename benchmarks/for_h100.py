"""Builds the benchmarks' programs at their accelerator sizes, and reports what the compiler makes of them for H100s."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from benchmarks import inputs, mtsp, pmlf
from benchmarks.workload import Machine, Settings, an_epoch
from mtsp_jax.config import Config
from mtsp_jax.estimators.paper_network import PaperNetwork
from psych_core.config import TrainConfig
from psych_core.data.scales.scale import load_scale
from psych_core.data.splits import Fold, Run
from psych_core.encoders import embedder, on_devices, sound_embedder
from psych_core.encoders.models.bert import Bert
from psych_core.encoders.models.clip import ClipText
from psych_core.encoders.models.decoder import Decoder
from psych_core.encoders.models.sound import SpeechModel
from psych_core.encoders.models.wav2vec2 import Wav2vec2
from psych_core.encoders.models.whisper import Whisper
from psych_core.encoders.shapes import BertShape, ClipShape, DecoderShape, Wav2vec2Shape, WhisperShape
from psych_core.nn.packing import pack, round_up
from psych_core.runtime.devices import planned_for
from psych_core.training.mesh import Placement
from psych_core.training.trainer import Trainer

_H100 = {
    "cuda_compute_capability": "{ major: 9 }",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_929_347_584,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}
_ROTATIONS = tuple(1e6 ** (-pair / 64) for pair in range(64))
# This is Qwen3 with 0.6B parameters.
_QWEN3_SMALL = DecoderShape(151_669, 1024, 28, 16, 3072, 32_768, 8, _ROTATIONS, head_norms=True)
_ENCODERS = {
    "encode": Bert(BertShape(30_522, 768, 12, 12, 3072, 512), "cls"),
    "encode_roberta": Bert(BertShape(50_265, 768, 12, 12, 3072, 512, 1e-5), "mean"),
    "encode_mpnet": Bert(BertShape(30_527, 768, 12, 12, 3072, 512, 1e-5, 32), "mean"),
    "encode_clip": ClipText(ClipShape(), "last"),
    "encode_decoder": Decoder(_QWEN3_SMALL, "last"),
    "encode_speech": Whisper(WhisperShape(512, 6, 8, 2048, 1500, 80), tuple(range(1, 7))),
    "encode_wav2vec2": Wav2vec2(Wav2vec2Shape(768, 12, 12, 3072), tuple(range(1, 13))),
}
_SOUND_ROW = 384
_TIMED_EPOCHS = 20


class Program(NamedTuple):
    """A program that is ready for the compiler, with the toolkit's estimate of its memory on each device."""

    lowered: jax.stages.Lowered
    estimated_bytes: int
    host_ms: float | None = None  # The host takes this long to plan one step of one run.


class _ShapesOnly(Placement):
    """A placement that gives shapes in place of arrays, for devices that can only be compiled for."""

    def put(self, tree: PyTree, sharding: NamedSharding) -> PyTree:
        return _shapes(tree, sharding)


def _shapes(tree: PyTree, sharding: NamedSharding) -> PyTree:
    """Replaces each array of a tree with its shape, type and sharding."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(np.shape(x), jnp.result_type(x), sharding=sharding), tree)


def h100s(count: int) -> Sequence[Any]:
    """Returns `count` virtual H100s, which a program can be compiled for but not run on."""
    chip = " ".join(f"{name}: {value}" for name, value in _H100.items())
    target = (
        'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" runtime_version { major: 12 minor: 8 } '
        f"dnn_version_info {{ major: 9 minor: 7 }} gpu_device_info {{ {chip} }}"
    )
    return topologies.get_topology_desc("h100", "cuda", target_config=target, topology=f"1x1x{count}").devices


def program(workload: str, devices: Sequence[Any]) -> Program:
    """Returns a workload's program for `devices`, in bfloat16 and with the shapes that a GPU gets."""
    with planned_for("gpu"):
        if workload in _ENCODERS:
            return _encoding(_ENCODERS[workload].clone(dtype=jnp.bfloat16), devices)
        if workload == "pmlf_step":
            config, recordings = pmlf.sizes(Settings(machine=Machine("gpu")))
            stage, run = pmlf.stage_2(recordings, config)
            return _training(stage, config.train, [run], devices)
        network = PaperNetwork(inputs.embedded(163), load_scale("phq8"), Config())
        seeds, variants = (5, mtsp.TABLE_2) if workload == "mtsp_cohort" else (1, ("full",))
        runs = [Run(variant, Fold(seed, 0, np.arange(163))) for seed in range(seeds) for variant in variants]
        return _training(network, Config().train, runs, devices)


def compiled_row(workload: str, devices: int) -> dict[str, Any]:
    """Compiles a workload for a number of H100s, and returns its compile time, memory and instruction counts.

    The counts are of the program's text, so an instruction inside a loop counts once.
    """
    uncompiled = program(workload, h100s(devices))
    start = time.perf_counter()
    compiled: Any = uncompiled.lowered.compile()
    seconds = time.perf_counter() - start
    counts = Counter(re.findall(r" (fusion|conditional|all-gather|all-reduce)(?:-start)?\(", compiled.as_text()))
    return {
        "workload": workload,
        "devices": devices,
        "compile_s": round(seconds, 1),
        "temp_bytes": compiled.memory_analysis().temp_size_in_bytes,
        "estimated_bytes": uncompiled.estimated_bytes,
        "fusions": counts["fusion"],
        "all_gathers": counts["all-gather"],
        "all_reduces": counts["all-reduce"],
        "conditionals": counts["conditional"],
        "host_ms": uncompiled.host_ms,
    }


def _training(network: Any, config: TrainConfig, runs: list[Run], devices: Sequence[Any]) -> Program:
    """Returns the program that trains one epoch of all runs at once, each in a lane of its own."""
    trainer = Trainer(network.method, network.loader, config, round_up(len(runs), len(devices)), devices)
    _, cohort = trainer.compile(runs, _ShapesOnly)
    start = time.perf_counter()
    for epoch in range(_TIMED_EPOCHS):
        batches, key = an_epoch(runs, epoch, config.batch_size)
        _, turns = cohort.plan(batches, key, range(len(batches[0])))
    host_ms = 1000 * (time.perf_counter() - start) / (_TIMED_EPOCHS * len(runs) * len(batches[0]))
    mesh = cohort.placement.mesh.shape
    estimate = trainer.footprint(runs[0]).on_each(mesh["data"]) * cohort.lanes // mesh["run"]
    return Program(cohort.lower(turns), estimate, round(host_ms, 3))


def _encoding(model: Any, devices: Sequence[Any]) -> Program:
    """Returns the program for one call of an encoder on short texts or short clips."""
    mesh, tokens = Mesh(np.array(devices), ("rows",)), on_devices.tokens_per_device(model)
    width = _SOUND_ROW if isinstance(model, SpeechModel) else embedder.SHORT_ROW
    rows, packing = tokens // width * len(devices), pack([1], width, 1)
    packed: PyTree
    if isinstance(model, SpeechModel):
        window = np.zeros((1, model.shape.channels), np.float32)
        packed = sound_embedder.lay_out([window], packing, np.arange(1), rows, width, model.shape.stride)
    else:
        packed = embedder.lay_out([[1]], packing, rows, width)
    params = jax.eval_shape(model.init, jax.random.key(0), packed)["params"]
    whole, by_row = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("rows"))
    lowered = on_devices.program(model, mesh).lower(_shapes(params, whole), _shapes(packed, by_row))
    return Program(lowered, tokens * on_devices.bytes_per_token(model))
