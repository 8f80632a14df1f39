"""Runs a layer's functions literally, by degree bucketing. It is the compiler's oracle, baseline and last fall-back."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt.compiler import arguments
from gcnrt.compiler.batches import Data, EdgeBatch, GatheredFields, NodeBatch
from gcnrt.compiler.buckets import Buckets, buckets_of
from gcnrt.graph.graph import Graph
from gcnrt.modes import is_transforming

Function = Callable[[Any], Data]


def interpret(message: Function, reduce: Function, update: Function | None = None) -> "Interpreter":
    """A layer, called as `layer(graph, ndata, edata=None)`, that runs these functions as DGL would.

    Each function returns a dict of tensors with a row for each edge or node that it was given. `ndata` and `edata` are
    dicts of tensors. On a bipartite graph `ndata` may be a pair: the sources' dict and the targets'. Types are the
    Graph's `node_type` and `edge_type`. Its weights, and the loops that `gcn_norm` implies, are ignored.

    Args:
        message: called once, with the edges in the caller's order. `edges.src[k]` and `edges.dst[k]` read `ndata[k]`,
            which has a row for each node, and `edges.data[k]` reads `edata[k]`, which has one for each edge.
            `edges.srctype[k]` and `edges.dsttype[k]` read an `ndata[k]` that has a row for each node type, and
            `edges.type[k]` an `edata[k]` that has one for each edge type.
        reduce: called once for each degree above zero, with the targets of that degree. `nodes.mailbox[k]` is
            [nodes, degree, ...], in the order of the edges. `nodes.data[k]` reads `ndata[k]` by node and
            `nodes.type[k]` by node type. A node with no messages reduces to zeros.
        update: called once, with all targets. `nodes.data` holds `ndata` and, over it, the results of `reduce`.

    Returns:
        The layer. It returns the dict of `update`, or that of `reduce` if there is none, with a row for each target.

    Example:
        >>> layer = gcnrt.interpret(
        ...     lambda edges: {"m": edges.src["h"] @ weight}, lambda nodes: {"h": nodes.mailbox["m"].sum(dim=1)}
        ... )
        >>> h = layer(gcnrt.Graph(edge_index, len(x)), {"h": x})["h"]
    """
    return Interpreter(message, reduce, update)


class Interpreter:
    """What `interpret` returns."""

    def __init__(self, message: Function, reduce: Function, update: Function | None = None) -> None:
        arguments.check_functions(message, reduce, update)
        self.message, self.reduce, self.update = message, reduce, update

    def __call__(self, graph: Graph, ndata: Data | tuple[Data, Data], edata: Data | None = None) -> dict[str, Tensor]:
        sources, targets, edata = arguments.read_call(graph, ndata, edata)
        call = _Call(graph, buckets_of(graph), sources, targets, edata)
        if graph.num_edges:
            reduced = call.reduce(self.reduce, call.message(self.message))
        else:
            reduced = call.without_edges(self.message, self.reduce)
        return reduced if self.update is None else call.update(self.update, reduced)


def _gather(rows: Tensor, index: Tensor) -> Tensor:
    return rows.index_select(0, index)


def _stand_in(rows: Tensor, index: Tensor) -> Tensor:
    return rows.new_zeros(index.shape[0], *rows.shape[1:])


class _Call:
    """One call of a layer. `gather` takes rows of a tensor."""

    def __init__(
        self,
        graph: Graph,
        buckets: Buckets,
        sources: Data,
        targets: Data,
        edata: Data,
        gather: Callable[[Tensor, Tensor], Tensor] = _gather,
    ) -> None:
        self.graph, self.buckets, self.gather = graph, buckets, gather
        self.data = {"sources": sources, "targets": targets, "edges": edata}
        self.counts = {"sources": graph.num_sources, "targets": graph.num_targets, "edges": graph.num_edges}

    def message(self, function: Function) -> dict[str, Tensor]:
        sources, targets = self.buckets.sources, self.buckets.targets
        each_edge = None if self.gather is _gather else sources
        edges = EdgeBatch(
            self._fields("edges.src", "sources", sources),
            self._fields("edges.dst", "targets", targets),
            self._fields("edges.data", "edges", each_edge),
            self._fields("edges.srctype", "sources", sources, by_type=True),
            self._fields("edges.dsttype", "targets", targets, by_type=True),
            self._fields("edges.type", "edges", each_edge, by_type=True),
            lambda: (sources.clone(), targets.clone(), torch.arange(len(sources), device=sources.device)),
            batch_size=lambda: len(sources),
        )
        return arguments.returned("message", function(edges), len(edges), "edges")

    def reduce(self, function: Function, messages: Data) -> dict[str, Tensor]:
        results = self._reduce_buckets(function, messages)
        return {key: _gather(_below_zeros(key, results, self.buckets.degrees), self.buckets.rows) for key in results[0]}

    def update(self, function: Function, reduced: Data) -> dict[str, Tensor]:
        count, given = self.graph.num_targets, self._fields("nodes.data", "targets", None)
        data = {**self.data["targets"], **reduced}
        nodes = NodeBatch(
            GatheredFields("nodes.mailbox", "the mailbox of update", {}, given.__getitem__),
            GatheredFields(
                "nodes.data", "ndata, with reduce's results,", data, lambda k: (reduced if k in reduced else given)[k]
            ),
            self._fields("nodes.type", "targets", None, by_type=True),
            lambda: torch.arange(count, device=self.graph.device),
            batch_size=lambda: count,
        )
        return arguments.returned("update", function(nodes), count, "nodes")

    def without_edges(self, message: Function, reduce: Function) -> dict[str, Tensor]:
        """Zeros, whose shapes come from running the functions on an empty bucket, which also gives zero gradients."""
        try:
            return self._on_one_bucket(message, reduce, 0)
        except RuntimeError:  # Such as from view(edges, -1), which needs a row.
            with torch.no_grad():
                return self._on_one_bucket(message, reduce, 1)

    def _on_one_bucket(self, message: Function, reduce: Function, size: int) -> dict[str, Tensor]:
        ids = self.buckets.nodes.new_zeros(size)
        bucket = Buckets(ids, ids, [1], [size], [size], ids, ids, self.buckets.rows)
        sources, targets, edata = self.data.values()
        call = _Call(self.graph, bucket, sources, targets, edata, _stand_in if size else _gather)
        return call.reduce(reduce, call.message(message))

    def _reduce_buckets(self, function: Function, messages: Data) -> list[dict[str, Tensor]]:
        """Each tensor is put in bucket order by one gather, so a bucket costs only views and the function's work."""
        buckets, ndata = self.buckets, self.data["targets"]
        mail = _parts(lambda key: _gather(messages[key], buckets.edges), buckets.edge_counts)
        data = _parts(self._fields("nodes.data", "targets", buckets.nodes).__getitem__, buckets.node_counts)
        types = _parts(self._fields("nodes.type", "targets", buckets.nodes, True).__getitem__, buckets.node_counts)

        def batch(at: int) -> NodeBatch:
            shape = buckets.node_counts[at], buckets.degrees[at]
            return NodeBatch(
                GatheredFields(
                    "nodes.mailbox", "message's result", messages, lambda key: mail(key)[at].unflatten(0, shape)
                ),
                GatheredFields("nodes.data", "ndata", ndata, lambda key: data(key)[at]),
                GatheredFields("nodes.type", "ndata", ndata, lambda key: types(key)[at]),
                lambda: buckets.nodes.split(buckets.node_counts)[at].clone(),
                batch_size=lambda: shape[0],
            )

        counts = enumerate(buckets.node_counts)
        return [arguments.returned("reduce", function(batch(at)), count, "nodes") for at, count in counts]

    def _fields(self, name: str, of: str, ids: Tensor | None, by_type: bool = False) -> Data:
        """The data of these sources, targets or edges. Without `ids`, of all of them."""
        graph, data, origin = self.graph, self.data[of], "edata" if of == "edges" else "ndata"

        def read(key: str) -> Tensor:
            if by_type:
                rows = arguments.one_row_each_type(f"{origin}[{key!r}]", data[key], graph, of)
                types = arguments.types_of(graph, of).long()
                return self.gather(rows, types if ids is None else self.gather(types, ids))
            rows = arguments.one_row_each(f"{origin}[{key!r}]", data[key], graph, self.counts[of], of)
            return rows if ids is None else self.gather(rows, ids)

        return GatheredFields(name, origin, data, read)


def _parts(read: Callable[[str], Tensor], sizes: list[int]) -> Callable[[str], tuple[Tensor, ...]]:
    """Splits what `read` gives, once for each key. Unlike those of `split`, the parts may be changed in place."""
    split = torch.split_with_sizes if is_transforming() else torch.unsafe_split_with_sizes  # vmap has no rule for it.
    return functools.cache(lambda key: split(read(key), sizes))


def _below_zeros(key: str, results: list[dict[str, Tensor]], degrees: list[int]) -> Tensor:
    """A row of zeros, then every bucket's result."""
    first = results[0][key]
    for result, degree in zip(results, degrees, strict=True):
        if result.keys() != results[0].keys() or result[key].shape[1:] != first.shape[1:]:
            one, other = (
                {name: list(value.shape[1:]) for name, value in each.items()} for each in (results[0], result)
            )
            raise ValueError(
                f"reduce returned rows of shapes {one} at degree {degrees[0]} and {other} at degree {degree}, "
                "but they must not depend on the degree. Reduce the mailbox over dim=1"
            )
    return torch.cat([first.new_zeros(1, *first.shape[1:]), *(result[key] for result in results)])
