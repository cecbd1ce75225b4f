"""Several processes run the same program, and the first one writes."""

import jax
import numpy as np
from jax.experimental import multihost_utils

from psych_core.errors import require


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Joins the other processes: at `coordinator`, which listens only there, or else as the cluster says."""
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM for itself.
    if coordinator is None:
        jax.distributed.initialize()
        return
    require(processes and process_id is not None, "--coordinator needs --processes and --process_id.")
    jax.distributed.initialize(
        coordinator, processes, process_id, cluster_detection_method="deactivate", coordinator_bind_address=coordinator
    )


def is_writer() -> bool:
    """Whether this is the process that writes the outputs."""
    return jax.process_index() == 0


def in_any(*conditions: bool) -> list[bool]:
    """Whether each holds in any process. A clock or a signal may differ between them, and all must act alike."""
    if jax.process_count() == 1:
        return list(conditions)
    return multihost_utils.process_allgather(np.array(conditions)).any(0).tolist()


def wait_for_all() -> None:
    """Returns once every process has come here, so that what one wrote the others can read."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("wait_for_all")
