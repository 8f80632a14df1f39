"""The linear maps that fill the slots of gcnrt/graph/joint.py, in one GEMM for each node type.

It is one autograd node because a layer has three parameters for each relation, and a node for each would cost the host
more than all the launches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import flatten_tensors, unflatten_tensors
from gcnrt._native import C
from gcnrt.choice import Choice, native_choice
from gcnrt.graph import Graph, native_graph
from gcnrt.graph.joint import Packing
from gcnrt.ops.fused import FusedOp, Parts, Tensors
from gcnrt.ops.spmm import Sum
from gcnrt.ops.unused_rows import unused_rows

_PACKING_CHOICE = Choice("spmm")  # Its rows have an edge or a few.


@dataclass(slots=True)
class SlotLinear(FusedOp):
    """Its inputs are each type's features, and then the parameters. It gives the [slots, width] sources of `graph`."""

    packing: Packing
    graph: Graph  # The slots that it does not read are kept from the weights' gradients.
    width: int
    parts: Parts  # The layer's outputs.

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensors]:
        xs, flat = self._apart(inputs)
        packed = self._packed(flat, False).to(xs[0].dtype)
        slots = packed.new_empty(self.graph.num_sources, self.width)
        for x, (weight, bias), own in zip(xs, self._maps(packed, xs), self._by_type(slots, xs), strict=True):
            torch.addmm(bias.view(-1), x, weight.t(), out=own)
        return slots, (*inputs, packed)

    def serves(self, used: Sequence[bool]) -> Sequence[bool]:
        served = [used[output] for output in self.packing.outputs]
        types = set(compress(self.packing.types, served))
        return [kind in types for kind in range(len(self.packing.slots))] + served

    def backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        packing, count = self.packing, len(self.packing.slots)
        xs, parameters, packed, learned = saved[:count], saved[count:-1], saved[-1], wanted[count:]
        grad_slots, maps = self._by_type(grad_y, xs), self._maps(packed, xs) if any(wanted[:count]) else []
        grad_xs = [grad_slots[kind] @ maps[kind][0] if wanted[kind] else None for kind in range(count)]
        if not any(learned):
            return [*grad_xs, *[None] * len(parameters)]
        grad_packed = torch.empty_like(packed)  # What no wanted parameter reads is left uninitialised.
        grad_maps, first = self._maps(grad_packed, xs), 0
        native, types = native_graph(self.graph), set(compress(packing.types, learned))
        for kind, (x, slots) in enumerate(zip(xs, packing.slots, strict=True)):
            if kind in types:
                torch.mm(grad_slots[kind].t(), x, out=grad_maps[kind][0])
                C.leave_out_unused_sources(native, grad_slots[kind], x, grad_maps[kind][0], first, slots)
            first += x.shape[0] * slots
        for output in set(compress(packing.outputs, learned)):
            kind, slot = packing.roots[output]
            torch.sum(grad_slots[kind].narrow(1, slot * self.width, self.width), 0, out=grad_maps[kind][1][slot])
        grads = unflatten_tensors(self._packed(grad_packed.to(parameters[0].dtype), True).view(-1), parameters)
        return grad_xs + [grad if wants else None for grad, wants in zip(grads, learned, strict=True)]

    def decomposed(self, *inputs: Any) -> Tensor:
        xs, flat = self._apart(inputs)
        packed = Sum(self.packing.graph, False, _PACKING_CHOICE).differentiably(flat).to(xs[0].dtype)
        unused, slots = unused_rows(self.graph, True), []
        masks = [None] * len(xs) if unused is None else self._by_type(unused, xs)
        for x, (weight, bias), mask in zip(xs, self._maps(packed, xs), masks, strict=True):
            rows = x.unsqueeze(1).expand(-1, len(bias), -1)
            rows = rows if mask is None else rows.masked_fill(mask.unsqueeze(2), 0)
            slots.append((torch.einsum("nsi,soi->nso", rows, weight.unflatten(0, bias.shape)) + bias).flatten(0, 1))
        return torch.cat(slots)

    def restored(self, grad_y: Tensor, saved: Tensors) -> Tensors:
        return saved[:-1]

    def _apart(self, inputs: Tensors) -> tuple[Tensors, Tensor]:
        """(the features, the parameters as the packing's sources)"""
        count = len(self.packing.slots)
        return inputs[:count], flatten_tensors(inputs[count:]).view(-1, self.width)

    def _packed(self, rows: Tensor, transposed: bool) -> Tensor:
        return C.aggregate(native_graph(self.packing.graph), rows, None, transposed, native_choice(_PACKING_CHOICE))

    def _maps(self, packed: Tensor, xs: Tensors) -> list[tuple[Tensor, Tensor]]:
        """A [slots * width, in] weight and a [slots, width] bias for each type."""
        parts = packed.split_with_sizes(self.packing.sizes)
        return [(w.view(b.numel(), x.shape[1]), b) for x, w, b in zip(xs, parts[::2], parts[1::2], strict=True)]

    def _by_type(self, rows: Tensor, xs: Tensors) -> list[Tensor]:
        """Each type's rows, with a node's slots side by side."""
        counts, width = [(x.shape[0], slots) for x, slots in zip(xs, self.packing.slots, strict=True)], rows.shape[1]
        parts = rows.split_with_sizes([nodes * slots for nodes, slots in counts])
        return [part.view(nodes, slots * width) for part, (nodes, slots) in zip(parts, counts, strict=True)]
