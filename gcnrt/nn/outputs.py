"""What an attention layer returns, which depends on its arguments, for type checkers and for TorchScript."""

# ruff: noqa: F811 (it does not know TorchScript's overloads)

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gcnrt.nn.pyg import Edges, SparseTensor

if TYPE_CHECKING:
    from typing import overload
    from typing import overload as overload_method

    from gcnrt.graph import Graph

    Listed = Tensor | Graph
else:
    from gcnrt._compat import script_overload as overload
    from gcnrt._compat import script_overload_method as overload_method

    Listed = Tensor

WithWeights = tuple[Tensor, tuple[Tensor, Tensor]]  # For edges that are `Listed`.
WithSparseWeights = tuple[Tensor, SparseTensor]
Output = Tensor | WithWeights | WithSparseWeights

__all__ = ["Listed", "Output", "WithSparseWeights", "WithWeights", "narrowed", "overload_method"]


@overload
def narrowed(output: Any, edges: Edges, asked: None) -> Tensor: ...
@overload
def narrowed(output: Any, edges: Listed, asked: bool) -> WithWeights: ...
@overload
def narrowed(output: Any, edges: SparseTensor, asked: bool) -> WithSparseWeights: ...
def narrowed(output: Any, edges: Edges, asked: bool | None) -> Output:
    """For TorchScript, which ties overloads to a class's source, and so sees none on our copy of PyG's `forward`."""
    if asked is None:
        assert isinstance(output, Tensor)
        return output
    elif isinstance(edges, Tensor):
        assert torch.jit.isinstance(output, WithWeights)
        return output
    else:
        assert torch.jit.isinstance(output, WithSparseWeights)
        return output
