"""Makes a batch out of a sample: the one way for every loader that samples."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt._pyg import values_of
from gcnrt.graph.relations import attach_types
from gcnrt.loader.attributes import Attribute, attributes_of
from gcnrt.loader.prefetch import PrefetchStream
from gcnrt.loader.row_cache import RowCache
from gcnrt.sampler.population import Population, Type
from gcnrt.sampler.sample import Sample
from gcnrt.sampler.source import Source, stores_of

IDS = ("n_id", "e_id", "input_id")

Fields = dict[Type, dict[str, Any]]  # What a loader adds to each store of a batch. None removes an attribute.
Draw = Callable[[Population], tuple[Sample, Fields]]


class Assembler:
    """Sends batches to `device`: by default the graph's GPU, else that of any attribute of `data`, else the CPU.

    With `tells_ids`, they have what PyG's loaders of nodes and links tell of every store. Those ids go to
    `ids_device` if there is one.
    """

    def __init__(
        self,
        data: Any,
        source: Source,
        device: torch.device | str | int | None,
        tells_ids: bool = False,
        ids_device: str | None = None,
    ) -> None:
        graph_device = source.population().device
        if device is None:
            values = [value for store in data.stores for value in store.values() if isinstance(value, Tensor)]
            devices = [graph_device, *(each.device for each in values)]
            device = next((each for each in devices if each.type != "cpu"), graph_device)
        self.source, self.device = source, torch.empty(0, device=device).device
        if graph_device.type == "cuda" and graph_device != self.device:
            raise ValueError(f"device is {self.device}, but the graph is on {graph_device}, and its batches stay there")
        self.cache: RowCache | None = None
        self._tells_ids, self._ids_device = tells_ids, torch.device(ids_device or self.device)
        self._prefetch = PrefetchStream(self.device)

    def start_epoch(self) -> None:
        self.source.refresh()
        self._prefetch.catch_up()
        if self.cache is not None:
            self.cache.forget_rows()

    def batch(self, data: Any, draw: Draw) -> Any:
        """Attributes are read now. `draw` runs, and rows in host memory travel, while the last batch trains."""
        population = self.source.population()
        attributes = {
            key: found
            for key, store in stores_by_type(data).items()
            if (found := attributes_of(data, store, population.nodes.get(key), population.edges.get(key)))
        }
        with self._prefetch.working(), torch.inference_mode(False):  # Slices of an inference tensor do not lead to it.
            sample, added = draw(population)
            fields, made = self._ids_and_counts(sample) if self._tells_ids else {None: {}}, sample.tensors()
            for key, values in added.items():
                values = {name: self._placed(name, value) for name, value in values.items()}
                fields.setdefault(key, {}).update(values)
                made += filter(torch.is_tensor, values.values())
                attributes[key] = [each for each in attributes.get(key, ()) if each.name not in values]
            for key, own in attributes.items():
                rows = self._rows(key, own, sample, from_host=True)
                fields[key] |= rows
                made += filter(torch.is_tensor, rows.values())
        self._prefetch.hand_over(made)
        if self.source.outdates(sample):
            return self.batch(data, draw)
        graphs = sample.attach_graphs()
        for key, own in attributes.items():
            fields[key] |= self._rows(key, own, sample, from_host=False)
        if None in graphs:
            attach_types(graphs[None], fields[None].get("edge_type"))
        return self._filled(copy.copy(data), fields, sample)

    def _filled(self, batch: Any, fields: Fields, sample: Sample) -> Any:
        """It writes past PyG's setters, which would take as long as the sampling where there are many relations."""
        stores = stores_by_type(batch)
        for key in stores | fields:
            values = values_of(stores[key] if key in stores else batch[key])  # Links may be of a new type.
            given = fields.get(key, {})
            for name, value in values.items():
                if name == "edge_index" and key in sample.edges:
                    values[name] = sample.edges[key].edge_index
                elif name == "num_nodes" and key in sample.nodes:
                    values[name] = len(sample.nodes[key].n_id)
                elif name not in given and isinstance(value, Tensor):
                    values[name] = value.to(self.device)
            for name, value in given.items():
                if value is None:
                    values.pop(name, None)
                else:
                    values[name] = value
        return batch

    def _placed(self, name: str, value: Any) -> Any:
        device = self._ids_device if name in IDS else self.device
        return value.to(device, non_blocking=device.type == "cuda") if isinstance(value, Tensor) else value

    def _ids_and_counts(self, sample: Sample) -> Fields:
        """The data's own `n_id` and `e_id` take the place of these."""
        fields: Fields = {}
        for key, edges in sample.edges.items():
            fields[key] = {"e_id": self._placed("e_id", edges.e_id), "num_sampled_edges": edges.counts}
        for key, nodes in sample.nodes.items():
            fields.setdefault(key, {}).update(n_id=self._placed("n_id", nodes.n_id), num_sampled_nodes=nodes.counts)
        return fields

    def _rows(self, key: Type, attributes: list[Attribute], sample: Sample, from_host: bool) -> dict[str, Any]:
        rows = {}
        for each in attributes:
            if each.is_host_table == from_host:
                ids = sample.nodes[key].n_id if each.of_nodes else sample.edges[key].e_id
                cached = self.cache.of(key, each) if from_host and self.cache is not None else None
                rows[each.name] = None if ids is None else each.select(ids, cached)
        return rows


def stores_by_type(data: Any) -> dict[Type, Any]:
    """The one that has no type is a Data's only one, or that of a HeteroData as a whole."""
    return dict([(None, data.stores[0]), *stores_of(data, True), *stores_of(data, False)])
