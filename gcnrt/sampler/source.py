"""Reads the graph to be sampled out of a user's data, and reads it again when it has changed."""

from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from gcnrt._native import C
from gcnrt._pyg import storage_of, values_of
from gcnrt.devices import has_kernels
from gcnrt.graph.identity import outside_of, stamps_of
from gcnrt.graph.inputs import as_edge_index, one_for_each
from gcnrt.sampler.population import Population, Relation, Type, ends_of
from gcnrt.sampler.sample import Sample
from gcnrt.sampler.stores import skeleton_of
from gcnrt.sampler.times import Clock


class Source:
    """Keeps a Population up to date with `data`. The numbers of nodes are fixed.

    Attributes:
        is_live: false if `data` is a pair of stores or has a SparseTensor, which are read once.
        node_times: on the CPU, in ticks of `clock`, for the types that have them.
        version: how often the population has been made.
        comparisons: how often it has been compared in full.
    """

    def __init__(
        self,
        data: Any,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        order: C.RowOrder = C.RowOrder.GIVEN,
        is_reversed: bool = False,
    ) -> None:
        if time_attr is not None and weight_attr is not None:
            raise ValueError("time_attr and weight_attr are both given, but a sample is drawn by one of them")
        self.data = skeleton_of(data, time_attr, weight_attr)
        self.is_live, self.time_attr, self.weight_attr = self.data is data, time_attr, weight_attr
        self.nodes = _node_counts(self.data)
        self.has_node_times = time_attr is not None and _belongs_to_nodes(self.data, time_attr)
        if weight_attr is not None and not self._values(weight_attr):
            raise ValueError(f"weight_attr is {weight_attr!r}, but the graph's edges have no such attribute")
        self._order, self._is_reversed = order, is_reversed
        self._stamps: list[Hashable] | None = None
        self.version = self.comparisons = 0
        self.refresh()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_population": None, "_stamps": None, "_outside": None, "_lists": None}

    def refresh(self) -> bool:
        """Reads every edge, time and weight. Returns whether they differed from the copy."""
        tensors = self._tensors()
        stamps: list[Hashable] = [*tensors, *stamps_of_any(tensors.values())]
        has_changed = stamps != self._stamps
        if has_changed:
            self._population = self._build()
            self.version += 1
        self.comparisons += 1
        self._stamps, self._outside = stamps, list(map(outside_of, tensors.values()))
        found, device = self._edge_lists(), self._population.device
        lists = [found[each] if found[each].numel() else found[each].to(device) for each in self._population.edge_types]
        self._lists = lists if all(each.device == device for each in lists) else None  # For a kernel to read.
        return has_changed

    def population(self) -> Population:
        """It reads no values, and so misses some writes."""
        if list(map(outside_of, self._tensors().values())) != self._outside:
            self.refresh()
        return self._population

    def outdates(self, sample: Sample) -> bool:
        """Whether a drawn edge is no longer the one that its id names. The population is then renewed."""
        return self._lists is not None and not sample.matches(self._lists) and self.refresh()

    def times(self) -> dict[Type, Any]:
        """As the data holds them."""
        return self._values(self.time_attr, self.has_node_times)

    def _values(self, name: str | None, of_nodes: bool = False) -> dict[Type, Any]:
        if name is None:
            return {}
        return {key: own[name] for key, store in stores_of(self.data, of_nodes) if name in (own := values_of(store))}

    def _edge_lists(self) -> dict[Type, Tensor]:
        none = torch.empty(2, 0, dtype=torch.int64, device="cpu")
        return {key: as_edge_index(store.get("edge_index", none)) for key, store in stores_of(self.data, False)}

    def _tensors(self) -> dict[Hashable, Tensor]:
        tensors: dict[Hashable, Tensor] = {}
        for name, of_nodes in (("edge_index", False), (self.time_attr, self.has_node_times), (self.weight_attr, False)):
            for key, value in self._values(name, of_nodes).items():
                if not isinstance(value, Tensor):
                    raise TypeError(f"{_name(key, name)} is a {type(value).__name__}, but must be a tensor")
                tensors[key, name] = value
        return tensors

    def _build(self) -> Population:
        lists = self._edge_lists()
        if new := {name for key in lists for name in ends_of(key)} - self.nodes.keys():
            raise ValueError(f"data has gained the node type {new.pop()!r} since its sampler was made. Make a new one")
        device = next((each.device for each in lists.values() if not each.is_cpu), torch.device("cpu"))
        times, weights = self.times(), self._values(self.weight_attr)
        self.clock = Clock(times.values())
        for key, values in times.items():
            count, of = (self.nodes[key], "nodes") if self.has_node_times else (lists[key].shape[1], "edges")
            name = _name(key, self.time_attr)
            times[key] = self.clock.ticks(name, one_for_each(name, values, count, of, values.device))
        self.node_times = {key: each.to("cpu", copy=True) for key, each in times.items() if self.has_node_times}

        def relation(key: Type, edges: Tensor) -> Relation:
            if key in weights:
                return Relation(edges, C.RowOrder.BY_WEIGHT, _bits(_name(key, self.weight_attr), weights[key], edges))
            if (own := times.get(ends_of(key)[0] if self.has_node_times else key)) is None:
                return Relation(edges, self._order)
            if self.has_node_times and len(own):  # The Population reports an index that is out of range.
                own = own.to(edges.device)[edges[0].clamp(0, len(own) - 1)]
            return Relation(edges, C.RowOrder.BY_TIME, own)

        relations = {key: relation(key, edges) for key, edges in lists.items()}
        return Population(self.nodes, relations, device, self._is_reversed)


