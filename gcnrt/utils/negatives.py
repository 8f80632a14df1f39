"""Pairs of nodes that are no edges, drawn on the edges' device."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt.graph import inputs
from gcnrt.graph.graph import is_recording

# With up to so many cells for each edge and sample, the adjacency matrix is written out. With more, about half of
# all draws or more are accepted.
_CELLS_TO_LIST = 5


def negative_sampling(
    edge_index: Tensor,
    num_nodes: int | tuple[int, int] | None = None,
    num_neg_samples: int | float | None = None,
    method: str = "sparse",
    force_undirected: bool = False,
) -> Tensor:
    """Distinct pairs of nodes that are not edges, each as likely as any other, from torch's generator.

    Args:
        edge_index: [2, E], in any order.
        num_nodes: a count, and then no pair is a self-loop; or (sources, targets) for a bipartite graph. By default
            the largest id + 1.
        num_neg_samples: a count, or a float that multiplies E. By default E.
        method: "sparse" or "dense". Both take time and memory in proportion to the edges and the samples.
        force_undirected: half as many pairs are drawn, of which neither direction is an edge, and their reverses follow
            them. A bipartite graph ignores it.

    Returns:
        [2, num_neg_samples] int64, or all such pairs if there are fewer.

    Raises:
        IndexError: for a node id out of range.

    Example:
        >>> negatives = gcnrt.utils.negative_sampling(edge_index, num_nodes=x.shape[0])
    """
    assert method in ("sparse", "dense"), f"method is {method!r}, but must be 'sparse' or 'dense'"
    if num_nodes is None and hasattr(type(edge_index), "get_sparse_size"):  # PyG's EdgeIndex may know of more nodes.
        num_nodes = max(type(edge_index).get_sparse_size(edge_index))  # type: ignore[attr-defined]
    edge_index = inputs.as_edge_index(edge_index)
    sizes = [] if num_nodes is None else list(inputs.node_counts(edge_index, num_nodes))
    sizes = sizes if isinstance(num_nodes, (tuple, list)) else sizes[:1]
    count = _count(num_neg_samples, edge_index.shape[1])
    # torch's compiler merges equal calls of an operator whatever its tags, but never two calls of `empty`.
    return _operator(edge_index, sizes, count, bool(force_undirected), torch.empty(0, device=edge_index.device))


def _count(wanted: Any, edges: Any) -> Any:
    if wanted is None or isinstance(wanted, (int, torch.SymInt)):
        return edges if wanted is None else wanted
    if isinstance(wanted, (float, torch.SymFloat)):
        return torch.sym_int(wanted * edges)
    if not hasattr(wanted, "__index__"):
        raise TypeError(f"num_neg_samples is {wanted!r}, but must be an integer, a float or None")
    return operator.index(wanted)


class _Matrix(NamedTuple):
    """An adjacency matrix's shape, and which of its cells may be drawn."""

    rows: int
    columns: int
    has_diagonal: bool
    is_upper: bool  # Only those above the diagonal.

    def candidates(self) -> int:
        return (self.rows * self.columns - (0 if self.has_diagonal else self.rows)) // (2 if self.is_upper else 1)

    def is_roomy(self, edges: int, count: int) -> bool:
        return self.rows * self.columns > _CELLS_TO_LIST * (edges + count + 1)

    def folded(self, pairs: Tensor) -> Tensor:
        return torch.stack([torch.minimum(*pairs), torch.maximum(*pairs)]) if self.is_upper else pairs

    def keys(self, pairs: Tensor) -> Tensor:
        """Equal for equal pairs. Beyond 2⁶⁴ cells other pairs can share one too, which only rejects a good draw."""
        return pairs[0] * self.columns + pairs[1]


def _sample(edge_index: Tensor, num_nodes: Sequence[int], count: int, undirected: bool, nonce: Tensor) -> Tensor:
    """`num_nodes` is (), (nodes,) or (sources, targets)."""
    if count < 0:
        raise ValueError(f"num_neg_samples asks for {count} pairs, but cannot be negative")
    is_bipartite = len(num_nodes) == 2
    matrix = _Matrix(*_checked_counts(edge_index, num_nodes), is_bipartite, undirected and not is_bipartite)
    edges, count = matrix.folded(edge_index.long()), count // 2 if matrix.is_upper else count
    pairs = (_by_rejection if matrix.is_roomy(edges.shape[1], count) else _from_list)(matrix, edges, count)
    return torch.cat([pairs, pairs.flip(0)], 1) if matrix.is_upper else pairs


