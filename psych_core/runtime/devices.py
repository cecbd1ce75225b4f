"""Inspects the devices, chooses number formats and compiler options for them, and runs the profiler."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from etils import epath, epy

from psych_core.runtime.folders import copy_folder

with epy.lazy_imports():
    import jax
    import jax.numpy as jnp

_pretended: list[str] = []


def backend() -> str:
    """Returns the backend (`cpu`, `gpu` or `tpu`) for which shapes, kernels and compiler options are chosen."""
    return _pretended[-1] if _pretended else jax.default_backend()


@contextlib.contextmanager
def planned_for(name: str) -> Iterator[None]:
    """Makes `backend()` return `name` within the block, to compile or check programs on a machine that lacks it."""
    _pretended.append(name)
    try:
        yield
    finally:
        _pretended.pop()


def fused_attention_kernel() -> Literal["cudnn", "pallas"] | None:
    """Returns the name of the fused attention kernel that the backend can use, or None if it has none.

    The cuDNN kernel needs an NVIDIA GPU of the Ampere generation or later, even for compiling.
    """
    if backend() == "tpu":
        return "pallas"
    device = jax.local_devices()[0]
    is_nvidia = device.platform == "gpu" and "cuda" in device.client.platform_version
    return "cudnn" if backend() == "gpu" and is_nvidia and float(device.compute_capability) >= 8 else None


def device_memory() -> int | None:
    """Returns the memory of one accelerator in bytes, or None for a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def room_for_data() -> int:
    """Returns how many bytes of a corpus may stay on each device, which is a quarter of the device's memory.

    CPU devices share the machine's memory equally.
    """
    memory = device_memory()
    if not memory:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // jax.local_device_count()
    return memory // 4


def products_in(dtype: Any) -> contextlib.AbstractContextManager[Any]:
    """Returns a context in which matrix products have full precision, if `dtype` is float32.

    By default a GPU multiplies float32 matrices in TF32, and a TPU in bfloat16. For other types nothing changes.
    """
    return jax.default_matmul_precision("highest") if jnp.dtype(dtype) == jnp.float32 else contextlib.nullcontext()


def compute_dtype(precision: str) -> Any:
    """Returns the type of the activations for a config's `precision`.

    `auto` is float32 on a CPU and bfloat16 elsewhere. Parameters, losses and the optimiser are always float32.
    """
    if precision == "auto":
        precision = "float32" if backend() == "cpu" else "bfloat16"
    return jnp.dtype(precision)


def product_options(dtype: Any = "float32") -> dict[str, Any]:
    """Returns the XLA options that make a CPU with AVX-512 multiply float32 matrices with Eigen, and none elsewhere.

    In jax 0.10, Eigen is up to a tenth faster than the default, YNNPACK, on such a CPU, and as much slower with AVX2.
    """
    extensions = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    has_avx512 = any(name.startswith(("AVX512", "X86_V4")) for name in extensions)
    eigen_is_faster = backend() == "cpu" and has_avx512 and jax.__version_info__ < (0, 11)
    only_reductions = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE"}
    return only_reductions if eigen_is_faster and jnp.dtype(dtype) == jnp.float32 else {}


def compiler_options() -> dict[str, Any]:
    """Returns the XLA options for training steps, which speed up matrix products and shorten compilation."""
    if backend() == "gpu":
        # The search for tilings of LayerNorm would take three quarters of PMLF's compilation, and spare 11 kernels.
        return {"xla_gpu_enable_triton_gemm": False, "xla_disable_hlo_passes": "triton-softmax-rewriter"}
    if backend() != "cpu":
        return {}
    older_emitters = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
    level = 0 if jax.config.values["jax_disable_most_optimizations"] else 1
    fewer_passes = {"xla_backend_optimization_level": level, "xla_llvm_disable_expensive_passes": True}
    return product_options() | fewer_passes | older_emitters


@contextlib.contextmanager
def profiled(folder: epath.Path) -> Iterator[None]:
    """Writes a trace of the devices' work within the block into `folder`, for TensorBoard or Perfetto.

    Python's function calls are left out, since they would swamp the trace.
    """
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as local:
        with jax.profiler.trace(local, profiler_options=options):
            yield
        copy_folder(epath.Path(local), folder)
