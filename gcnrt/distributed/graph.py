"""The graph that a rank gives its layers."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from gcnrt._compat import disable_dynamo
from gcnrt.choice import choose
from gcnrt.distributed import norms, store
from gcnrt.distributed.attention import attend_over_part
from gcnrt.distributed.errors import PartitionError
from gcnrt.distributed.group import Group, failing_together, gather, rank_and_size, watching_ranks
from gcnrt.distributed.halo import Halo
from gcnrt.distributed.part import Part, PartSizes
from gcnrt.distributed.partition import Partition
from gcnrt.distributed.propagation import PartPropagation
from gcnrt.distributed.reducer import Reducer
from gcnrt.graph import inputs
from gcnrt.nn import fallback
from gcnrt.nn.edges import REVERSED
from gcnrt.nn.partitioned import Partitioned
from gcnrt.ops.aggregation import REDUCTIONS
from gcnrt.ops.sparse_features import CBSR


class PartitionedGraph(Partitioned):
    """This rank's part of a graph, which the layers listed in docs/distributed.md take in place of a Graph.

    Features have a row for each of the N nodes that this rank owns. Making one, and each use, is collective: all
    ranks do it in the same order, and all run the backward pass.

    Args:
        part: the one whose index is this rank.
        device: where the edges and the data go.
        group: by default, all ranks.

    Attributes:
        nodes: int64 [N] on the CPU, the ids of this rank's nodes in the whole graph.
        edge_ids: int64 [E] on the CPU, the positions of its edges in the whole list. A call's `edge_weight` and
            `edge_attr` are in this order.
        halo, edge_weight, node_data, edge_data, about: as in `Part`.
        sizes: a `PartSizes` for each rank.

    Raises:
        PartitionError: on all ranks, if the parts do not fit the ranks or each other.

    Example:
        >>> graph = PartitionedGraph.load("parts", device)
        >>> y = gcnrt.nn.GCNConv(16, 32).to(device)(graph.node_data["x"], graph)
    """

    def __init__(self, part: Part, device: torch.device | str | None = None, group: Group = None) -> None:
        if not isinstance(part, Part):
            raise TypeError(f"part is a {type(part).__name__}, but must be a Part, such as partition.part(rank)")
        self.sizes, self._group = _agreed_sizes(part, group), group
        self.nodes, self.halo, self.edge_ids, self.about = part.nodes, part.halo, part.edge_ids, part.about
        self.node_data = {name: each.to(device) for name, each in part.node_data.items()}
        self.edge_data = {name: each.to(device) for name, each in part.edge_data.items()}
        halo = None
        if any(each.halo for each in self.sizes):
            halo = Halo(part.sent.to(device), part.sent_counts.tolist(), part.halo_counts.tolist(), group)
        self.edge_weight = weight = None if part.edge_weight is None else part.edge_weight.to(device)
        self._reducer = Reducer(part.edge_index.to(device), len(part.nodes), len(part.halo), weight, halo)

    @classmethod
    def load(
        cls, folder: str | os.PathLike[str], device: torch.device | str | None = None, group: Group = None
    ) -> "PartitionedGraph":
        """From what `gcnrt partition` or `Partition.save` wrote. Each rank reads its own part only."""
        rank, size = rank_and_size(group)
        with failing_together(PartitionError, group=group):
            _check_count(len(store.read_manifest(folder)["parts"]), size, os.fspath(folder))
            part = store.read_part(folder, rank)
        return cls(part, device, group)

    @classmethod
    def scatter(
        cls, partition: Partition | None, device: torch.device | str | None = None, group: Group = None
    ) -> "PartitionedGraph":
        """From rank 0's partition, which it sends out a part at a time. The other ranks pass None."""
        rank, size = rank_and_size(group)
        with failing_together(PartitionError, group=group):
            if rank == 0 and partition is None:
                raise PartitionError("Rank 0's partition is None, but it is the one that is scattered.")
            if rank == 0 and partition is not None:
                _check_count(partition.parts, size, "The partition")
        box: list[Any] = [None]
        with watching_ranks():
            if rank == 0 and partition is not None:
                for other in range(1, size):
                    dist.send_object_list([partition.part(other)], group=group, group_dst=other)
                box = [partition.part(0)]
            else:
                dist.recv_object_list(box, group=group, group_src=0)
        return cls(box[0], device, group)

    @property
    def num_nodes(self) -> int:
        """N."""
        return len(self.nodes)

    @property
    def num_edges(self) -> int:
        """E: those that end at this rank's nodes."""
        return len(self.edge_ids)

    @property
    def device(self) -> torch.device:
        return self._reducer.edge_index.device

    @functools.cached_property
    def edge_index(self) -> Tensor:
        """int64 [2, E], from the rows of `with_halo(x)` to those of x."""
        with torch.inference_mode(False):
            return self._reducer.edge_index.long()

    @property
    def bytes_sent(self) -> int:
        """Of the rows and their gradients that this rank has sent so far."""
        return 0 if self._reducer.halo is None else self._reducer.halo.bytes_sent

    def with_halo(self, x: Tensor) -> Tensor:
        """[N, ...] to [N + H, ...], with the rows of the other ranks' nodes that this rank's edges start from.

        It serves any layer that takes a pair of features: `conv((graph.with_halo(x), x), graph.edge_index)`.
        """
        self._check_rows("x", x, is_matrix=False)
        return self._reducer.with_halo(x)

    def aggregate(self, x: Tensor | CBSR, edge_weight: Tensor | None = None, reduce: str = "sum") -> Tensor:
        """`gcnrt.aggregate` over the whole graph: this rank's [N, F] rows of the result, from its rows of x."""
        self._check_rows("x", x)
        reduce = "sum" if reduce == "add" else reduce
        inputs.check_one_of("reduce", reduce, REDUCTIONS)
        return PartPropagation(self._reducer, reduce, choose(), edge_weight)(x, None)

    def __repr__(self) -> str:
        own = f"num_nodes={self.num_nodes}, num_edges={self.num_edges}, halo={self._reducer.halo_nodes}"
        return f"PartitionedGraph(parts={len(self.sizes)}, {own}, device={self.device})"

    @disable_dynamo
    def _convolve(self, layer: Any, x: Any, weight: Tensor | None, size: Any, others: dict[str, Any]) -> Tensor:
        with self._calling(layer, x, size) as features:
            how = layer._reduction(), choose(*layer._kernel_options), weight, "edge_weight" in layer._arguments
            propagation = PartPropagation(self._reducer, *how, layer._normalization(), layer._noted)
            return layer._convolve(propagation, *features, **others)

    @disable_dynamo
    def _attend(self, layer: Any, x: Any, edge_attr: Tensor | None, size: Any, weighs: bool) -> Tensor:
        with self._calling(layer, x, size, weighs) as (senders, root):
            return attend_over_part(self._reducer, layer, senders, root, edge_attr)

    @contextlib.contextmanager
    def _calling(self, layer: Any, x: Any, size: Any, weighs: bool = False) -> Iterator[tuple[Tensor, Any]]:
        """Checks a layer's call, and gives the sources' features and the targets' or None."""
        senders, root = x if isinstance(x, (tuple, list)) else (x, x)
        reason = layer._fallback_reason() or fallback.in_features(senders, getattr(layer, "node_dim", -2), True)
        if layer.flow == REVERSED:
            reason = f"its flow is {REVERSED!r}; partition the flipped edges instead"
        elif size is not None:
            reason = "it was given a size, which the graph knows; leave it out"
        elif weighs:
            reason = "it was asked for its attention weights; for those, call it on graph.with_halo(x)"
        if reason is not None:
            raise ValueError(f"{type(layer).__name__} cannot run on a PartitionedGraph, because {reason}")
        self._check_rows("x", senders)
        if root is not None:
            self._check_rows("the targets' x", root)
        with norms.over_all_ranks(layer, self._group) if len(self.sizes) > 1 else contextlib.nullcontext():
            yield senders, root

    def _check_rows(self, name: str, x: Any, is_matrix: bool = True) -> None:
        if not isinstance(x, (Tensor, CBSR) if is_matrix else Tensor):
            raise TypeError(f"{name} is a {type(x).__name__}, but must be a tensor")
        if x.shape[:1] != (self.num_nodes,) or (is_matrix and len(x.shape) != 2):
            raise ValueError(
                f"{name} has shape {list(x.shape)}, but must be [{self.num_nodes}, features], with a row for each node "
                "that this rank owns. Of the whole graph's features, those are x[graph.nodes]"
            )
        if x.device != self.device:
            raise RuntimeError(f"{name} is on {x.device}, but the PartitionedGraph was made for {self.device}")


def _check_count(parts: int, ranks: int, name: str) -> None:
    if parts != ranks:
        raise PartitionError(
            f"{name} has {parts} part{'s' * (parts > 1)}, but the world size is {ranks}. "
            f"Start it with torchrun --nproc-per-node {parts}, or partition the graph with --parts {ranks}."
        )


def _agreed_sizes(part: Part, group: Group) -> list[PartSizes]:
    """All ranks see the same claims, and so refuse together."""
    claims = gather((part.index, part.parts, part.fingerprint, part.sizes), group)
    for rank, (index, parts, fingerprint, _) in enumerate(claims):
        _check_count(parts, len(claims), f"Rank {rank}'s partition")
        if index != rank:
            raise PartitionError(f"Rank {rank} was given part {index}, but each rank needs the part of its own number.")
        if fingerprint != claims[0][2]:
            raise PartitionError(
                f"Part {rank} is from partition {fingerprint[:12]}, but part 0 is from {claims[0][2][:12]}: their "
                "edges, owners or data differ. Give all ranks parts of the same one."
            )
    return [claim[3] for claim in claims]
