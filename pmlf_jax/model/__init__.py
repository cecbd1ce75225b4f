"""The networks and losses. Everything here is pure and does no I/O."""
