"""The benchmarks' programs at their accelerator sizes, and what the compiler makes of them for H100s."""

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
from mtsp_jax.data.scale import load_scale
from mtsp_jax.estimators.paper import PaperNetwork
from psych_core.config import TrainConfig
from psych_core.data.splits import Fold, Run
from psych_core.encoders import embedder
from psych_core.encoders.bert import Bert, BertShape
from psych_core.packing import pack, round_up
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
_BERT_BASE = BertShape(30_522, 768, 12, 12, 3072, 512)
_TIMED_EPOCHS = 20


class Program(NamedTuple):
    """A program that is ready for the compiler."""

    lowered: jax.stages.Lowered
    estimated_bytes: int
    host_ms: float | None = None  # To plan one step of one run.


class _ShapesOnly(Placement):
    """For devices that are not there."""

    def put(self, tree: PyTree, sharding: NamedSharding) -> PyTree:
        return _shapes(tree, sharding)


def _shapes(tree: PyTree, sharding: NamedSharding) -> PyTree:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(np.shape(x), jnp.result_type(x), sharding=sharding), tree)


def h100s(count: int) -> Sequence[Any]:
    """Devices that can be compiled for."""
    chip = " ".join(f"{name}: {value}" for name, value in _H100.items())
    target = (
        'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" runtime_version { major: 12 minor: 8 } '
        f"dnn_version_info {{ major: 9 minor: 7 }} gpu_device_info {{ {chip} }}"
    )
    return topologies.get_topology_desc("h100", "cuda", target_config=target, topology=f"1x1x{count}").devices


def program(workload: str, devices: Sequence[Any]) -> Program:
    """In bfloat16, with the shapes that a GPU gets."""
    with planned_for("gpu"):
        if workload == "encode":
            return _encoding(devices)
        if workload == "pmlf_step":
            config, recordings = pmlf.sizes(Settings(machine=Machine("gpu")))
            stage, run = pmlf.stage_2(recordings, config)
            return _training(stage, config.train, [run], devices)
        network = PaperNetwork(inputs.embedded(163), load_scale("phq8"), Config())
        seeds, variants = (5, mtsp.TABLE_2) if workload == "mtsp_cohort" else (1, ("full",))
        runs = [Run(variant, Fold(seed, 0, np.arange(163))) for seed in range(seeds) for variant in variants]
        return _training(network, Config().train, runs, devices)


def compiled_row(workload: str, devices: int) -> dict[str, Any]:
    """The counts are of instructions in the program, so one inside a loop counts once."""
    made = program(workload, h100s(devices))
    start = time.perf_counter()
    compiled: Any = made.lowered.compile()
    seconds = time.perf_counter() - start
    counts = Counter(re.findall(r" (fusion|conditional|all-gather|all-reduce)(?:-start)?\(", compiled.as_text()))
    return {
        "workload": workload,
        "devices": devices,
        "compile_s": round(seconds, 1),
        "temp_bytes": compiled.memory_analysis().temp_size_in_bytes,
        "estimated_bytes": made.estimated_bytes,
        "fusions": counts["fusion"],
        "all_gathers": counts["all-gather"],
        "all_reduces": counts["all-reduce"],
        "conditionals": counts["conditional"],
        "host_ms": made.host_ms,
    }


def _training(network: Any, config: TrainConfig, runs: list[Run], devices: Sequence[Any]) -> Program:
    """An epoch's program, with every run in a lane of its own."""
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


def _encoding(devices: Sequence[Any]) -> Program:
    """One call on short texts."""
    mesh, model = Mesh(np.array(devices), ("rows",)), Bert(_BERT_BASE, "cls", jnp.bfloat16)
    rows = embedder.tokens_per_device(model) // embedder.SHORT_ROW * len(devices)
    packed = embedder.lay_out([[1]], pack([1], embedder.SHORT_ROW, 1), rows, embedder.SHORT_ROW)
    params = jax.eval_shape(model.init, jax.random.key(0), packed)["params"]
    whole, by_row = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("rows"))
    lowered = embedder.program(model, mesh).lower(_shapes(params, whole), _shapes(packed, by_row))
    return Program(lowered, embedder.tokens_per_device(model) * embedder.bytes_per_token(model))
