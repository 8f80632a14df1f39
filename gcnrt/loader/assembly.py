"""Makes a batch out of a sample: the one way for every loader that samples."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt._pyg import key_of
from gcnrt.loader.attributes import Attribute, attributes_of
from gcnrt.loader.prefetch import PrefetchStream
from gcnrt.loader.row_cache import RowCache
from gcnrt.sampler.population import Population, Type
from gcnrt.sampler.sample import Sample
from gcnrt.sampler.source import Source

Fields = dict[Type, dict[str, Any]]  # What a loader adds to each store of a batch. None removes an attribute.
Draw = Callable[[Population], tuple[Sample, Fields]]
_OVERRIDABLE = ("n_id", "e_id")  # The data's own take the place of these fields.


class Assembler:
    """Sends batches to `device`: by default the graph's GPU, else that of any attribute of `data`, else the CPU."""

    def __init__(self, data: Any, source: Source, device: torch.device | str | int | None) -> None:
        graph_device = source.population().device
        if device is None:
            values = [value for store in data.stores for value in store.values() if isinstance(value, Tensor)]
            devices = [graph_device, *(each.device for each in values)]
            device = next((each for each in devices if each.type != "cpu"), graph_device)
        self.source, self.device = source, torch.empty(0, device=device).device
        if graph_device.type == "cuda" and graph_device != self.device:
            raise ValueError(f"device is {self.device}, but the graph is on {graph_device}, and its batches stay there")
        self.cache: RowCache | None = None
        self._prefetch = PrefetchStream(self.device)

    def start_epoch(self) -> None:
        self.source.refresh()
        self._prefetch.catch_up()
        if self.cache is not None:
            self.cache.forget_rows()

    def batch(self, data: Any, draw: Draw) -> Any:
        """Attributes are read now. `draw` runs, and rows in host memory travel, while the last batch trains."""
        population = self.source.population()
        keys = list(map(key_of, data.stores))
        attributes = {
            key: attributes_of(data, store, population.nodes.get(key), population.edges.get(key))
            for key, store in zip(keys, data.stores, strict=True)
        }
        with self._prefetch.working(), torch.inference_mode(False):  # Slices of an inference tensor do not lead to it.
            sample, fields = draw(population)
            fields = {key: {name: self._here(value) for name, value in each.items()} for key, each in fields.items()}
            for key in fields.keys() & attributes.keys():
                attributes[key] = [
                    each for each in attributes[key] if each.name in _OVERRIDABLE or each.name not in fields[key]
                ]
            rows = {key: self._rows(key, each, sample, from_host=True) for key, each in attributes.items()}
        made = [
            value for each in (*fields.values(), *rows.values()) for value in each.values() if torch.is_tensor(value)
        ]
        self._prefetch.hand_over([*sample.tensors(), *made])
        if self.source.outdates(sample):
            return self.batch(data, draw)
        sample.attach_graphs()

        batch = copy.copy(data)
        for key, store in zip(keys, batch.stores, strict=True):
            values = fields.pop(key, {}) | rows[key] | self._rows(key, attributes[key], sample, from_host=False)
            if key in sample.edges and "edge_index" in store:
                values["edge_index"] = sample.edges[key].edge_index
            if key in sample.nodes and "num_nodes" in store:
                values.setdefault("num_nodes", len(sample.nodes[key].n_id))
            for name, value in store.items():
                if name not in values and isinstance(value, Tensor):
                    values[name] = value.to(self.device)
            store.update(values)
        for key, values in fields.items():  # Links of a type that the graph does not have.
            batch[key].update(values)
        return batch

    def _here(self, value: Any) -> Any:
        return value.to(self.device, non_blocking=self.device.type == "cuda") if isinstance(value, Tensor) else value

    def _rows(self, key: Type, attributes: list[Attribute], sample: Sample, from_host: bool) -> dict[str, Any]:
        rows = {}
        for each in attributes:
            if each.is_host_table == from_host:
                ids = sample.nodes[key].n_id if each.of_nodes else sample.edges[key].e_id
                cached = self.cache.of(key, each) if from_host and self.cache is not None else None
                rows[each.name] = None if ids is None else each.select(ids, cached)
        return rows
