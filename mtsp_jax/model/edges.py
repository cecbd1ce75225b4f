"""The edges of a scale's task correlation graph (MTSP, section 3.2.4)."""

from typing import NamedTuple

from psych_core.data.scales.scale import Scale

SELF, INTRA, INTER = range(3)


class Edges(NamedTuple):
    """The directed edges between items. Each is a self-loop, lies within a cluster, or joins two clusters."""

    senders: tuple[int, ...]
    receivers: tuple[int, ...]
    kinds: tuple[int, ...]

    @property
    def items(self) -> int:
        """How many items the graph has."""
        return self.kinds.count(SELF)


def task_edges(scale: Scale) -> Edges:
    """Returns the edges of a scale's task graph.

    Each item has a self-loop. Each pair of items in a cluster, and each edge that the scale lists, is joined in both
    directions.
    """
    pairs = {tuple(map(scale.names.index, edge)): INTER for edge in scale.edges}
    pairs |= {(first, second): INTRA for first, second, _ in scale.pairs_within_clusters()}
    kinds = {(item, item): SELF for item in range(len(scale.items))}
    for (first, second), kind in pairs.items():
        kinds[first, second] = kinds[second, first] = kind
    ordered = sorted(kinds)
    senders, receivers = zip(*ordered, strict=True)
    return Edges(senders, receivers, tuple(kinds[edge] for edge in ordered))
