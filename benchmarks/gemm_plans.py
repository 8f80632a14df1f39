"""Times single plans of the GEMM, for the options of dense.py that look inside it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.ops.dense import explain_linear, linear, profile, tuning
from gcnrt.ops.dense.measuring import Bench, time_us

Row = dict[str, Any]
DEVICE = torch.device("cuda", 0)


def candidates(x: Tensor, weight: Tensor) -> list[tuple["C.dense.Plan", float]]:
    known = tuning.cached(DEVICE, True).over(profile.shipped(tuning.gpu_of(DEVICE)))
    return C.dense.candidates(C.dense.problem(x, weight, False), C.describe_device(DEVICE), known.native())


def error_over_cublas(x: Tensor, weight: Tensor) -> float:
    exact = x[:4096].double() @ weight.double().T
    return float((linear(x, weight, kernel="hytis")[:4096] - exact).norm() / ((x @ weight.T)[:4096] - exact).norm())


def products(bench: Bench, layer: str) -> Iterator[Row]:
    """A layer's three GEMMs: the estimates beside the times, for cuBLAS and for the six best plans."""
    rows, width_in, width_out = map(int, layer.split("x"))
    x, weight, gradient = bench.matrices((rows, width_in), (width_out, width_in), (rows, width_out))
    cases = {"forward": (x, weight), "input_grad": (gradient, weight.T), "weight_grad": (gradient.T, x.T)}
    for name, operands in cases.items():
        plans, decision = sorted(candidates(*operands), key=lambda each: each[1]), explain_linear(*operands)
        row = {"layer": layer, "form": bench.form, "product": name, "chosen": decision.kernel}
        row |= {"cublas": time_us(*operands, None), "hytis": time_us(*operands, plans[0][0])}
        row |= {"cublas_estimate": decision.torch_us, "hytis_estimate": decision.estimated_us}
        row["error_over_cublas"] = error_over_cublas(*operands)
        row["candidates"] = [
            [plan.coarse, plan.fine, plan.slices, plan.swapped, round(us, 1), round(time_us(*operands, plan), 1)]
            for plan, us in plans[:6]
        ]
        yield row


def sweep(bench: Bench, width: int) -> Iterator[Row]:
    """`fill` is how full the last wave of the two-level plan's coarse tiles is."""
    processors = tuning.gpu_of(DEVICE).processors
    shapes = C.dense.tile_shapes(C.dense.Form.__members__[bench.form], C.dense.Layout.tall, 90, False)[:5]
    for rows in range(10_000, 100_001, 2_000):
        x, weight = bench.matrices((rows, width), (width, width))
        plan = min(candidates(x, weight), key=lambda each: each[1])[0]
        tiles = -(-rows // plan.coarse[0]) * -(-width // plan.coarse[1])
        row = {"rows": rows, "width": width, "form": bench.form, "fill": tiles % processors / processors or 1.0}
        row["one_level"] = min(time_us(x, weight, C.dense.Plan(shape)) for shape in shapes)
        yield row | {"scheduled": time_us(x, weight, plan), "fine": plan.fine, "cublas": time_us(x, weight, None)}


def orders(bench: Bench) -> Iterator[Row]:
    for size in (4096, 8192):
        x, weight = bench.matrices((size, size), (size, size))
        for name, order in (("rows", (1, False)), ("modelled", None)):
            plan = C.dense.Plan((128, 256 if bench.form != "float32" else 128), order=order)
            schedule = C.dense.Schedule(C.dense.problem(x, weight, False), plan, C.describe_device(DEVICE), False)
            with torch.cuda.profiler.profile():
                C.dense.linear(x, weight, None, None, "hytis", False, plan)
            row = {"size": size, "form": bench.form, "order": name, "bands": schedule.order}
            yield row | {"modelled_bytes": schedule.traffic(), "us": time_us(x, weight, plan)}
