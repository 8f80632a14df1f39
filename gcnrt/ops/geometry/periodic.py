"""Neighbours in a periodic cell, found among the images of the points that lie within reach of the cell."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.graph.cache import attach
from gcnrt.graph.graph import adopt
from gcnrt.ops.geometry.operators import cloud_offsets, neighbours
from gcnrt.ops.geometry.search import can_attach

MOST_IMAGES = 200_000_000
_SLACK = 1e-9  # Of a cell's width. It covers the rounding of fractional coordinates.


@torch.compiler.disable(reason="the number of a periodic cell's images depends on its values")
def periodic_graph(
    x: Tensor, batch: Tensor | None, most: int, radius: float, loop: bool, flip: bool, cell: Any, pbc: Any
) -> tuple[Tensor, Tensor]:
    """(edge_index, shifts), where the neighbour's image is at `x[neighbour] + shifts @ cell`."""
    if x.dim() != 2 or not bool(x.isfinite().all()):
        raise ValueError("x must have shape [points, dimensions], and no NaN or infinite coordinate")
    if not 0 <= radius < float("inf"):
        raise ValueError(f"r is {radius}, but in a periodic cell it must be finite, and zero or more")
    if batch is not None and batch.shape != x.shape[:1]:
        raise ValueError(f"batch has shape {list(batch.shape)}, but must name a cloud for each of {len(x)} points")
    lattice, duals = _lattices(cell, pbc, x, None if batch is None else len(cloud_offsets(batch)) - 1)

    def of_points(matrices: Tensor, points: Any = ...) -> Tensor:
        return matrices if batch is None or len(matrices) == 1 else matrices[batch[points].long()]

    fractions = _times(x.double(), of_points(duals))
    homes = fractions.floor()  # The cell that each point was given in.
    reach = of_points(radius * duals.norm(dim=1) + _SLACK * duals.any(dim=1))
    origins, steps = _images(fractions - homes, reach)
    wrapped = x.double() - _times(homes, of_points(lattice))
    images = wrapped[origins] + _times(steps.double(), of_points(lattice, origins))

    own = (~steps.any(dim=1)).nonzero().flatten()
    batch_of_images = None if batch is None else batch[origins]
    found, centres = neighbours(images, wrapped, batch_of_images, batch, most, radius, not loop, own, False)
    sources, homes = origins[found], homes.long()
    edge_index = torch.stack([centres, sources] if flip else [sources, centres])
    if can_attach(x):
        structure = C.adopt_edges(torch.stack([sources.int(), centres.int()]), len(x), len(x), 1, True)
        attach(edge_index, adopt(structure, len(x), len(x)), flip=flip)
    return edge_index, (steps - homes[origins])[found] + homes[centres]


def _times(rows: Tensor, matrices: Tensor) -> Tensor:
    """By one matrix for all the rows, or one for each."""
    return rows @ matrices[0] if len(matrices) == 1 else (rows.unsqueeze(2) * matrices).sum(1)


def _lattices(cell: Any, pbc: Any, x: Tensor, clouds: int | None) -> tuple[Tensor, Tensor]:
    """[cells, D, D] twice: the vectors that repeat, as rows, and what turns a position into their multiples."""
    given, axes = torch.as_tensor(cell, dtype=torch.float64, device=x.device).detach(), x.shape[1]
    lattice = torch.diag(given.expand(axes)) if given.shape in ((), (axes,)) else given
    if lattice.dim() not in (2, 3) or lattice.shape[-1] != axes or lattice.shape[-2] % axes or len(lattice) == 0:
        shapes = f"[{axes}] for a box's sides, [{axes}, {axes}] for lattice vectors or [clouds, {axes}, {axes}]"
        raise ValueError(f"cell has shape {list(given.shape)}, but must have shape {shapes}")
    lattice = lattice.reshape(-1, axes, axes)  # Collation stacks [D, D] cells as [clouds * D, D].
    repeats = torch.as_tensor(pbc, dtype=torch.bool, device=x.device)
    if repeats.numel() != 1 and (repeats.numel() == 0 or repeats.numel() % axes):
        raise ValueError(f"pbc has shape {list(repeats.shape)}, but must be one flag, or {axes} for each cloud")
    repeats = repeats.reshape(-1, axes if repeats.numel() > 1 else 1, 1)
    counts = {len(lattice), len(repeats)} - {1}
    if len(counts) > 1 or any(clouds is None or count < clouds for count in counts):
        raise ValueError(f"batch has {clouds or 1} clouds, but cell is for {len(lattice)} and pbc for {len(repeats)}")
    lattice = torch.where(repeats, lattice, 0)
    repeats = repeats.expand(len(lattice), axes, 1)
    if not lattice.isfinite().all() or (torch.linalg.matrix_rank(lattice) != repeats.sum((1, 2))).any():
        raise ValueError("cell must be finite, and its periodic vectors independent. Pass pbc if some do not repeat")
    return lattice, torch.linalg.pinv(lattice) * repeats.mT


def _images(fractions: Tensor, reach: Tensor) -> tuple[Tensor, Tensor]:
    """(each image's point, its whole steps from there), for the images within `reach` of the unit cube, by point."""
    lowest = (-reach - fractions).ceil()
    spans = torch.where(reach > 0, (1 + reach - fractions).floor() - lowest + 1, 1)
    if not (total := float(spans.prod(dim=1).sum())) <= MOST_IMAGES:
        raise ValueError(f"r spans so many cells that it needs {total:.3g} images, but the limit is {MOST_IMAGES:,}")
    spans = spans.long()
    counts = spans.prod(dim=1)
    origins = torch.repeat_interleave(counts, output_size=int(total))
    places = torch.arange(len(origins), device=origins.device) - (counts.cumsum(0) - counts)[origins]
    strides = spans.cumprod(dim=1) // spans
    return origins, lowest.long()[origins] + places.unsqueeze(1) // strides[origins] % spans[origins]
