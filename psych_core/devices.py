"""Which number format the devices compute in, the compilation cache, and the profiler."""

import contextlib
import os
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from psych_core.cache import cache_folder


def compute_dtype(precision: str) -> DTypeLike:
    """The type of activations. Parameters, losses and the optimiser are always float32."""
    if precision == "auto":
        precision = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return jnp.dtype(precision)


def compiler_options() -> dict[str, Any]:
    """Options for the training steps that shorten compilation and leave their speed as it is."""
    if jax.default_backend() == "gpu":
        return {"xla_gpu_enable_triton_gemm": False}
    if jax.default_backend() != "cpu":
        return {}
    older_emitters = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
    return {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": True} | older_emitters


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
