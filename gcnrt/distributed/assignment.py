"""Which part owns each node."""

import operator

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from gcnrt.graph import checked_edges, inputs, metis

METHODS = ("metis", "ranges")
MOST_PARTS = 4096
BLOCK_IMBALANCE = 1.25  # The fullest part over the mean. Up to it, no exchange at all is worth the uneven work.
BUNDLES_PER_PART = 64  # Small blocks are dealt in bundles, which bounds a Python loop.


def assign(
    edge_index: Tensor, num_nodes: int, parts: int, method: str = "metis", *, graph_ptr: Tensor | None = None
) -> Tensor:
    """The part of each node, with nodes and incoming edges both balanced. The same input gives the same result.

    A graph of blocks that no edge joins is split between them, if that leaves no part a quarter above the mean.

    Args:
        edge_index: [2, E], directed or not.
        method: for any other graph. "metis" cuts few edges, and needs `gcnrt[partition]`. "ranges" keeps the order of
            the nodes, and balances nodes and edges in sum.
        graph_ptr: [G + 1], where the graphs of a collection start. Each is then one block, even if it is disconnected.

    Returns:
        int64 [num_nodes], on the CPU.

    Example:
        >>> owner = gcnrt.distributed.assign(edge_index, num_nodes, 4)
    """
    inputs.check_one_of("method", method, METHODS)
    parts = checked_parts(parts)
    sources, targets = checked_edges(edge_index, num_nodes).numpy()
    if parts == 1 or num_nodes <= parts:
        return torch.arange(num_nodes) % parts
    loads = np.stack([np.ones(num_nodes, np.int64), np.bincount(targets, minlength=num_nodes)], 1)
    shares = loads / loads.sum(0).clip(min=1)
    joins = sources != targets
    links = csr_array((np.ones(joins.sum(), np.int64), (targets[joins], sources[joins])), (num_nodes, num_nodes))
    owner = _between_blocks(_blocks(links, graph_ptr), shares, parts)
    if links.nnz and _imbalance(owner, shares, parts) > BLOCK_IMBALANCE:
        if method == "ranges":
            owner = _in_order(shares.sum(1), parts)
        else:
            links = links + links.T
            owner = metis.cut(links.indptr, links.indices, links.data, loads, parts)
    return torch.from_numpy(owner).long()


def checked_parts(parts: int) -> int:
    if not 1 <= operator.index(parts) <= MOST_PARTS:
        raise ValueError(f"parts is {parts}, but must be from 1 to {MOST_PARTS}")
    return operator.index(parts)


def _blocks(links: csr_array, graph_ptr: Tensor | None) -> np.ndarray:
    """Each node's block, from 0."""
    if graph_ptr is not None:
        sizes, nodes = np.diff(graph_ptr.cpu().numpy()), links.shape[0]
        if graph_ptr[0] != 0 or graph_ptr[-1] != nodes or (sizes < 0).any():
            raise ValueError(f"graph_ptr must rise from 0 to the number of nodes, {nodes}")
        firsts = np.repeat(graph_ptr[:-1].cpu().numpy(), sizes)
        links = links + csr_array((np.ones(nodes, np.int64), (np.arange(nodes), firsts)), links.shape)
    return connected_components(links, directed=False)[1]


def _in_order(sizes: np.ndarray, count: int) -> np.ndarray:
    """For each item, which of `count` runs of about equal size holds its middle."""
    ends = sizes.cumsum()
    return ((ends - sizes / 2) * (count / ends[-1])).astype(np.int64).clip(max=count - 1)


def _totals(groups: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(groups, column) for column in shares.T], 1)


def _between_blocks(blocks: np.ndarray, shares: np.ndarray, parts: int) -> np.ndarray:
    """Deals bundles of whole blocks, the largest first, each to the part that has least of what it brings."""
    bundles = _in_order(_totals(blocks, shares).sum(1), BUNDLES_PER_PART * parts)[blocks]
    brought = _totals(bundles, shares)
    held, owner = np.zeros((parts, shares.shape[1])), np.zeros(len(brought), np.int64)
    for bundle in np.argsort(-brought.sum(1), kind="stable"):
        owner[bundle] = (held @ brought[bundle]).argmin()
        held[owner[bundle]] += brought[bundle]
    return owner[bundles]


def _imbalance(owner: np.ndarray, shares: np.ndarray, parts: int) -> float:
    return float(_totals(owner, shares).max() * parts)
