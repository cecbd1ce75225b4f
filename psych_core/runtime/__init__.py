"""Devices, hosts, the allocator, caches and progress bars."""
