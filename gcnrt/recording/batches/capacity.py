"""The few sizes to which batches are padded."""

import itertools
import math

import numpy as np

_DEVIATIONS = 4  # The first size holds all but a few batches in 10,000, and each further size costs a recording.
_GROWTH = 1.5
_LEAST = 512  # Smaller sizes are no faster.
_DEGREE_SLACK = 4  # A padding node has at most this many times the mean degree, so that no row is slow.


class Capacities:
    """For graphs with these [G] counts of nodes and edges."""

    def __init__(self, nodes: np.ndarray, edges: np.ndarray) -> None:
        self.is_replayed = False  # Set by each replay, for the loader.
        self._moments = [(float(counts.mean()), float(counts.std())) for counts in (nodes, edges)]
        self._most_padding_loops = _DEGREE_SLACK * max(math.ceil(edges.sum() / max(nodes.sum(), 1)), 1)
        self._sizes: dict[tuple[int, int], tuple[int, int]] = {}

    def holding(self, graphs: int, nodes: int, edges: int) -> tuple[int, int]:
        """The smallest (nodes, edges) that hold such a batch, and more of each."""
        sizes, loops = (self._size(graphs, rung) for rung in itertools.count()), self._most_padding_loops
        return next(size for size in sizes if nodes < size[0] and 0 < size[1] - edges <= (size[0] - nodes) * loops)

    def _size(self, graphs: int, rung: int) -> tuple[int, int]:
        if (graphs, rung) not in self._sizes:
            self._sizes[graphs, rung] = self._work_out(graphs, rung)
        return self._sizes[graphs, rung]

    def _work_out(self, graphs: int, rung: int) -> tuple[int, int]:
        nodes, edges = (graphs * mean + _DEVIATIONS * deviation * graphs**0.5 for mean, deviation in self._moments)
        edges = max(edges, _LEAST) * _GROWTH**rung
        room = (edges - graphs * self._moments[1][0]) / self._most_padding_loops  # For a usual batch's padding edges.
        nodes = max(max(nodes, _LEAST) * _GROWTH**rung, graphs * self._moments[0][0] + 2 * room)
        return math.ceil(nodes), math.ceil(edges)
