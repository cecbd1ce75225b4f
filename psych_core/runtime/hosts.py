"""Coordinates several processes that run the same program. Only the first process writes outputs."""

import jax
import numpy as np
from jax.experimental import multihost_utils

from psych_core.errors import require


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Connects this process to the others of a run on several hosts.

    Args:
        coordinator: The address of the first process, which listens only there. If None, JAX detects the cluster.
        processes: The number of processes, which is needed with `coordinator`.
        process_id: The index of this process, which is needed with `coordinator`.
    """
    jax.config.update("jax_enable_preemption_service", False)  # JAX's service would intercept SIGTERM.
    if coordinator is None:
        jax.distributed.initialize()
        return
    require(processes and process_id is not None, "--coordinator needs --processes and --process_id.")
    jax.distributed.initialize(
        coordinator, processes, process_id, cluster_detection_method="deactivate", coordinator_bind_address=coordinator
    )


def is_writer() -> bool:
    """Tells whether this is the process that writes the outputs."""
    return jax.process_index() == 0


def in_any(*conditions: bool) -> list[bool]:
    """Returns, for each condition, whether it is true in any process.

    A clock or a signal may differ between the processes, and all of them must take the same decision.
    """
    if jax.process_count() == 1:
        return list(conditions)
    return multihost_utils.process_allgather(np.array(conditions)).any(0).tolist()


def wait_for_all() -> None:
    """Waits until every process has reached this call, so that each can read what the others wrote."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("wait_for_all")
