"""The graph attention of Brody et al., whose ranking of the sources depends on the target."""

# ruff: noqa: F811 (it does not know TorchScript's overloads)

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import GATv2Conv as PygGATv2Conv
from torch_geometric.typing import PairTensor

from gcnrt.nn.attending import LoopingAttentionLayer, asks_for_weights, needs_targets
from gcnrt.nn.edges import edges_for_pyg
from gcnrt.nn.linear_maps import through
from gcnrt.nn.outputs import Listed, Output, WithSparseWeights, WithWeights, narrowed, overload_method
from gcnrt.nn.pyg import Edges, SparseTensor
from gcnrt.ops import Operands
from gcnrt.passthrough import pass_through


class GATv2Conv(LoopingAttentionLayer, PygGATv2Conv, replaces=PygGATv2Conv):
    """y[t] = the sum of w[e] W_l x[s] over the edges e from s to t, for each head.

    w is the softmax, over the edges into t, of a . leaky_relu(W_l x[s] + W_r x[t] + W_edge edge_attr[e]). Without edge
    features, nothing is stored for an edge.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.attention`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.GATv2Conv(16, 8, heads=4)(x, edge_index)
    """

    @overload_method
    def forward(
        self,
        x: Tensor | PairTensor,
        edge_index: Edges,
        edge_attr: Tensor | None = None,
        return_attention_weights: None = None,
    ) -> Tensor: ...

    @overload_method
    def forward(
        self,
        x: Tensor | PairTensor,
        edge_index: Listed,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool = True,
    ) -> WithWeights: ...

    @overload_method
    def forward(
        self,
        x: Tensor | PairTensor,
        edge_index: SparseTensor,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool = True,
    ) -> WithSparseWeights: ...

    def forward(
        self,
        x: Tensor | PairTensor,
        edge_index: Edges,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        """[N, in] features, or those of (sources, targets), and [2, E] edges to [targets, heads * out].

        The edges may also be a sparse matrix or a Graph. `edge_attr` is [E, edge_dim]. Without `concat` the heads are
        averaged. The returned weights are [edges scored, heads], after dropout.
        """
        if not torch.jit.is_scripting():
            if self._uses_kernels_with(x, edge_index, edge_attr):
                return self._convolve(x, edge_index, edge_attr, asks_for_weights(return_attention_weights))
            edge_index = edges_for_pyg(edge_index, None)[0]
        output = self._pyg_forward(x, edge_index, edge_attr, return_attention_weights)
        return narrowed(output, edge_index, return_attention_weights) if torch.jit.is_scripting() else output

    def _convolve(self, x: Any, edges: Edges, edge_attr: Tensor | None, weighs: bool) -> Any:
        is_shared = self.share_weights and isinstance(x, Tensor)
        graph, x, root, edge_attr = self._read_with(x, edges, edge_attr, None)
        root = needs_targets(self, root)
        if edge_attr is not None and self.lin_edge is None:
            raise ValueError("the edges have features, but this GATv2Conv has no edge_dim. Make it with one")
        residual = None if self.res is None else self.res(root)
        key = self._by_head(through(self.lin_l, x))
        dtype, scoring = torch.promote_types(key.dtype, self.att.dtype), self._scoring("gatv2")
        key = key.to(dtype)
        query = key if is_shared else self._by_head(through(self.lin_r, root))
        edge_key = None if edge_attr is None else self._project_edges(self._with_loops(graph, edge_attr))
        operands = Operands(query, key, key, self.att.squeeze(0), edge_key).to(dtype)
        return self._output(graph, edges, scoring, operands, residual, weighs)


__getattr__, __dir__ = pass_through(globals())
