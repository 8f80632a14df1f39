"""The graph transformer of Shi et al."""

# ruff: noqa: F811 (it does not know TorchScript's overloads)

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import TransformerConv as PygTransformerConv
from torch_geometric.typing import PairTensor

from gcnrt.nn.attending import AttentionLayer, needs_targets
from gcnrt.nn.bipartite import check_edge_features
from gcnrt.nn.edges import edges_for_pyg, is_matrix
from gcnrt.nn.linear_maps import through
from gcnrt.nn.outputs import Listed, Output, WithSparseWeights, WithWeights, narrowed, overload_method
from gcnrt.nn.pyg import Edges, SparseTensor
from gcnrt.nn.returned_weights import beside_given_edges
from gcnrt.ops import Operands, Scoring
from gcnrt.ops.primitive import wide
from gcnrt.passthrough import pass_through


class TransformerConv(AttentionLayer, PygTransformerConv, replaces=PygTransformerConv):
    """y[t] = W_skip x[t] + the sum of w[e] (W_value x[s] + a[e]) over the edges e from s to t, for each head.

    a is W_edge edge_attr, and w the softmax, over the edges into t, of W_query x[t] . (W_key x[s] + a[e]) / sqrt(out).
    With `beta`, a learned gate mixes the two terms. Without edge features, nothing is stored for an edge.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.attention`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.TransformerConv(16, 8, heads=4)(x, edge_index)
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
        averaged. The returned weights are [E, heads], before dropout. As in PyG, False asks for them as True does.
        """
        if not torch.jit.is_scripting():
            if self._uses_kernels_with(x, edge_index, edge_attr):
                return self._convolve(x, edge_index, edge_attr, isinstance(return_attention_weights, bool))
            edge_index = edges_for_pyg(edge_index, None)[0]
        output = self._pyg_forward(x, edge_index, edge_attr, return_attention_weights)
        return narrowed(output, edge_index, return_attention_weights) if torch.jit.is_scripting() else output

    def _uses_kernels_with(self, x: Any, edges: Any, edge_attr: Any) -> bool:
        if not super()._uses_kernels_with(x, edges, edge_attr):
            return False
        if self.lin_edge is None and (edge_attr is not None or (is_matrix(edges) and edges.dim() > 2)):
            return self._yields("it has edge features and no edge_dim, so they broadcast against single messages")
        return True

    def _convolve(self, x: Any, edges: Edges, edge_attr: Tensor | None, weighs: bool) -> Any:
        graph, x, root, edge_attr = self._read_with(x, edges, edge_attr, None)
        root = needs_targets(self, root)
        if edge_attr is not None:
            check_edge_features(graph, edge_attr)
        elif self.lin_edge is not None:
            raise ValueError(f"edge_attr is None, but this TransformerConv was made with edge_dim={self.edge_dim}")
        query, key, value = map(
            self._by_head, (through(self.lin_query, root), through(self.lin_key, x), through(self.lin_value, x))
        )
        # Autocast widens the sums that make PyG's weights on a GPU, and with them its messages.
        dtype = wide(value.dtype) if value.is_cuda and torch.is_autocast_enabled("cuda") else value.dtype
        edge_term = None if edge_attr is None else self._project_edges(edge_attr).to(dtype)
        operands = Operands(query, key, value, edge_key=edge_term, edge_value=edge_term).to(dtype)
        undropped = Scoring("dot", self.out_channels**-0.5)
        scoring = Scoring("dot", undropped.scale, dropout=self.dropout) if self.training else undropped
        y = self._add_root(self._join_heads(self._attend(graph, scoring, operands)), root)
        return (y, beside_given_edges(edges, self._weigh(graph, undropped, operands)[1])) if weighs else y

    def _add_root(self, y: Tensor, root: Tensor) -> Tensor:
        if not self.root_weight:
            return y
        skip = through(self.lin_skip, root)
        if self.lin_beta is None:
            return y + skip
        gate = self.lin_beta(torch.cat([y, skip, y - skip], -1)).sigmoid()
        return gate * skip + (1 - gate) * y


__getattr__, __dir__ = pass_through(globals())
