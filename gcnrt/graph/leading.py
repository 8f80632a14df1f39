"""The first rows and edges of a sampled graph, as graphs that share its arrays.

A sample's edges are sorted by target, hop after hop. So the rows that have edges come first, and the edges of the
first hops are a prefix of the list.
"""

from collections.abc import Sequence
from itertools import accumulate

from torch import Tensor

from gcnrt._native import C
from gcnrt.graph.graph import Graph, adopt, is_recording

_HOPS, _IN_USE, _IS_PART, _PASSES = "hops", "rows in use", "is a part", "passes"  # Among a Graph's `_parts`.


def note_hops(graph: Graph, sources: Sequence[int], targets: Sequence[int], edges: Sequence[int]) -> None:
    """The counts are by hop, and those of the nodes start with the seeds."""
    graph._parts[_HOPS] = sources, targets, edges


def is_prefix(part: Tensor, whole: Tensor) -> bool:
    return part.data_ptr() == whole.data_ptr() and part.stride() == whole.stride() and part.dtype == whole.dtype


def first_hops(graph: Graph, edges: int, sources: int, targets: int) -> Graph | None:
    """A sample's first edges on its first nodes. None unless they are whole hops, and sure to fit those nodes."""
    if _HOPS not in graph._parts:
        return None
    of_sources, of_targets, of_edges = graph._parts[_HOPS]
    hops = zip(accumulate(of_edges, initial=0), accumulate(of_targets, initial=0), accumulate(of_sources), strict=False)
    rows, reached = next(((rows, reached) for count, rows, reached in hops if count == edges), (None, 0))
    if rows is None or not (rows <= targets <= graph.num_targets and reached <= sources <= graph.num_sources):
        return None
    key = edges, sources, targets
    if key not in graph._parts:
        graph._parts[key] = _leading(graph, edges, rows, sources, targets)
    return graph._parts[key]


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
