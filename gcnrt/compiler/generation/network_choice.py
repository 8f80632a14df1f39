"""Whether a network's kernel pays. It saves memory's time between the GEMMs, and does them again for the gradient."""

import torch

from gcnrt.compiler.errors import Line
from gcnrt.compiler.target import Verdict
from gcnrt.ops.programs import Program
from gcnrt.ops.programs.networks.steps import padded, sizes_of
from gcnrt.ops.programs.terms import Term

NETWORK, APART = "a generated network", "GEMMs of their own"
# benchmarks/edge_networks.py sets these, on an H200. Times are picoseconds for each row.
FEWEST_ROWS = 16_384  # A tile for each multiprocessor.
_PRODUCTS_PER_PS, _BYTES_PER_PS = 260, 3.6
_PASSES_BETWEEN_GEMMS = 8  # Over a GEMM's result, for the elementwise work after it and its gradient.
_SPILLING = 2.0  # The cost of a GEMM whose operands outgrow the registers.
_MOST_OPERANDS, _MOST_GEMMS = 32, 8


def verdict_on_network(program: Program, rows: int, line: Line | None) -> Verdict:
    gemms = program.gemms
    if rows < FEWEST_ROWS:
        return Verdict(APART, f"{rows:,} rows would leave most of a GPU idle in one kernel", line)
    if any(each.dtype == torch.float64 for each in program.terms):
        return Verdict(APART, "the tensor cores' kernel takes no float64", line)
    if not gemms or len(gemms) > _MOST_GEMMS or len(program.operands) > _MOST_OPERANDS:
        return Verdict(APART, f"one kernel takes up to {_MOST_GEMMS} GEMMs and {_MOST_OPERANDS} operands", line)
    fused, apart = _fused_ps(program), _apart_ps(program)
    times = f"a training step should take {fused / 1000:.2g} ns a row in one kernel, and {apart / 1000:.2g} ns apart"
    return Verdict(NETWORK if fused < apart else APART, times, line)


def _itemsize(gemm: Term) -> int:
    return gemm.args[1].detail[1].dtype.itemsize


def _tensor_ps(gemm: Term) -> float:
    inputs, outputs = map(padded, sizes_of(gemm))
    return inputs * outputs * (6 if _itemsize(gemm) == 4 else 1) / _PRODUCTS_PER_PS


def _memory_ps(gemm: Term) -> float:
    return sum(sizes_of(gemm)) * _itemsize(gemm) / _BYTES_PER_PS


def _fused_ps(program: Program) -> float:
    """The weights' gradients are left out, which cost the same either way."""
    moved = sum(slot.bytes for slot in (*program.operands, *program.slots) if slot.place in ("edge", "source"))
    tensor = sum(_tensor_ps(each) * (_SPILLING if sum(sizes_of(each)) > 320 else 1) for each in program.gemms)
    memory = 2 * moved / _BYTES_PER_PS + sum(map(_memory_ps, program.gemms))
    return max(3 * tensor, memory) + min(3 * tensor, memory) / 3


def _apart_ps(program: Program) -> float:
    """A GEMM of its own takes a bias, a residual and a ReLU along."""
    gemms = sum(2 * max(_tensor_ps(each), _memory_ps(each)) for each in program.gemms)
    has_more = any(x.op not in ("load", "linear", "add", "relu", "round") for x in program.terms)
    is_alone = len(program.gemms) == 1 and not has_more and program.rows == "edge"
    results = sum(each.width * _itemsize(each) for each in program.gemms)
    return gemms + (1 if is_alone else _PASSES_BETWEEN_GEMMS) * results / _BYTES_PER_PS