def stores_of(data: Data | HeteroData, of_nodes: bool) -> list[tuple[Type, Any]]:
    if isinstance(data, Data):
        return [(None, storage_of(data))]
    return data.node_items() if of_nodes else data.edge_items()


def checked_weights(name: str, weights: Tensor, count: int, of: str) -> Tensor:
    """As float64."""
    values = one_for_each(name, weights, count, of, weights.device).detach().double() + 0.0  # No minus zero.
    if len(bad := (~(values.isfinite() & (values >= 0))).nonzero()):
        raise ValueError(f"{name}[{int(bad[0])}] is {float(values[bad[0]])}, but weights are finite, and 0 or more")
    if not values.sum().isfinite():
        raise ValueError(f"the sum of {name} is beyond float64. Scale the weights down")
    return values


def _bits(name: str, weights: Tensor, edges: Tensor) -> Tensor:
    return checked_weights(name, weights, edges.shape[1], "edges").view(torch.int64)


def stamps_of_any(tensors: Iterable[Tensor]) -> list[int]:
    """Checksums, also of tensors on a device that has no kernels."""
    return stamps_of([each if has_kernels(each.device) else each.cpu() for each in tensors])


def _name(key: Type, name: str | None) -> str:
    return f"data.{name}" if key is None else f"data[{key!r}].{name}"


def _node_counts(data: Data | HeteroData) -> dict[Type, int]:
    counts = {key: store.num_nodes for key, store in stores_of(data, True)}
    for node_type in [*counts, *(each for key, _ in stores_of(data, False) for each in ends_of(key))]:
        if counts.get(node_type) is None:
            raise ValueError(f"the number of nodes is not known. Set {_name(node_type, 'num_nodes')}")
    return {key: int(count) for key, count in counts.items()}


def _belongs_to_nodes(data: Data | HeteroData, time_attr: str) -> bool:
    if isinstance(data, Data):
        of_nodes = time_attr in data and data.is_node_attr(time_attr)
        of_edges = time_attr in data and not of_nodes and data.is_edge_attr(time_attr)
    else:
        of_nodes, of_edges = (
            any(time_attr in store for store in each) for each in (data.node_stores, data.edge_stores)
        )
    if of_nodes == of_edges:
        found = (
            "both nodes and edges have it" if of_nodes else "it is an attribute neither of the nodes nor of the edges"
        )
        raise ValueError(f"time_attr is {time_attr!r}, but {found}")
    return of_nodes
