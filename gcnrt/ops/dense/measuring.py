"""Times the micro-kernels and cuBLAS, for a profile."""

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.ops.dense.profile import Gpu, LibraryRates, MicroKernel, Profile

DTYPES = {"float32": torch.float32, "tf32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
LAYOUTS = ("tall", "deep")

REPEATS, ROUNDS = 4, 2
FEW_STEPS, MANY_STEPS, MANY_WAVES = 2, 18, 4
LEAST_US = 0.01  # What noise may not push a difference of times below.

# (nodes, in, out) of a layer on which cuBLAS is bound by launching, and of those on which it is at its best.
SMALL_LAYER = (1024, 64, 64)
LARGE_LAYERS = ((200_000, 96, 16), (100_000, 256, 256), (16_384, 1024, 1024))


class Bench:
    """Makes operands of one form, all in the same memory. Its noise leaves torch's random state alone."""

    def __init__(self, device: torch.device, form: str) -> None:
        self.device, self.form, self.dtype = device, form, DTYPES[form]
        self.step = C.dense.Form.__members__[form].step_depth
        self.noise = torch.empty(0)

    def matrices(self, *shapes: tuple[int, int]) -> list[Tensor]:
        sizes = [-(-rows * columns // 256) * 256 for rows, columns in shapes]
        if self.noise.numel() < sum(sizes):
            generator = torch.Generator(self.device)
            self.noise = torch.randn(sum(sizes), dtype=self.dtype, device=self.device, generator=generator)
        pieces = self.noise[: sum(sizes)].split(sizes)
        return [
            piece[: rows * columns].view(rows, columns) for piece, (rows, columns) in zip(pieces, shapes, strict=True)
        ]

    def operands(self, layout: str, rows: int, columns: int, depth: int) -> list[Tensor]:
        if layout == "tall":
            return self.matrices((rows, depth), (columns, depth))
        return [matrix.t() for matrix in self.matrices((depth, rows), (depth, columns))]


def time_us(x: Tensor, weight: Tensor, plan: "C.dense.Plan | None") -> float:
    return min(C.dense.time_us(x, weight, plan, REPEATS) for _ in range(ROUNDS))


def _tall_us(bench: Bench, shape: tuple[int, int], tiles: int, steps: int) -> float:
    """The rows overlap, so that they stay in L2. The scheduler accounts for the memory's speed separately."""
    rows, depth = shape[0] * tiles, steps * bench.step
    memory, weight = bench.matrices((rows + steps, bench.step), (shape[1], depth))
    return time_us(memory.as_strided((rows, depth), (bench.step, 1)), weight, C.dense.Plan(shape))


def _deep_us(bench: Bench, shape: tuple[int, int], tiles: int, steps: int) -> float:
    """Four tiles share each slice of the depth, for the same reason."""
    slices = max(tiles // 4, 1)
    operands = bench.operands("deep", 2 * shape[0], 2 * shape[1], slices * steps * bench.step)
    return time_us(operands[0], operands[1], C.dense.Plan(shape, slices=slices))


def _micro_kernel(bench: Bench, gpu: Gpu, layout: str, shape: tuple[int, int]) -> MicroKernel:
    run = _tall_us if layout == "tall" else _deep_us
    short, long = (run(bench, shape, gpu.processors, steps) for steps in (FEW_STEPS, MANY_STEPS))
    step_us = max((long - short) / (MANY_STEPS - FEW_STEPS), LEAST_US)
    wave_us = (run(bench, shape, MANY_WAVES * gpu.processors, FEW_STEPS) - short) / (MANY_WAVES - 1)
    tile_us = max(wave_us - FEW_STEPS * step_us, LEAST_US)
    launch_us = max(short - tile_us - FEW_STEPS * step_us, LEAST_US)
    return MicroKernel(bench.form, layout, *shape, *(round(us, 4) for us in (launch_us, tile_us, step_us)))


def _library_rates(bench: Bench, layout: str, alignment: int) -> LibraryRates:
    size = bench.dtype.itemsize

    def probe(nodes: int, width_in: int, width_out: int) -> tuple[float, int, int]:
        width_in += alignment % 16 // size
        sizes = (nodes, width_out, width_in) if layout == "tall" else (width_out, width_in, nodes)
        x, weight = bench.operands(layout, *sizes)
        moved = (nodes * (width_in + width_out) + width_in * width_out) * size
        return time_us(x, weight, None), nodes * width_in * width_out, moved

    launch_us = probe(*SMALL_LAYER)[0]
    large = [
        (max(us - launch_us, us / 2), products, moved)
        for us, products, moved in (probe(*each) for each in LARGE_LAYERS)
    ]
    best = max(products / us for us, products, _ in large), max(moved / us for us, _, moved in large)
    return LibraryRates(bench.form, layout, alignment, round(launch_us, 2), *(round(rate, 0) for rate in best))


def measure(device: torch.device, gpu: Gpu, form: str) -> Profile:
    """For "float32" and "tf32", torch's flag must already be set that way."""
    bench, native_form = Bench(device, form), C.dense.Form.__members__[form]
    kernels = [
        _micro_kernel(bench, gpu, layout, shape)
        for layout in LAYOUTS
        for shape in C.dense.tile_shapes(native_form, C.dense.Layout.__members__[layout], gpu.capability, False)
    ]
    alignments = [alignment for alignment in (16, 8, 4, 2) if alignment >= bench.dtype.itemsize]
    library = [_library_rates(bench, layout, alignment) for layout in LAYOUTS for alignment in alignments]
    return Profile(tuple(kernels), tuple(library))
