"""Coordinates several processes that run the same program. Only the first process writes outputs."""

import ipaddress
import os
import socket

import numpy as np
from etils import epy

from psych_core.errors import require
from psych_core.runtime.progress import say

with epy.lazy_imports():
    import jax
    from jax.experimental import multihost_utils


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Connects this process to the others of a run on several hosts.

    Args:
        coordinator: The address of the first process. If None, JAX detects the cluster.
        processes: The number of processes, which is needed with `coordinator`.
        process_id: The index of this process, which is needed with `coordinator`.
    """
    jax.config.update("jax_enable_preemption_service", False)  # JAX's service would intercept SIGTERM.
    if coordinator is None:
        jax.distributed.initialize()
        return
    require(processes and process_id is not None, "--coordinator needs --processes and --process_id.")
    bind_address = _bind_address(coordinator) if process_id == 0 else coordinator
    jax.distributed.initialize(
        coordinator, processes, process_id, cluster_detection_method="deactivate", coordinator_bind_address=bind_address
    )


def _bind_address(coordinator: str) -> str:
    """Returns where the first process listens, which is only at `coordinator` if the other hosts can reach it there.

    Debian and Ubuntu resolve a machine's own name to 127.0.1.1, while the other hosts resolve it to its real address.
    The process then listens on all addresses, as JAX does by default.
    """
    chosen = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS")
    if chosen:
        return chosen
    host, _, port = coordinator.rpartition(":")
    if not _is_name_of_loopback(host.strip("[]")):
        return coordinator
    say(
        f"On this machine {host} is a loopback address, which other hosts cannot reach, so the coordinator listens on "
        f"port {port} of every address. To listen on only one, give that IP address in --coordinator."
    )
    return f"[::]:{port}"


def _is_name_of_loopback(host: str) -> bool:
    """Tells whether a host is a machine's name that resolves only to loopback, and not a way to ask for loopback."""
    if "localhost" in host.lower() or "loopback" in host.lower() or ":" in host or host.replace(".", "").isdigit():
        return False
    try:
        addresses = [entry[4][0] for entry in socket.getaddrinfo(host, None)]
    except OSError:
        return False
    return all(ipaddress.ip_address(address).is_loopback for address in addresses)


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
