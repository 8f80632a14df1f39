"""The numbers of edges and nodes and the mailbox's length, as a trace computes with them."""

import itertools
import math
import operator
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch import fx

from gcnrt.compiler import build
from gcnrt.compiler.annotate.step import Sizes
from gcnrt.compiler.calls import Count
from gcnrt.compiler.errors import Untraceable
from gcnrt.compiler.flow import Node

IN_PYTHON = "it computes in Python with the number of edges or nodes, or with the mailbox's length"
ASSUMES = "it holds for some counts only, as when a closure has a row for each edge"
_PROBES = (1, 2, 3, 2_000_000_000)  # Only a mailbox may have a single row.
_ARITHMETIC = {operator.add: "add", operator.sub: "sub", operator.mul: "mul", operator.truediv: "div"}


@dataclass(frozen=True)
class Symbolic:
    """A number that the counts decide."""

    step: fx.Node
    expression: Any


def as_count(number: Symbolic, sizes: Sizes) -> Count:
    """For a size, such as 6 times the edges."""
    factor, rest = sympy.sympify(number.expression).as_coeff_Mul()
    names = {sizes.edges: "num_edges", sizes.nodes: "num_targets"}
    powers = rest.as_powers_dict()
    if not factor.is_Integer or not all(
        base in names and power.is_Integer and power > 0 for base, power in powers.items()
    ):
        raise Untraceable(IN_PYTHON)
    return Count(int(factor), tuple(names[base] for base, power in powers.items() for _ in range(power)))


def of_degree(step: Any, sizes: Sizes, dtype: torch.dtype, rank: int) -> Node:
    """A number that is made from the mailbox's length, for each target."""
    if not isinstance(step, fx.Node):
        return build.number(step, dtype)
    if step.meta["val"].node.expr == sizes.degree:
        return build.degree(dtype, rank)
    if step.target not in (*_ARITHMETIC, operator.pow, torch.sym_float, torch.sym_sqrt, math.sqrt):
        raise Untraceable(IN_PYTHON)
    x = of_degree(step.args[0], sizes, dtype, rank)
    if step.target in _ARITHMETIC:
        return build.arithmetic(_ARITHMETIC[step.target], x, of_degree(step.args[1], sizes, dtype, rank))
    power = step.args[1] if step.target is operator.pow else 1 if step.target is torch.sym_float else 0.5
    if isinstance(power, fx.Node):
        raise Untraceable(IN_PYTHON)
    return x if power == 1 else build.pointwise(torch.ops.aten.pow.Tensor_Scalar, x, power)  # type: ignore[arg-type]


def check_assertion(condition: Any, sizes: Sizes) -> None:
    """What a trace assumes must hold for all counts. It is a bound, an equality or a divisibility, so a few tell."""
    claim = sympy.sympify(condition.meta["val"].node.expr if isinstance(condition, fx.Node) else condition)
    symbols = list(claim.free_symbols)
    for values in itertools.product(*(_PROBES if each == sizes.degree else _PROBES[1:] for each in symbols)):
        if not claim.xreplace(dict(zip(symbols, map(sympy.Integer, values), strict=True))):
            raise Untraceable(ASSUMES)
