"""Every relation of a heterogeneous SAGE layer in one autograd node.

One launch gathers the relations' parameters into a matrix for each node type, one product for each type fills the
slots of gcnrt/graph/joint.py, and one aggregation makes all outputs.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt._compat import flatten_tensors, unflatten_tensors
from gcnrt._native import C
from gcnrt.choice import Choice, native_choice
from gcnrt.graph import native_graph
from gcnrt.graph.graph import Graph, is_recording
from gcnrt.graph.joint import Schema, slots_of
from gcnrt.ops.direct import Sum
from gcnrt.ops.fused import is_last_derivative
from gcnrt.ops.primitive import bare_apply
from gcnrt.ops.unused_rows import unused_sources

_PACKING_CHOICE = Choice("spmm")  # Its rows have an edge or a few.
_MOST_PACKINGS = 256


class Packing(NamedTuple):
    """Sums the parameters, end to end and cut into rows as wide as the output, into a weight and a bias by type."""

    product: Sum
    sizes: list[int]  # In rows, of each type's weight and then its bias.
    outputs: list[int]  # That each parameter serves.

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
    targets, outputs = [], []
    for source, output, slot, has_bias in zip(schema.sources, schema.outputs, slots.of_relations, biased, strict=True):
        root, root_slot = schema.roots[output], slots.of_outputs[output]
        own = [weights[source][slot], weights[root][root_slot], parts[2 * root + 1][root_slot, None]][: 2 + has_bias]
        targets += own
        outputs += [output] * len(own)
    target = torch.cat(targets)
    graph = Graph(torch.stack([torch.arange(len(target), device=device), target]), (len(target), sum(sizes)))
    return Packing(Sum(graph, False, _PACKING_CHOICE), sizes, outputs)


class Joint(NamedTuple):
    schema: Schema
    packing: Packing
    product: Sum
    width: int  # Of the outputs.

    def slots_by_type(self, rows: Tensor, xs: Sequence[Tensor]) -> list[Tensor]:
        """[nodes, slots * out] for each type."""
        counts = slots_of(self.schema).counts
        parts = rows.split_with_sizes([x.shape[0] * count for x, count in zip(xs, counts, strict=True)])
        return [part.view(x.shape[0], count * self.width) for part, x, count in zip(parts, xs, counts, strict=True)]

    def differentiably(self, xs: Sequence[Tensor], parameters: Sequence[Tensor]) -> Sequence[Tensor]:
        flat = flatten_tensors(parameters).view(-1, self.width)
        linears = self.packing.apart(self.packing.product.differentiably(flat).to(xs[0].dtype), xs)
        unused, slots, first = unused_sources(self.product.graph), [], 0
        for x, (weight, bias) in zip(xs, linears, strict=True):
            shape = x.shape[0], bias.shape[0], x.shape[1]
            rows, count = x.unsqueeze(1).expand(shape), shape[0] * shape[1]
            if unused is not None:
                rows = rows.masked_fill(unused[first : first + count].view(*shape[:2], 1), 0)
            products = torch.einsum("nsi,soi->nso", rows, weight.view(shape[1], self.width, shape[2]))
            slots.append((products + bias).flatten(0, 1))
            first += count
        return self.product.differentiably(torch.cat(slots)).split([xs[root].shape[0] for root in self.schema.roots])


def _sum(product: Sum, rows: Tensor, transposed: bool = False) -> Tensor:
    return C.aggregate(native_graph(product.graph), rows, None, transposed, native_choice(product.choice))


class JointSage(torch.autograd.Function):
    """As in PyG, a parameter gets no gradient at all if nothing uses its output."""

    @staticmethod
    def forward(ctx: Any, joint: Joint, *inputs: Tensor) -> tuple[Tensor, ...]:
        types = len(joint.packing.sizes) // 2
        xs, parameters = inputs[:types], inputs[types:]
        packed = _sum(joint.packing.product, flatten_tensors(parameters).view(-1, joint.width)).to(xs[0].dtype)
        slots = packed.new_empty(joint.product.graph.num_sources, joint.width)
        linears = joint.packing.apart(packed, xs)
        for x, (weight, bias), own in zip(xs, linears, joint.slots_by_type(slots, xs), strict=True):
            torch.addmm(bias.view(-1), x, weight.t(), out=own)
        ctx.joint, ctx.types = joint, types
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(packed, *inputs)
        # They do not overlap, and autograd would refuse to let views be changed in place.
        return tuple(
            _sum(joint.product, slots).unsafe_split_with_sizes([xs[root].shape[0] for root in joint.schema.roots])
        )

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        packed, *inputs = ctx.saved_tensors
        xs, parameters, wanted = inputs[: ctx.types], inputs[ctx.types :], ctx.needs_input_grad[1:]
        given = {output: gradient for output, gradient in enumerate(gradients) if gradient is not None}
        joint, schema = ctx.joint, ctx.joint.schema
        used = {schema.roots[output] for output in given}
        used |= {source for source, output in zip(schema.sources, schema.outputs, strict=True) if output in given}
        reached = [*(kind in used for kind in range(len(xs))), *(output in given for output in joint.packing.outputs)]
        wanted = [wants and is_reached for wants, is_reached in zip(wanted, reached, strict=True)]
        if not any(wanted):
            return (None,) * (1 + len(inputs))
        if all(map(is_last_derivative, given.values())):
            found = _gradients(joint, packed, xs, parameters, given, used, wanted)
        else:
            found = _differentiable_gradients(joint, xs, parameters, given, wanted)
        return None, *(gradient if wants else None for gradient, wants in zip(found, wanted, strict=True))


def _gradients(
    joint: Joint,
    packed: Tensor,
    xs: Sequence[Tensor],
    parameters: Sequence[Tensor],
    given: dict[int, Tensor],
    used: set[int],
    wanted: list[bool],
) -> list[Tensor | None]:
    """What belongs to an unused type or output is left uninitialised."""
    roots, nothing = joint.schema.roots, packed.new_zeros(1, joint.width)
    of_rows = [given[at] if at in given else nothing.expand(xs[root].shape[0], -1) for at, root in enumerate(roots)]
    of_slots = joint.slots_by_type(_sum(joint.product, torch.cat(of_rows), transposed=True), xs)
    linears = joint.packing.apart(packed, xs)
    of_xs = [of_slots[kind] @ linears[kind][0] if wanted[kind] else None for kind in range(len(xs))]
    if not any(wanted[len(xs) :]):
        return [*of_xs, *[None] * len(parameters)]
    of_packed = torch.empty_like(packed)
    of_linears = joint.packing.apart(of_packed, xs)
    native, first = native_graph(joint.product.graph), 0
    for kind, (x, slots) in enumerate(zip(xs, slots_of(joint.schema).counts, strict=True)):
        if kind in used:
            torch.mm(of_slots[kind].t(), x, out=of_linears[kind][0])
            C.leave_out_unused_sources(native, of_slots[kind], x, of_linears[kind][0], first, slots)
        first += x.shape[0] * slots
    for output, gradient in given.items():
        torch.sum(gradient, 0, out=of_linears[roots[output]][1][slots_of(joint.schema).of_outputs[output]])
    flat = _sum(joint.packing.product, of_packed.to(parameters[0].dtype), transposed=True)
    return [*of_xs, *unflatten_tensors(flat.view(-1), parameters)]


def _differentiable_gradients(
    joint: Joint, xs: Sequence[Tensor], parameters: Sequence[Tensor], given: dict[int, Tensor], wanted: list[bool]
) -> list[Tensor | None]:
    is_recorded = torch.is_grad_enabled()
    with torch.enable_grad():
        inputs = [each.view_as(each) for each in (*xs, *parameters)]  # Apart, even if one tensor is given twice.
        outputs = joint.differentiably(inputs[: len(xs)], inputs[len(xs) :])
        asked = [each for each, wants in zip(inputs, wanted, strict=True) if wants]
        found = iter(torch.autograd.grad([outputs[at] for at in given], asked, [*given.values()], None, is_recorded))
    return [next(found) if wants else None for wants in wanted]


joint_sage = bare_apply(JointSage)
