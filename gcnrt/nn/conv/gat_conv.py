"""The graph attention of Veličković et al."""

# ruff: noqa: F811 (it does not know TorchScript's overloads)

from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.nn.functional import linear
from torch_geometric.nn import GATConv as PygGATConv
from torch_geometric.typing import OptPairTensor, Size

from gcnrt._compat import is_autocast, members
from gcnrt.choice import choose
from gcnrt.graph import Graph, graph_of
from gcnrt.nn.attending import LoopingAttentionLayer, asks_for_weights
from gcnrt.nn.edges import edges_for_pyg, size_for_pyg
from gcnrt.nn.linear_maps import Modules, bare_weight, is_bare, through
from gcnrt.nn.outputs import Listed, Output, WithSparseWeights, WithWeights, narrowed, overload_method
from gcnrt.nn.partitioned import Partitioned
from gcnrt.nn.pyg import EdgeIndex, Edges, SparseTensor
from gcnrt.nn.returned_weights import beside_scored_edges
from gcnrt.ops import Operands, gat, score_heads
from gcnrt.ops.epilogue import NO_EPILOGUE, Epilogue
from gcnrt.passthrough import pass_through


class GATConv(LoopingAttentionLayer, PygGATConv, replaces=PygGATConv):
    """y[t] = the sum of w[e] W x[s] over the edges e from s to t, for each head.

    w is the softmax, over the edges into t, of leaky_relu(a_src . W x[s] + a_dst . W x[t] + a_edge . W_edge
    edge_attr[e]). Nothing is stored for an edge but, if there are edge features, a number for each head.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.attention`. The other arguments are PyG's.

    Example:
        >>> conv = gcnrt.nn.GATConv(16, 8, heads=4)
        >>> y = conv(x, edge_index)
        >>> y, (scored_edges, weights) = conv(x, edge_index, return_attention_weights=True)
    """

    _takes_epilogue = True

    @overload_method
    def forward(
        self,
        x: Tensor | OptPairTensor,
        edge_index: Edges,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: None = None,
    ) -> Tensor: ...

    @overload_method
    def forward(
        self,
        x: Tensor | OptPairTensor,
        edge_index: Listed,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool = True,
    ) -> WithWeights: ...

    @overload_method
    def forward(
        self,
        x: Tensor | OptPairTensor,
        edge_index: SparseTensor,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool = True,
    ) -> WithSparseWeights: ...

    def forward(
        self,
        x: Tensor | OptPairTensor,
        edge_index: Edges,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        """[N, in] features, or those of (sources, targets), and [2, E] edges to [targets, heads * out].

        The edges may also be a sparse matrix or a Graph. `edge_attr` is [E, edge_dim], and `size` (sources, targets).
        Without `concat` the heads are averaged. The returned weights are [edges scored, heads], after dropout.
        """
        if not torch.jit.is_scripting():
            if isinstance(edge_index, Partitioned):
                weighs = asks_for_weights(return_attention_weights)
                return edge_index._attend(self, x, edge_attr, size, weighs)
            if self._uses_kernels_with(x, edge_index, edge_attr):
                weighs = asks_for_weights(return_attention_weights)
                return self._start(self._convolve, x, edge_index, edge_attr, size, weighs)
            size = size_for_pyg(edge_index, size)
            edge_index = edges_for_pyg(edge_index, None)[0]
        output = self._pyg_forward(x, edge_index, edge_attr, size, return_attention_weights)
        return narrowed(output, edge_index, return_attention_weights) if torch.jit.is_scripting() else output

    def _bare_maps(self) -> Modules | None:
        if (self.training and self.dropout) or self.lin_edge is not None:
            return None
        res, lin = members(self, "res", "lin")
        return (lin,) if res is None and is_bare(lin) else None

    def _convolve(
        self,
        x: Any,
        edges: Edges,
        edge_attr: Tensor | None,
        size: Size,
        weighs: bool,
        epilogue: Epilogue = NO_EPILOGUE,
        bare: Modules = (),
    ) -> Any:
        graph, x, root, edge_attr = self._read_with(x, edges, edge_attr, size)
        if root is None and size is None and self.add_self_loops and isinstance(edges, EdgeIndex):
            # PyG then gives every source a loop, which may add to the targets that the EdgeIndex counts.
            graph = graph_of(edges, (graph.num_sources, max(graph.num_sources, graph.num_targets)))
        (res, lin), scoring = members(self, "res", "lin"), self._scoring("additive")
        residual = None if res is None or root is None else res(root)
        edge_attr = None if edge_attr is None or self.lin_edge is None else edge_attr
        # Whether nobody could tell that `gat` has taken the place of `lin` and of all that follows it.
        is_whole = (
            root is x and edge_attr is None and x.layout == torch.strided and not (weighs and scoring.dropout > 0)
        )
        weight = bare_weight(lin, bare) if is_whole and not is_autocast() and self._reduction() == "sum" else None
        if weight is None:
            output = self._output(graph, edges, scoring, self._project(graph, x, root, edge_attr), residual, weighs)
            return output if weighs else epilogue(output)
        att_src, att_dst, bias = members(self, "att_src", "att_dst", "bias")
        given, choice = (graph, x, weight, att_src, att_dst), choose(*self._kernel_options)
        if self.concat or self.heads == 1:
            y = self._noted(gat(*given, bias, scoring, choice, residual, epilogue))
        else:
            y = epilogue(self._finish(self._by_head(self._noted(gat(*given, None, scoring, choice))), residual))
        if not weighs:
            return y
        weights = self._weigh(graph, scoring, self._project(graph, x, root, None))[1]
        return y, beside_scored_edges(edges, graph, weights, scoring.self_loops)

    def _project(self, graph: Graph, x: Tensor, root: Tensor | None, edge_attr: Tensor | None) -> Operands:
        value = self._by_head(through(self.lin_src if self.lin is None else self.lin, x))
        return self._operands(graph, self._query(x, value, root, graph.num_targets), value, edge_attr)

    def _query(self, x: Tensor, value: Tensor, root: Tensor | None, targets: int) -> Tensor:
        """[targets, H]. `value` is x's projection, which may be the targets' too."""
        lin = self.lin
        if root is None:
            return value.new_zeros(targets, self.heads)
        if root is not x or lin is None:
            value = self._by_head(through(self.lin_dst if lin is None else lin, root))
        return score_heads(value, self.att_dst)

    def _operands(self, graph: Graph, query: Tensor, value: Tensor, edge_attr: Tensor | None) -> Operands:
        att_src, edge_key = self.att_src, None if edge_attr is None else self._edge_term(graph, edge_attr)
        operands = Operands(query, score_heads(value, att_src), value, edge_key=edge_key)
        return operands.to(torch.promote_types(value.dtype, att_src.dtype))

    def _edge_term(self, graph: Graph, edge_attr: Tensor) -> Tensor | None:
        """[edges and loops, H]. `att_edge` is folded into `lin_edge`, unless someone could tell."""
        features, weight = self._with_loops(graph, edge_attr), bare_weight(self.lin_edge)
        if guard_or_false(features.size(0) == 0):
            return None  # PyG then gives these parameters no gradient, so an optimiser leaves them alone.
        if weight is None:
            return score_heads(self._project_edges(features), self.att_edge)
        folded = score_heads(self._by_head(weight.t()), self.att_edge).t()
        return linear(features.unsqueeze(1) if features.dim() == 1 else features, folded)


__getattr__, __dir__ = pass_through(globals())