def _checked_counts(edge_index: Tensor, num_nodes: Sequence[int]) -> tuple[int, int]:
    if any(count < 0 for count in num_nodes):
        raise ValueError(f"num_nodes holds {min(num_nodes)}, but cannot be negative")
    if num_nodes and is_recording(edge_index):  # Nothing can wait, so a later call raises.
        for ends, count in zip(edge_index.long(), (num_nodes[0], num_nodes[-1]), strict=True):
            torch.ops.gcnrt.checked_types(ends, count, "edge_index", "nodes")
        return num_nodes[0], num_nodes[-1]
    least, largest = [0, 0], [-1, -1]
    if edge_index.numel():
        least, largest = torch.stack(edge_index.aminmax(dim=1)).tolist()
    num_nodes = num_nodes or [max(*largest, -1) + 1]
    counts = num_nodes[0], num_nodes[-1]
    for row, count in enumerate(counts):
        if least[row] < 0 or largest[row] >= count:
            value = least[row] if least[row] < 0 else largest[row]
            at = int((edge_index[row] == value).nonzero()[0])
            nodes = ("sources", "targets")[row] if len(num_nodes) == 2 else "nodes"
            hint = ". Are the ids counted from 1?" if value == count else ""
            raise IndexError(f"edge_index[{row}, {at}] is {value}, but there are {count} {nodes}{hint}")
    return counts


def _from_list(matrix: _Matrix, edges: Tensor, count: int) -> Tensor:
    is_free = torch.ones(matrix.rows, matrix.columns, dtype=torch.bool, device=edges.device)
    is_free.view(-1).index_fill_(0, matrix.keys(edges), False)
    if not matrix.has_diagonal:
        is_free.triu_(1) if matrix.is_upper else is_free.fill_diagonal_(False)
    keys = is_free.view(-1).nonzero().squeeze(1)
    keys = keys[torch.randperm(len(keys), device=edges.device)[:count]]
    return torch.stack([keys // matrix.columns, keys % matrix.columns])


def _by_rejection(matrix: _Matrix, edges: Tensor, count: int) -> Tensor:
    """The first acceptable ones of independent draws. By Chernoff's bound, too few is less likely than 1 in 10²⁵."""
    free = matrix.candidates() - edges.shape[1] - count  # At the least, even for the last draw.
    acceptance = free * (2 if matrix.is_upper else 1) / (matrix.rows * matrix.columns)
    pairs = matrix.folded(_draw(matrix, math.ceil((count + 16 * math.sqrt(count) + 120) / acceptance), edges.device))
    is_good = _is_first(torch.cat([matrix.keys(edges), matrix.keys(pairs)]))[edges.shape[1] :]
    is_good = is_good if matrix.has_diagonal else is_good & (pairs[0] != pairs[1])
    return pairs.index_select(1, is_good.nonzero_static(size=count).squeeze(1))


def _draw(matrix: _Matrix, count: int, device: torch.device) -> Tensor:
    """From 63 bits. `randint` reduces 32 for most ranges, which favours the low ids of a large graph."""
    pairs = torch.empty(2, count, dtype=torch.int64, device=device).random_()
    pairs[0].remainder_(matrix.rows)
    pairs[1].remainder_(matrix.columns)
    return pairs


def _is_first(keys: Tensor) -> Tensor:
    """Whether no earlier key is equal."""
    ascending, order = keys.sort(stable=True)
    is_new = torch.ones_like(keys, dtype=torch.bool)
    torch.ne(ascending[1:], ascending[:-1], out=is_new[1:])
    return torch.empty_like(is_new).index_put_((order,), is_new)


def _fake(edge_index: Tensor, num_nodes: Sequence[int], count: int, undirected: bool, nonce: Tensor) -> Tensor:
    """Where the matrix is roomy, the size is known beforehand, and a compiled model can be replayed."""
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    halves = 2 if undirected and len(num_nodes) == 1 else 1
    matrix = _Matrix(num_nodes[0], num_nodes[-1], False, False) if num_nodes else None
    is_known = matrix and guard_or_false(count >= 0) and guard_or_false(matrix.is_roomy(edge_index.shape[1], count))
    size = count // halves * halves if is_known else torch.library.get_ctx().new_dynamic_size()
    return edge_index.new_empty(2, size, dtype=torch.int64)


_library = torch.library.Library("gcnrt", "FRAGMENT")
_library.define(
    "negative_sampling(Tensor edge_index, SymInt[] num_nodes, SymInt count, bool undirected, Tensor nonce) -> Tensor",
    tags=(
        torch.Tag.nondeterministic_seeded,
        torch.Tag.dynamic_output_shape,
        torch.Tag.cudagraph_unsafe,
        torch.Tag.pt2_compliant_tag,
    ),
)
_library.impl("negative_sampling", _sample, "CompositeExplicitAutograd")
torch.library.register_fake("gcnrt::negative_sampling", _fake, lib=_library)
_operator = torch.ops.gcnrt.negative_sampling.default
