"""Which number format the devices compute in, the compilation cache, and the profiler."""

import contextlib
import os
import platform
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from psych_core.runtime.cache import cache_folder


def compute_dtype(precision: str) -> DTypeLike:
    """The type of activations. Parameters, losses and the optimiser are always float32."""
    if precision == "auto":
        precision = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return jnp.dtype(precision)


def product_options(dtype: DTypeLike = jnp.float32) -> dict[str, Any]:
    """Gives an x86 CPU's float32 products to Eigen, which in jax 0.10 is faster at them than YNNPACK."""
    measured = jax.default_backend() == "cpu" and platform.machine() == "x86_64" and jax.__version_info__ < (0, 11)
    only_reductions = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE"}
    return only_reductions if measured and jnp.dtype(dtype) == jnp.float32 else {}


def compiler_options() -> dict[str, Any]:
    """Options for the training steps: the faster products, and shorter compilation at no cost in speed."""
    if jax.default_backend() == "gpu":
        return {"xla_gpu_enable_triton_gemm": False}
    if jax.default_backend() != "cpu":
        return {}
    older_emitters = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
    fewer_passes = {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": True}
    return product_options() | fewer_passes | older_emitters


def keep_compiled_programs() -> None:
    """Lets a later process reuse this one's programs, unless the user has set up JAX's cache already."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("programs")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def profiled(folder: os.PathLike[str]) -> contextlib.AbstractContextManager[None]:
    """Traces the devices' work for TensorBoard or Perfetto. Python's own calls would swamp it, and are left out."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    return jax.profiler.trace(os.fspath(folder), profiler_options=options)
