"""Device time of gcnrt.linear beside cuBLAS on the GEMMs of graph layers, in microseconds. One JSON line a cell.

    python benchmarks/dense.py [ROWSxINxOUT ...] [--forms fp32,tf32,bf16]
    python benchmarks/dense.py --candidates                  the cost model's estimates beside its plans' times
    python benchmarks/dense.py --sweep [--width 256]         one level of tiles against two
    ncu --profile-from-start off --cache-control all -k regex:main_loop --metrics dram__bytes_read.sum \\
        python benchmarks/dense.py --orders                  the modelled tile order against row order

`forward` is cuBLAS's X[M,K] @ W[K,N] and `weight_grad` its G^T[N,M] @ X[M,K]. `bytes_floor` moves X and G once.
"""

import argparse
import json
from collections.abc import Iterable

import gemm_plans
import torch
from gemm_plans import Row
from timing import copy_bytes_per_us, device_us

import gcnrt

SHAPES = (
    "2708x1433x16 19717x500x64 19717x256x256 43471x29x256 50515x100x256 50515x256x256 232965x602x256 334925x89x16 "
    "334925x256x256 2449029x100x256"
).split()
FORMS = {"fp32": "float32", "tf32": "tf32", "bf16": "bfloat16", "fp16": "float16"}  # To the GEMM's own names.


def use(form: str) -> gemm_plans.Bench:
    torch.set_float32_matmul_precision("high" if form == "tf32" else "highest")
    return gemm_plans.Bench(gemm_plans.DEVICE, FORMS[form])


def measure(shape: str, form: str) -> Row:
    (m, k, n), dtype = map(int, shape.split("x")), use(form).dtype
    x, w, g = (torch.randn(sizes, device="cuda", dtype=dtype) for sizes in ((m, k), (n, k), (m, n)))
    row: Row = {"shape": shape, "form": form, "bytes_floor": (x.nbytes + g.nbytes) / copy_bytes_per_us()}
    row |= {"forward": device_us(lambda: x @ w.T), "weight_grad": device_us(lambda: g.T @ x)}
    exact = x[:4096].double() @ w.double().T
    row["gcnrt_forward"] = device_us(lambda: gcnrt.linear(x, w))
    row["error_over_cublas"] = float((gcnrt.linear(x, w)[:4096] - exact).norm() / ((x @ w.T)[:4096] - exact).norm())
    y = gcnrt.linear(x, w.requires_grad_())
    row["gcnrt_weight_grad"] = device_us(lambda: torch.autograd.grad(y, w, g, retain_graph=True))
    return row


def rows_of(args: argparse.Namespace) -> Iterable[Row]:
    forms = args.forms.split(",")
    if args.sweep:
        return (row for form in forms for row in gemm_plans.sweep(use(form), args.width))
    if args.orders:
        return (row for form in forms for row in gemm_plans.orders(use(form)))
    if args.candidates:
        return (row for form in forms for shape in args.shapes for row in gemm_plans.products(use(form), shape))
    return (measure(shape, form) for shape in args.shapes for form in forms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--forms", default="fp32,tf32,bf16", help=f"of {', '.join(FORMS)}")
    parser.add_argument("--width", type=int, default=256, help="of the sweep")
    study = parser.add_mutually_exclusive_group()
    for option in "--candidates", "--sweep", "--orders":
        study.add_argument(option, action="store_true")
    args = parser.parse_args()
    print(torch.cuda.get_device_name())
    for row in rows_of(args):
        rounded = {key: round(value, 2) if isinstance(value, float) else value for key, value in row.items()}
        print(json.dumps(rounded), flush=True)


if __name__ == "__main__":
    main()
