"""A reduction of x[source] @ weight[relation] over edges, by way of the (node, relation) pairs at one end."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.choice import Choice, choose, native_choice
from gcnrt.graph import edge_list, is_live, native_graph, scaled, with_weights
from gcnrt.graph.decision import Candidate, Decision
from gcnrt.graph.graph import Graph
from gcnrt.graph.relations import SIDES, Pairs, Relations, can_count
from gcnrt.modes import is_eager
from gcnrt.ops import reduce_neighbours
from gcnrt.ops.direct import Sum
from gcnrt.ops.primitive import PLAIN_TENSORS, wide
from gcnrt.ops.typed.direct import mix, typed_sum
from gcnrt.ops.typed.rules import heads_of, typed_product, weight_gradient
from gcnrt.ops.typed.segments import pair_offsets

_LINEAR = ("sum", "mean")


class Route:
    """At the sources: multiply each pair, then reduce along `edges`. At the targets: reduce, multiply, then add up.

    With no `edges`, the result is a row for each pair, at either end.
    """

    def __init__(self, pairs: Pairs, count: int, edges: Graph | None, reduce: str, choice: Choice) -> None:
        self.at_sources = edges is None or pairs.side == "source"
        self.members, self.offsets = pairs.members, pair_offsets(pairs, count)
        self.edges, self.reduce, self.choice = edges, reduce, choice
        self._plan: C.TypedPlan | None = None
        if is_eager() and reduce in _LINEAR and (edges is None or not is_live(edges)):
            native = None if edges is None else native_graph(edges, reduce == "mean")
            members, nodes = native_graph(self.members), edge_list(self.members)[1]
            self._plan = C.TypedPlan(self.at_sources, native, members, self.offsets, nodes, native_choice(choice))

    def __call__(
        self,
        x: Tensor,
        weight: Tensor,
        root: Tensor | None = None,
        bias: Tensor | None = None,
        mixture: Tensor | None = None,
        transposes_root: bool = False,
    ) -> Tensor:
        """[sources, heads * in] to [targets or pairs, heads * out], plus x @ root and the bias.

        With a [relations, B] `mixture`, the weight is B bases. `transposes_root` takes a Linear's [out, in] weight.
        """
        if self._plan is not None and is_eager() and type(x) in PLAIN_TENSORS and type(weight) in PLAIN_TENSORS:
            return typed_sum(x, weight, mixture, root, bias, transposes_root, self._plan, self._gradients)
        y = self._stepwise(x, mix(mixture, weight))
        y = y if root is None else y + x @ (root.t() if transposes_root else root)
        return y if bias is None else y + bias

    def final_gradients(
        self, x: Tensor, weight: Tensor, gradient: Tensor, wanted: Sequence[bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        """Those of x and the weight, for a caller that kept nothing of the forward pass and will not differentiate."""
        if self._plan is None:
            return self._gradients(x, weight, gradient)
        found = self._plan.backward(gradient, x, weight, None, None, None, None, False, (*wanted, False, False, False))
        return found[0], found[1]

    def _stepwise(self, x: Tensor, weight: Tensor) -> Tensor:
        if self.at_sources or self.edges is None:
            rows = Sum(self.members, False, self.choice).differentiably(x, transposed=True)
            products = typed_product(rows, weight, None, self.offsets, None)
            return products if self.edges is None else reduce_neighbours(self.edges, products, self.reduce, self.choice)
        rows = reduce_neighbours(self.edges, x, self.reduce, self.choice)
        return reduce_neighbours(
            self.members, typed_product(rows, weight, None, self.offsets, None), "sum", self.choice
        )

    def _gradients(self, x: Tensor, weight: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Those of x and the weight for a sum or a mean, in a form that can be differentiated again."""
        members = Sum(self.members, False, self.choice).differentiably
        edges = None if self.edges is None else Sum(self.edges, self.reduce == "mean", self.choice).differentiably
        if self.at_sources or edges is None:
            rows = members(x, transposed=True)
            of_products = gradient if edges is None else edges(gradient, transposed=True)
        else:
            rows, of_products = edges(x), members(gradient, transposed=True)
        of_rows = typed_product(of_products, weight.mT, None, self.offsets, None)
        of_x = members(of_rows) if self.at_sources or edges is None else edges(of_rows, transposed=True)
        return of_x, weight_gradient(rows, of_products, weight, self.offsets, None)


