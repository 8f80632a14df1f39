"""Node2Vec, whose random walks run where the model is."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.nn.models import Node2Vec as PygNode2Vec

from gcnrt._native import C
from gcnrt.graph import Graph, edge_list
from gcnrt.graph.inputs import as_edge_index
from gcnrt.sampler.arguments import at_least, for_torch
from gcnrt.sampler.population import Population, Relation, random_key


class Node2Vec(PygNode2Vec):
    """PyG's `Node2Vec`, without pyg-lib. Its `loader` walks on the model's device, and so needs no workers.

    A step back has weight 1 / p, a step to a neighbour of the last node 1, and any other 1 / q. A walk follows outgoing
    edges, and stays at a node that has none. torch's seed gives the same walks on every device.

    Example:
        >>> model = gcnrt.nn.Node2Vec(edge_index, 128, walk_length=20, context_size=10).cuda()
        >>> for positive, negative in model.loader(batch_size=128, shuffle=True):
        ...     model.loss(positive, negative).backward()
    """

    def __init__(
        self,
        edge_index: Tensor,
        embedding_dim: int,
        walk_length: int,
        context_size: int,
        walks_per_node: int = 1,
        p: float = 1.0,
        q: float = 1.0,
        num_negative_samples: int = 1,
        num_nodes: int | None = None,
        sparse: bool = False,
    ) -> None:
        torch.nn.Module.__init__(self)  # PyG's would ask for pyg-lib.
        self.context_size = at_least("context_size", context_size, 1)
        self.walk_length = at_least("walk_length", walk_length, context_size) - 1  # In steps, as in PyG.
        for name, value in (("p", p), ("q", q)):
            if not 0 < value < math.inf:
                raise ValueError(f"{name} is {value}, but must be a finite number above 0")
        graph = Graph(as_edge_index(edge_index).cpu(), num_nodes)
        self._edges, self.num_nodes = edge_list(graph).clone(), graph.num_targets
        self._populations: dict[torch.device, Population] = {}
        self.embedding_dim, self.walks_per_node, self.p, self.q = embedding_dim, walks_per_node, p, q
        self.num_negative_samples, self.EPS = num_negative_samples, 1e-15
        self.embedding = torch.nn.Embedding(self.num_nodes, embedding_dim, sparse=sparse)
        self.reset_parameters()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_populations": {}}

    def loader(self, **kwargs: Any) -> DataLoader[Any]:
        nodes: Any = range(self.num_nodes)
        return DataLoader(nodes, collate_fn=self._sample_here, **for_torch(kwargs, self.num_nodes))

    @torch.jit.unused
    def pos_sample(self, batch: Tensor) -> Tensor:
        """Windows of `context_size` nodes on walks from these, on their device."""
        if batch.device not in self._populations:
            relations = {None: Relation(self._edges, C.RowOrder.BY_SOURCE)}
            self._populations[batch.device] = Population({None: self.num_nodes}, relations, batch.device, True)
        starts = batch.repeat(self.walks_per_node)
        walks = self._populations[batch.device].walk(starts, self.walk_length, random_key(), self.p, self.q)
        return walks.unfold(1, self.context_size, 1).transpose(0, 1).flatten(0, 1).to(batch.device).contiguous()

    @torch.jit.unused
    def neg_sample(self, batch: Tensor) -> Tensor:
        """Windows on random sequences from these nodes. They are drawn on the CPU, so as to be the same everywhere."""
        return super().neg_sample(batch.cpu()).to(batch.device)

    def _sample_here(self, nodes: Sequence[int]) -> tuple[Tensor, Tensor]:
        return self.sample(torch.tensor(nodes, device=self.embedding.weight.device))
