"""The fused op of every linear layer: epilogue(reduce(A, x) @ weight.T + root @ root_weight.T + bias)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import is_autocast
from gcnrt._native import C
from gcnrt.choice import current, native_choice
from gcnrt.graph import explicit, implies_loops, is_live, native_graph
from gcnrt.graph.leading import count_backward_pass, hops_into, is_cut, rows_in_use
from gcnrt.modes import is_eager
from gcnrt.ops import low_precision
from gcnrt.ops.dense.api import add_projection, project
from gcnrt.ops.epilogue import NO_EPILOGUE, Epilogue
from gcnrt.ops.fused import FusedOp, Tensors, fused, stand_in
from gcnrt.ops.primitive import wide
from gcnrt.ops.propagation import LINEAR_REDUCTIONS, Propagation
from gcnrt.ops.sparse_features.cbsr import CBSR, unchecked
from gcnrt.ops.unused_rows import learns, zeroed

MOST_PUSHES = 4  # A sample that has more backward passes than this is being reused, and amortises a transposed CSR.


def conv(
    propagation: Propagation,
    x: Tensor | CBSR,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    root: Tensor | None = None,
    root_weight: Tensor | None = None,
    epilogue: Epilogue = NO_EPILOGUE,
    *,
    of_projections: bool = False,
    first: bool | None = None,
) -> Tensor:
    """Any part but x may be left out. Weights are [out, in], and a `root` without its weight is a residual.

    Args:
        x: [..., sources, in], [sources], or without a weight sparse features.
        of_projections: the layer is defined as reduce(A, x @ weight.T). For a sum or a mean that differs only in
            what is not finite.
        first: whether to aggregate before the linear map. By default the analyzer chooses.
    """
    op, indices = Conv(propagation, epilogue, of_projections, root is x and root_weight is not None), None
    is_linear = propagation.reduce in LINEAR_REDUCTIONS
    if isinstance(x, CBSR):
        is_kept = is_linear and len(x.shape) == 2
        x, indices, op.sparse_width = (x.values, x.indices, x.width) if is_kept else (x.to_dense(), None, 0)
    inputs = x, weight, bias, None if op.root_is_x else root, root_weight, indices
    if is_eager() and not propagation.is_partitioned:
        if weight is not None and first is None and not of_projections and x.dim() == 2:
            op.skip_empty_rows()
        if is_linear and op.plan(inputs, first):
            return fused(op, *inputs)
        if not is_linear and root is x and root_weight is not None and learns(root_weight) and not is_autocast():
            op.propagation = op.propagation.along(op.propagation.graph)
            op.propagation.are_rows_saved = True
    if weight is not None and first is None:
        first = op.propagation.aggregates_first(x, weight) if is_linear else not of_projections
    op.first = bool(first)
    return op.decomposed(*inputs)


class Conv(FusedOp):
    call: Any = None  # The extension's part of a fused call.
    first = False
    sparse_width = 0  # If x is the values of sparse features.
    is_sample = False
    rows: int | None = None  # Of the result, if the graph has only the first of them.

    def __init__(self, propagation: Propagation, epilogue: Epilogue, of_projections: bool, root_is_x: bool) -> None:
        """If the root is x, it is no input of its own, and one kernel gives the sum of both gradients."""
        self.propagation, self.epilogue = propagation, epilogue
        self.of_projections, self.root_is_x = of_projections, root_is_x

    def skip_empty_rows(self, taken: int | None = None) -> None:
        """Most of a sample's rows have no edge. Neither the aggregation nor its linear map need see those.

        With `taken`, as for `plan`, a graph without weights also loses the hops that end in later rows.
        """
        graph = self.propagation.graph
        if (part := (hops_into(graph, taken) if taken else None) or rows_in_use(graph)) is not None:
            self.propagation, self.rows = self.propagation.along(part), graph.num_targets
        self.is_sample = part is not None or is_cut(graph)

    def plan(self, inputs: Tensors, first: bool | None, taken: int | None = None) -> bool:
        """Whether one call into C++ serves these inputs. It knows of no learned edge weights and no low precision.

        With `taken`, the result is only so many first rows of a large sample's. That has no decomposition.
        """
        propagation, x = self.propagation, inputs[0]
        graph, is_mean = propagation.graph, propagation.reduce == "mean"
        if is_live(graph):
            return False
        native = native_graph(explicit(graph, wide(x.dtype)) if is_mean else graph, is_mean)
        facts = first, self.root_is_x, self.sparse_width, self.rows, taken
        call = C.plan_conv(native, native_choice(propagation.choice), inputs, *facts)
        if call is None or (current.precision and not self.sparse_width and low_precision.applies(x, call.gathered)):
            return False
        self.call = call
        return True

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensors]:
        x, weight, bias, root, root_weight, indices = inputs
        call, epilogue = self.call, self.epilogue
        keep = epilogue.draw(x, *call.shape) if epilogue.dropout else None
        y, sums = call.forward(x, weight, root, root_weight, indices, epilogue.native(bias, None, keep))
        # Once it is aggregated, x is needed only for a second derivative.
        keeps_x = self.root_is_x or (weight is not None and (sums is None or x.requires_grad))
        kept = x if keeps_x else None, weight, None, None if root_weight is None else root, root_weight, indices
        return y, (*kept, sums, epilogue.saved(y, keep))

    def backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        x, weight, _, root, root_weight, indices, sums, saved_by_epilogue = saved
        first = sums is not None
        is_reordered = first == self.of_projections and not implies_loops(self.propagation.graph)
        pushes = self.is_sample and first and wanted[0] and self._may_push(grad_y.dtype)
        ending = self.epilogue.native_backward(saved_by_epilogue)
        tensors = x, weight, root, root_weight, indices, sums
        return self.call.backward(grad_y, *tensors, *ending, wanted, is_reordered, pushes)

    def restored(self, grad_y: Tensor, saved: Tensors) -> Tensors:
        x, weight, _, root, root_weight, *rest = saved
        self.first = rest[1] is not None
        if x is None and weight is None:
            x = stand_in(grad_y, self.propagation.graph.num_sources, self.call.gathered)
        root = stand_in(grad_y, *grad_y.shape) if root_weight is None else root
        return x, weight, stand_in(grad_y, grad_y.shape[1]), root, root_weight, *rest

    def decomposed(self, *inputs: Any) -> Tensor:
        x, weight, bias, root, root_weight, indices, *saved = inputs
        root = x if self.root_is_x else root
        rows = x if indices is None else unchecked(x, indices, self.sparse_width)
        if weight is None:
            is_whole = root is None and self.epilogue == NO_EPILOGUE
            y = self._in_primitives(rows, bias) if is_whole else self._aggregate(rows, bias)
        else:
            y = self._with_weight(x, weight, bias if self.rows is None else None, saved[0] if saved else None)
        if self.rows is not None:
            near, y = y, self._beyond_edges(y, bias, root, root_weight)
            y[..., : len(near), :] += near
        elif root_weight is not None:
            y = add_projection(y, root, root_weight, weight is not None or self.propagation.reduce in LINEAR_REDUCTIONS)
        elif root is not None:
            y = y + root
        return self.epilogue.again(y, saved[1]) if saved and saved[1] is not None else self.epilogue(y)

    def _with_weight(self, x: Any, weight: Tensor, bias: Tensor | None, sums: Tensor | None) -> Tensor:
        """Rows that no edge uses are kept from the weight's gradient, if the layer is defined in the other order."""
        propagation, masks = self.propagation, self.first == self.of_projections and learns(weight)
        if self.first:
            sums = sums if x is None else self._aggregate(x, None)
            assert sums is not None
            unused = propagation.unused(False) if masks else None
            if unused is None:
                return project(sums, weight, bias)
            y = zeroed(project(sums, weight), unused)
            return y if bias is None else y + bias
        if masks and x.layout == torch.strided:
            x = zeroed(x, propagation.unused(True))
        # torch.compile fails on a dynamic width that is first compared with the weight's inside a Function.
        fits = x.shape[1:] == weight.shape[1:] and x.dtype == weight.dtype
        if fits and not is_autocast() and self._is_low_precision(x, len(weight)):
            return low_precision.aggregate(x, weight, bias, propagation.as_sum(x.dtype))  # The GEMM emits the rows.
        return self._aggregate(project(x, weight), bias)

    def _beyond_edges(self, near: Tensor, bias: Any, root: Any, root_weight: Any) -> Tensor:
        """What a row without edges gets, in a tensor of its own."""
        if root_weight is not None:
            return project(root, root_weight, bias)
        y = near.new_zeros(self.rows or 0, near.shape[1]) if root is None else root.to(near.dtype, copy=True)
        return y if bias is None else y.add_(bias)

    def _aggregate(self, x: Tensor | CBSR, bias: Tensor | None) -> Tensor:
        """One step of the decomposition, which may be native although the whole is not."""
        return self._in_primitives(x, bias) if self.call is not None else conv(self.propagation, x, None, bias)

    def _in_primitives(self, x: Tensor | CBSR, bias: Tensor | None) -> Tensor:
        if isinstance(x, CBSR):
            return self.propagation(x, bias)
        if x.dim() == 2:
            if self._is_low_precision(x, x.shape[1]):
                return low_precision.aggregate(x, None, bias, self.propagation.as_sum(x.dtype))
            return self.propagation(x, bias)
        if x.dim() == 0:
            raise ValueError("x is a scalar, but must have a row for each source node")
        by_node = x.unsqueeze(1) if x.dim() == 1 else x.movedim(-2, 0)  # A batch is one wider matrix.
        y = conv(self.propagation, by_node.flatten(1))
        y = y.squeeze(1) if x.dim() == 1 else y.unflatten(1, by_node.shape[1:]).movedim(0, -2).contiguous()
        return y if bias is None else y + bias

    def _is_low_precision(self, x: Tensor, width: int) -> bool:
        is_sum = self.propagation.reduce in LINEAR_REDUCTIONS and not self.propagation.is_partitioned
        return is_sum and low_precision.applies(x, width)

    def _may_push(self, dtype: torch.dtype) -> bool:
        """Whether to scatter the gradient straight into the root's, with atomics. It counts the call."""
        passes, choice = count_backward_pass(self.propagation.graph), self.propagation.choice
        is_free = choice.kernel == "auto" and not choice.group_size and not torch.are_deterministic_algorithms_enabled()
        return passes <= MOST_PUSHES and is_free and dtype.itemsize >= 4
