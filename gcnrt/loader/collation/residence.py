"""Keeps a copy of a data set on a device, and serves from it only graphs that the data set still holds."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from gcnrt.devices import has_kernels
from gcnrt.loader.collation.collection import Collection
from gcnrt.loader.collation.held import HeldGraphs
from gcnrt.loader.collation.packed import PackedGraphs

_EPOCHS_TO_REPAY = 2  # Making a copy takes up to about as long as PyG takes to collate this many.


class Residence:
    """Graphs are found by their fingerprints, so a list that shrinks or is shuffled keeps its copy.

    The copy is made anew once PyG has had to collate an epoch's worth of graphs. Each copy that did not repay its cost
    doubles that wait, so data that keeps changing is soon served at PyG's speed.
    """

    def __init__(self, source: HeldGraphs | PackedGraphs) -> None:
        self._source = source
        self._settings: Hashable = None
        self._collection: Collection | None = None
        self._places: dict[int, int] = {}  # By fingerprint.
        self._fingerprints = np.zeros(0, np.uint64)  # By place.
        self._have_moved = False  # The last batch's graphs.
        self._served = self._missed = self._patience = 0  # Graphs.

    def find(
        self, ids: list[Any], collater: Any, device: torch.device | None, for_layers: bool
    ) -> tuple[Collection, Any] | None:
        """The copy and its batch of these graphs, or None if PyG must collate them."""
        if not ids or not self._source.is_in_memory():
            return None
        excluded, rules = frozenset(collater.exclude_keys or ()), (Data.__inc__, Data.__cat_dim__, HeteroData.__inc__)
        settings = excluded, frozenset(collater.follow_batch or ()), device, torch.get_default_dtype(), rules
        if settings != self._settings:
            self._settings, self._collection, self._patience = settings, None, 0
        batch = self._batch(ids, excluded, for_layers)
        if batch is None and self._missed >= self._patience:
            self._copy(collater, excluded, device)
            batch = self._batch(ids, excluded, for_layers)
        if batch is None or self._collection is None:
            self._missed += len(ids)
            return None
        self._served += len(ids)
        return self._collection, batch

    def _batch(self, ids: list[Any], excluded: frozenset[str], for_layers: bool) -> Any:
        """Graphs are usually where they were, so those are collated while other threads hash the data set's."""
        if (collection := self._collection) is None:
            return None
        guess: list[Any] = []

        def collate_unmoved() -> None:
            unmoved = np.array(ids, np.int64).clip(0, len(self._fingerprints) - 1)
            guess.extend((self._fingerprints[unmoved].tolist(), collection.batch(unmoved.tolist(), for_layers)))

        meanwhile = None if self._have_moved else collate_unmoved
        fingerprints = self._source.fingerprints(ids, excluded, _gpu_index(collection.device), meanwhile)
        if guess and guess[0] == fingerprints:
            return guess[1]
        try:
            places: list[int] | None = [*map(self._places.__getitem__, fingerprints)]
        except KeyError:
            places = None
        self._have_moved = places != ids
        return None if places is None else collection.batch(places, for_layers)

    @torch.inference_mode(False)
    def _copy(self, collater: Any, excluded: frozenset[str], device: torch.device | None) -> None:
        count = len(self._source)
        self._patience = count if self._served >= _EPOCHS_TO_REPAY * count else max(2 * self._patience, count)
        self._collection, self._places, self._served, self._missed = None, {}, 0, 0
        if not has_kernels(device := device or self._source.home()):
            return
        try:
            fingerprints, first, stores = self._source.read(excluded, _gpu_index(device))
            self._collection = Collection(collater([first]), stores, count, set(collater.follow_batch or ()), device)
        except (TypeError, ValueError, IndexError, RuntimeError):
            return  # The graphs do not join as one, or do not fit. PyG may serve each batch, or names the mistake.
        self._places = {fingerprint: place for place, fingerprint in enumerate(fingerprints)}
        self._fingerprints = np.array(fingerprints, np.uint64)


def _gpu_index(device: torch.device) -> int:
    return device.index if device.type == "cuda" else -1
