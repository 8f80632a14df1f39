"""The heterogeneous graph transformer of Hu et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import HeteroLinear
from torch_geometric.nn import HGTConv as PygHGTConv
from torch_geometric.typing import EdgeType, NodeType

from gcnrt._compat import CHILDREN, has_hooks, members
from gcnrt.choice import choose
from gcnrt.graph import Graph
from gcnrt.graph.cache import graphs_of
from gcnrt.graph.heterogeneous import Place, joint_source_pairs
from gcnrt.graph.relations import Pairs
from gcnrt.nn import fallback
from gcnrt.nn.edges import REVERSED, edges_for_pyg, is_matrix, read_edges
from gcnrt.nn.layer import Layer
from gcnrt.nn.linear_maps import Modules
from gcnrt.nn.node_types import NodeTypes, are_bare
from gcnrt.nn.pyg import Edges
from gcnrt.ops import Operands, Scoring, attend, project_pairs
from gcnrt.passthrough import pass_through


class HGTConv(Layer, PygHGTConv, replaces=PygHGTConv):
    """Dot-product attention over all edges into a node, with keys and values transformed by each edge's relation.

    Keys and values are made once for each distinct (source, relation) pair, in one launch for all relations and heads,
    and nothing has a row for each edge. The order of `edge_index_dict` does not matter: the result is PyG's for the
    order of the metadata.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.attention`. The other arguments are PyG's.

    Example:
        >>> conv = gcnrt.nn.HGTConv(-1, 64, data.metadata(), heads=2)
        >>> y_dict = conv(data.x_dict, data.edge_index_dict)
    """

    def forward(self, x_dict: dict[NodeType, Tensor], edge_index_dict: dict[EdgeType, Edges]) -> dict[NodeType, Any]:
        """[N, in] features by node type, and [2, E] edges by relation, to [N, out] by node type.

        A relation's edges may also be a sparse matrix or a Graph. A type that no relation targets has no result.
        """
        edges = self._in_order(edge_index_dict)
        if self._uses_kernels_on(x_dict, edges):
            return self._start(self._convolve, x_dict, edges)
        edges = {name: edges_for_pyg(each, None)[0] for name, each in edges.items()}
        return self._pyg_forward(x_dict, edges)  # type: ignore[return-value]

    def _in_order(self, edges: dict[EdgeType, Any]) -> dict[EdgeType, Any]:
        """PyG's code pairs relations with the wrong weights in any order but the metadata's."""
        known = self.edge_types_map
        for name in edges:
            if name not in known:
                raise KeyError(f"edge_index_dict has {name}, but the layer's metadata has only {list(known)}")
        return {name: edges[name] for name in known if name in edges}

    def _fallback_reason(self) -> str | None:
        for name in ("k_rel", "v_rel"):
            lin: Any = self.__dict__[CHILDREN][name]
            if type(lin) is not HeteroLinear or lin.bias is not None or has_hooks(lin):
                return f"its {name} is replaced or has a hook"
        return "its flow is reversed" if self.flow == REVERSED else super()._fallback_reason()

    def _uses_kernels_on(self, x_dict: dict[NodeType, Any], edges: dict[EdgeType, Any]) -> bool:
        reason = fallback.in_torch() or self._fallback_reason() or (None if edges else "it was given no relation")
        for x in x_dict.values():
            reason = reason or fallback.in_features(x, 0, may_be_sparse=True)
        for each in edges.values():
            reason = reason or fallback.in_edges(each, True, False, "sum")
        return reason is None or self._yields(reason)

    def _bare_maps(self) -> Modules | None:
        return () if all(map(are_bare, members(self, "kqv_lin", "out_lin"))) else None

    def _convolve(
        self, x_dict: dict[NodeType, Tensor], edges: dict[EdgeType, Any], bare: Modules | None = None
    ) -> dict[NodeType, Tensor]:
        names = [name for name in self.in_channels if name in x_dict]
        targeted = [name for name in names if name in self.dst_node_types]
        counts = {name: x_dict[name].shape[0] for name in targeted + [name for name in names if name not in targeted]}
        pairs, width = self._source_pairs(edges, counts), self.out_channels
        nodes, features = NodeTypes(counts, pairs), [x_dict[name] for name in counts]
        x = torch.cat(features) if bare is not None and nodes.can_stack(self.kqv_lin, features) else None
        if x is None:
            projected = self.kqv_lin(x_dict)
            y = self._attend(pairs, torch.cat([projected[name] for name in counts]), edges)
        else:
            y = self._attend(pairs, nodes.linear(self.kqv_lin, x), edges)
        parts = dict(zip(targeted, y.split(list(counts.values())), strict=False))
        has_skips = any(x_dict[name].shape[-1] == width for name in targeted)
        if (x is not None or (bare is not None and not has_skips)) and nodes.can_stack(
            self.out_lin, list(parts.values())
        ):
            return nodes.gated_linear(self.out_lin, y, targeted, self.skip if has_skips else None, x)
        results = self.out_lin(parts)
        return {name: self._with_skip(name, results[name], x_dict[name]) for name in targeted}

    def _attend(self, pairs: Pairs, projected: Tensor, edges: dict[EdgeType, Any]) -> Tensor:
        """[nodes, 3 out] keys, queries and values to [nodes, out], after the GELU."""
        width, heads = self.out_channels, self.heads
        key, query, value = projected.split(width, 1)
        key = project_pairs(pairs, key, self._key_weight(edges).to(key.dtype))
        value = project_pairs(pairs, value, self._by_relation(self.v_rel.weight).to(value.dtype))
        operands = Operands(*[each.view(each.shape[0], heads, width // heads) for each in (query, key, value)])
        scoring, choice = Scoring("dot", (width // heads) ** -0.5), choose(*self._kernel_options)
        return torch.nn.functional.gelu(self._noted(attend(pairs.graph, operands, scoring, choice)).flatten(1))

    def _source_pairs(self, edges: dict[EdgeType, Any], counts: dict[NodeType, int]) -> Pairs:
        """Of the one graph that holds every relation, with the node types one after another."""
        firsts, nodes = {}, 0
        for name, count in counts.items():
            firsts[name], nodes = nodes, nodes + count
        sizes, places = [], []
        for name in edges:
            source, target = name[0], name[-1]
            if source not in counts or target not in counts:
                raise KeyError(f"edge_index_dict has {name}, but x_dict has features only for {list(counts)}")
            sizes.append((counts[source], counts[target]))
            places.append(Place(self.edge_types_map[name], firsts[source], firsts[target]))
        if any(isinstance(each, Graph) or is_matrix(each) for each in edges.values()):
            graphs = [_read(name, edges[name], size) for name, size in zip(edges, sizes, strict=True)]
        else:
            graphs = graphs_of([*edges.values()], sizes)
        return joint_source_pairs(graphs, places, nodes)

    def _by_relation(self, weight: Tensor) -> Tensor:
        """PyG's [heads * relations, D, D] as [relations, heads, D, D]."""
        return weight.view(self.heads, -1, *weight.shape[1:]).transpose(0, 1)

    def _key_weight(self, edges: dict[EdgeType, Any]) -> Tensor:
        """A relation's prior multiplies its scores, and so may multiply its keys. An absent one's gets no gradient."""
        priors = [(self.p_rel["__".join(name)], name in edges) for name in self.edge_types]
        factors = torch.cat([prior if is_used else prior.detach() for prior, is_used in priors])
        return self._by_relation(self.k_rel.weight) * factors.view(-1, self.heads, 1, 1)

    def _with_skip(self, name: NodeType, y: Tensor, x: Tensor) -> Tensor:
        if y.shape[-1] != x.shape[-1]:
            return y
        share = self.skip[name].sigmoid()
        if x.layout == torch.strided and x.dtype == y.dtype == share.dtype:
            return torch.lerp(x, y, share)
        return share * y + (1 - share) * x


def _read(name: EdgeType, edges: Any, counts: tuple[int, int]) -> Graph:
    graph = read_edges(edges, counts, None, False, weighted=False)
    if graph.num_sources > counts[0] or graph.num_targets > counts[1]:  # A matrix or a Graph knows its own size.
        raise IndexError(
            f"the graph of {name} has {graph.num_sources} sources and {graph.num_targets} targets, but x_dict has "
            f"features for {counts[0]} and {counts[1]}"
        )
    return graph


__getattr__, __dir__ = pass_through(globals())
