"""What a model knows of the nodes: their types, and which node each of its learned rows belongs to."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from gcnrt.cli.inputs.names import names_in, numbered
from gcnrt.cli.output import Mistake
from gcnrt.datasets import Dataset
from gcnrt.datasets.edits import ids_of


@dataclass(frozen=True)
class Nodes:
    types: list[str] = field(default_factory=list)  # If the model needs them.
    has_two_kinds: bool = False
    rows: int = 0  # That the model learned, one for each node of its training data.
    ids: Tensor | list[str] | None = None  # Of the rows, unless they count from 0.
    sources: int = 0  # With two kinds, the rows of the first.

    def types_in(self, data: Dataset) -> Tensor | None:
        """Each node's, as a place in `types`."""
        if self.has_two_kinds != data.has_two_kinds:
            trained, flag = ("two kinds", "--bipartite") if self.has_two_kinds else ("one kind", "--no-bipartite")
            raise Mistake(f"The model is for {trained} of node, unlike {data.name}. If that is misread, pass {flag}.")
        if not self.types:
            return None
        if data.node_type is None:
            raise Mistake(f"The model reads node types, but {data.name} has none. Give data like that of its training.")
        return numbered(data.node_type, data.node_type_names, self.types, f"{data.name} has the kinds of node")

    def rows_of(self, data: Dataset, types: Tensor | None) -> Tensor | None:
        """Each node's row, or -1 if it is new. None if they are all the rows in order."""
        own, theirs = np.arange(self.rows) if self.ids is None else _array(self.ids), ids_of(data)
        own_kinds = np.arange(self.rows) >= (self.sources if self.has_two_kinds else self.rows)
        kinds = types.cpu().numpy() > 0 if types is not None and self.has_two_kinds else np.zeros(len(theirs), bool)
        if own.dtype == theirs.dtype and np.array_equal(own, theirs) and np.array_equal(own_kinds, kinds):
            return None
        # As text, since one word among a file's ids makes words of them all.
        places = {key: row for row, key in enumerate(zip(own_kinds.tolist(), map(str, own), strict=True))}
        return torch.tensor([places.get(key, -1) for key in zip(kinds.tolist(), map(str, theirs), strict=True)])


def nodes_for(data: Dataset, reads_types: bool, learns_rows: bool) -> Nodes:
    types = names_in(data.node_type, data.node_type_names) if reads_types or data.has_two_kinds else []
    nodes, ids = Nodes(types, data.has_two_kinds), data.node_ids
    if not learns_rows:
        return nodes
    sources = 0 if data.node_type is None else int((data.node_type == 0).sum())
    kept = None if ids is None else ids.tolist() if ids.dtype == object else torch.from_numpy(ids.astype(np.int64))
    return replace(nodes, rows=data.num_nodes, ids=kept, sources=sources)


def _array(ids: Tensor | list[str]) -> np.ndarray:
    return ids.numpy() if isinstance(ids, Tensor) else np.array(ids, object)
