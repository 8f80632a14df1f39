"""Every relation of a heterogeneous SAGE layer as one fused op.

One launch gathers the relations' parameters into a matrix for each node type, one GEMM for each type fills the
slots of gcnrt/graph/joint.py, and one aggregation makes all outputs.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt._compat import flatten_tensors, unflatten_tensors
from gcnrt._native import C
from gcnrt.choice import Choice, native_choice
from gcnrt.graph import native_graph
from gcnrt.graph.graph import Graph, is_recording
from gcnrt.graph.joint import Schema, slots_of
from gcnrt.ops.conv import conv
from gcnrt.ops.fused import FusedOp, Tensors
from gcnrt.ops.propagation import Propagation
from gcnrt.ops.unused_rows import unused_rows

_PACKING_CHOICE = Choice("spmm")  # Its rows have an edge or a few.
_MOST_PACKINGS = 256


class Packing(NamedTuple):
    """Sums the parameters, end to end and cut into rows as wide as the output, into a weight and a bias by type."""

    graph: Graph
    sizes: list[int]  # In rows, of each type's weight and then its bias.
    outputs: list[int]  # That each parameter serves.
    types: list[int]  # Whose features each parameter meets.

    def apart(self, packed: Tensor, xs: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """[slots * out, in] weights and [slots, out] biases."""
        parts = packed.split_with_sizes(self.sizes)
        return [(w.view(b.numel(), x.shape[1]), b) for x, w, b in zip(xs, parts[::2], parts[1::2], strict=True)]


_packings: dict[Hashable, Packing] = {}


def packing_for(schema: Schema, xs: Sequence[Tensor], biased: tuple[bool, ...]) -> Packing | None:
    """For parameters in the order: each relation's weight, root weight and any bias. None if it cannot be built now."""
    key = schema, tuple(x.shape[1] for x in xs), biased, xs[0].device
    if key not in _packings:
        if is_recording(xs[0]):
            return None
        if len(_packings) == _MOST_PACKINGS:
            _packings.clear()
        with torch.inference_mode(False):
            _packings[key] = _build_packing(*key)
    return _packings[key]


def _build_packing(schema: Schema, widths: tuple[int, ...], biased: tuple[bool, ...], device: torch.device) -> Packing:
    slots = slots_of(schema)
    sizes = [size for count, width in zip(slots.counts, widths, strict=True) for size in (count * width, count)]
    parts = torch.arange(sum(sizes), device=device).split(sizes)
    weights = [part.view(count, -1) for part, count in zip(parts[::2], slots.counts, strict=True)]
    targets, outputs, types = [], [], []
    for source, output, slot, has_bias in zip(schema.sources, schema.outputs, slots.of_relations, biased, strict=True):
        root, root_slot = schema.roots[output], slots.of_outputs[output]
        own = [weights[source][slot], weights[root][root_slot], parts[2 * root + 1][root_slot, None]][: 2 + has_bias]
        targets += own
        outputs += [output] * len(own)
        types += [source, root, root][: len(own)]
    target = torch.cat(targets)
    graph = Graph(torch.stack([torch.arange(len(target), device=device), target]), (len(target), sum(sizes)))
    return Packing(graph, sizes, outputs, types)


