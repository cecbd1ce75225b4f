"""Manages what a run needs from its machine: devices, hosts, memory, caches and progress bars."""