def required_side(reduce: str, per_relation: bool) -> str | None:
    """An extreme does not commute with the product, and so leaves no choice."""
    return None if reduce in _LINEAR else "target" if per_relation else "source"


def decide(relations: Relations, sizes: Sequence[int], dtype: torch.dtype, required: str | None = None) -> Decision:
    """The side for a weight of these sizes, as the analyzer chooses it, or the side that is required."""
    graph, counts = relations.graph, [relations.pairs(side).count for side in SIDES]
    shape, device = (heads_of(sizes), sizes[-2], sizes[-1]), C.describe_device(graph.device)
    at_targets, estimates, reason = C.choose_typed_side(graph.num_edges, counts, shape, dtype, device)
    candidates = [
        Candidate(f"{side}_pairs", f"{count} pairs", None, None, estimate, None, 0.0, True)
        for side, count, estimate in zip(SIDES, counts, estimates, strict=True)
    ]
    if required is not None:
        only = candidates[SIDES.index(required)]
        reason = f"Multiplies once for each of the {only.settings} at the {required}s, as a maximum or a minimum must."
        return Decision(only.kernel, reason, (only,))
    chosen, other = candidates[::-1] if at_targets else candidates
    return Decision(chosen.kernel, reason, (chosen, other))


def route_for(
    relations: Relations,
    weight: Tensor,
    reduce: str,
    per_relation: bool,
    choice: Choice,
    side: str | None = None,
    edge_weight: Tensor | None = None,
    mixture: Tensor | None = None,
) -> tuple[Route, Decision | None]:
    """The route for this weight's shape and type, and the analyzer's reason if it was asked."""
    sizes, dtype = weight.shape if mixture is None else (mixture.shape[0], *weight.shape[1:]), weight.dtype

    def build() -> tuple[Route, Decision | None]:
        required, decision = required_side(reduce, per_relation), None
        if side is None and can_count(weight):
            decision = relations.keep((sizes, dtype, required), lambda: decide(relations, sizes, dtype, required))
            pairs = relations.pairs(decision.kernel.removesuffix("_pairs"))
        else:  # Uncounted, both sides have as many pairs, so the narrower rows travel.
            pairs = relations.pairs(side or required or ("source" if sizes[-1] <= sizes[-2] else "target"))
        edges, along_edges = pairs.graph, reduce
        if reduce == "mean" and per_relation != (pairs.side == "target"):  # It is not the mean of a row of `edges`.
            shares, along_edges = relations.mean_weights(per_relation, wide(dtype)), "sum"
            edges = pairs.keep(("mean", wide(dtype)), lambda: with_weights(pairs.graph, shares))
        if edge_weight is not None:
            edges = scaled(edges, edge_weight, along_edges, wide(dtype))
        return Route(pairs, sizes[0], edges, along_edges, choice), decision

    return relations.keep((sizes, dtype, reduce, per_relation, choice, side), build) if edge_weight is None else build()


def check_rows(rows: int, nodes: int) -> None:
    """The product gathers x's rows itself, so no aggregation has compared them with the graph."""
    if rows != nodes:
        raise (IndexError if rows < nodes else ValueError)(
            f"x has {rows} rows, but the graph has {nodes} nodes at that end of its edges. Do they belong "
            "together? A Graph made without num_nodes ends at its largest id"
        )


def project_pairs(pairs: Pairs, x: Tensor, weight: Tensor) -> Tensor:
    """x[pairs.nodes] @ weight[pairs.types]: [N, in] and [T, in, out] to [P, out].

    With a [T, H, in, out] weight, [N, H, in] gives [P, H, out], and [N, H * in] gives [P, H * out].
    """
    check_rows(x.shape[0], pairs.num_nodes)
    count, choice = weight.shape[0], choose()
    route = pairs.keep((count, choice), lambda: Route(pairs, count, None, "sum", choice))
    if x.dim() == 2:
        return route(x, weight)
    return route(x.flatten(1), weight).unflatten(1, (x.shape[1], weight.shape[-1]))