@dataclass(slots=True)
class JointSage(FusedOp):
    """Its inputs are each type's features, and then the parameters. Its parts are the outputs."""

    schema: Schema
    packing: Packing
    graph: Graph
    choice: Choice
    width: int  # Of the outputs.
    types: int
    parts: Sequence[int]

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensors]:
        xs, flat = inputs[: self.types], flatten_tensors(inputs[self.types :]).view(-1, self.width)
        packed = _spmm(self.packing.graph, flat, _PACKING_CHOICE).to(xs[0].dtype)
        slots = packed.new_empty(self.graph.num_sources, self.width)
        for x, (weight, bias), own in zip(xs, self.packing.apart(packed, xs), self._by_type(slots, xs), strict=True):
            torch.addmm(bias.view(-1), x, weight.t(), out=own)
        return _spmm(self.graph, slots, self.choice), (*inputs, packed)

    def serves(self, used: Sequence[bool]) -> Sequence[bool]:
        served = [used[output] for output in self.packing.outputs]
        types = set(compress(self.packing.types, served))
        return [kind in types for kind in range(self.types)] + served

    def backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        xs, parameters, packed, packing = saved[: self.types], saved[self.types : -1], saved[-1], self.packing
        grad_slots = self._by_type(_spmm(self.graph, grad_y, self.choice, transposed=True), xs)
        linears, learned = packing.apart(packed, xs), wanted[self.types :]
        grad_xs = [grad_slots[kind] @ linears[kind][0] if wanted[kind] else None for kind in range(self.types)]
        if not any(learned):
            return [*grad_xs, *[None] * len(parameters)]
        grad_packed = torch.empty_like(packed)  # What no wanted parameter reads is left uninitialised.
        grad_linears, slots = packing.apart(grad_packed, xs), slots_of(self.schema)
        native, types, first = native_graph(self.graph), set(compress(packing.types, learned)), 0
        for kind, (x, count) in enumerate(zip(xs, slots.counts, strict=True)):
            if kind in types:
                torch.mm(grad_slots[kind].t(), x, out=grad_linears[kind][0])
                C.leave_out_unused_sources(native, grad_slots[kind], x, grad_linears[kind][0], first, count)
            first += x.shape[0] * count
        grad_outputs = grad_y.split_with_sizes(self.parts)
        for output in set(compress(packing.outputs, learned)):
            grad_biases = grad_linears[self.schema.roots[output]][1]
            torch.sum(grad_outputs[output], 0, out=grad_biases[slots.of_outputs[output]])
        flat = _spmm(packing.graph, grad_packed.to(parameters[0].dtype), _PACKING_CHOICE, transposed=True)
        grads = unflatten_tensors(flat.view(-1), parameters)
        return grad_xs + [grad if wants else None for grad, wants in zip(grads, learned, strict=True)]

    def decomposed(self, *inputs: Any) -> Tensor:
        xs, flat = inputs[: self.types], flatten_tensors(inputs[self.types :]).view(-1, self.width)
        packed = conv(Propagation(self.packing.graph, "sum", _PACKING_CHOICE), flat).to(xs[0].dtype)
        unused, slots, first = unused_rows(self.graph, True), [], 0
        for x, (weight, bias) in zip(xs, self.packing.apart(packed, xs), strict=True):
            shape = x.shape[0], bias.shape[0], x.shape[1]
            rows, count = x.unsqueeze(1).expand(shape), shape[0] * shape[1]
            if unused is not None:
                rows = rows.masked_fill(unused[first : first + count].view(*shape[:2], 1), 0)
            projected = torch.einsum("nsi,soi->nso", rows, weight.view(shape[1], self.width, shape[2]))
            slots.append((projected + bias).flatten(0, 1))
            first += count
        return conv(Propagation(self.graph, "sum", self.choice), torch.cat(slots))

    def restored(self, grad_y: Tensor, saved: Tensors) -> Tensors:
        return saved[:-1]

    def _by_type(self, slots: Tensor, xs: Sequence[Tensor]) -> list[Tensor]:
        """[nodes, slots * out] for each type."""
        counts = slots_of(self.schema).counts
        parts = slots.split_with_sizes([x.shape[0] * count for x, count in zip(xs, counts, strict=True)])
        return [part.view(x.shape[0], count * self.width) for part, x, count in zip(parts, xs, counts, strict=True)]


def _spmm(graph: Graph, rows: Tensor, choice: Choice, transposed: bool = False) -> Tensor:
    return C.aggregate(native_graph(graph), rows, None, transposed, native_choice(choice))
