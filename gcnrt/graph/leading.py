"""The first rows and edges of a sampled graph, as graphs that share its arrays.

A sample's edges are sorted by target, hop after hop. So the rows that have edges come first, and the edges of the
first hops are a prefix of the list.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor

from gcnrt._native import C
from gcnrt.graph.graph import Graph, adopt, is_recording

_IN_USE, _IS_PART, _PASSES = "rows in use", "is a part", "passes"  # Among a Graph's `_parts`.
_hops = WeakKeyDictionary[Any, tuple[Sequence[int], ...]]()  # By Structure, which is all that an operator finds.


def note_hops(graph: Graph, sources: Sequence[int], targets: Sequence[int], edges: Sequence[int]) -> None:
    """The counts are by hop, and those of the nodes start with the seeds."""
    _hops[graph._structure] = sources, targets, edges


def _whole_hops(graph: Graph) -> Iterator[tuple[int, int, int]]:
    """The edges, the rows and the sources of no hop, of the first, of the first two, and so on."""
    if graph._structure not in _hops:
        return iter(())
    sources, targets, edges = _hops[graph._structure]
    return zip(accumulate(edges, initial=0), accumulate(targets, initial=0), accumulate(sources), strict=False)


def is_prefix(part: Tensor, whole: Tensor) -> bool:
    return part.data_ptr() == whole.data_ptr() and part.stride() == whole.stride() and part.dtype == whole.dtype


def first_hops(graph: Graph, edges: int, sources: int, targets: int) -> Graph | None:
    """A sample's first edges on its first nodes. None unless they are whole hops, and sure to fit those nodes."""
    hops = _whole_hops(graph)
    rows, reached = next(((rows, reached) for count, rows, reached in hops if count == edges), (None, 0))
    if rows is None or not (rows <= targets <= graph.num_targets and reached <= sources <= graph.num_sources):
        return None
    key = edges, sources, targets
    if key not in graph._parts:
        graph._parts[key] = _leading(graph, edges, rows, sources, targets)
    return graph._parts[key]


def hops_into(graph: Graph, rows: int) -> Graph | None:
    """A sample's fewest hops that hold all edges of its first rows. None if it takes them all."""
    edges, targets = next(((edges, each) for edges, each, _ in _whole_hops(graph) if each >= rows), (0, 0))
    return first_hops(graph, edges, graph.num_sources, targets) if 0 < edges < graph.num_edges else None


def rows_in_use(graph: Graph) -> Graph | None:
    """The same graph without its last rows, if those have no edge and are at least half of all. For eager code."""
    part = graph._parts.get(_IN_USE)
    if part is None:
        rows = C.rows_in_use(graph._native())
        part = rows < graph.num_targets and _leading(graph, graph.num_edges, rows, graph.num_sources, rows)
        if not is_recording(graph._edge_index):
            graph._parts[_IN_USE] = part
    if not part or graph._recipe is not None or graph._loop_weight is not None:
        return None
    return part if graph._weight is None else graph._derive(_IN_USE, lambda: part._with_weights(graph._weight))


def is_cut(graph: Graph) -> bool:
    """Whether this is a part of a sample with fewer targets than sources."""
    return graph.num_targets < graph.num_sources and _IS_PART in graph._parts


def count_backward_pass(graph: Graph) -> int:
    """How many there have been over these edges, this one included."""
    passes = graph._parts[_PASSES] = graph._parts.get(_PASSES, 0) + 1
    return passes


def _leading(graph: Graph, edges: int, rows: int, sources: int, targets: int) -> Graph:
    part = adopt(C.leading_part(graph._native(), edges, rows, sources, targets), sources, targets)
    part._parts[_IS_PART] = True
    if rows == targets:
        part._parts[_IN_USE] = False
    return part
