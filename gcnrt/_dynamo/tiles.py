"""The tiles of Inductor's reductions, and the width of its loads.

With sizes that change, Inductor has each thread sum a column one value at a time, at a quarter of the memory's speed.
For short rows it compiles up to four tiles and times them, in a buffer as large as the GPU's cache.

Both reach into Inductor's Triton code, which only a GPU runs. Under a torch that none has tried, Inductor decides.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

from gcnrt._dynamo.shortcuts import IS_KNOWN_TORCH

_BLOCKS = 256  # Enough for every multiprocessor.
# Values of one operand in a block, and in a warp. The zoo's models set them.
_COLUMNS_TILE, _ROWS_TILE, _WARP_TILE = 2048, 1024, 256
_NARROWEST, _WIDEST = 8, 64  # Of a tile of columns. The first is one sector of float32.
_LONG_ROW = 256  # From here on Inductor has one tile for a row that it holds whole.


def tile_for(results: int, terms: int, is_whole: bool) -> dict[str, int]:
    """For so many sums of so many terms. With `is_whole`, a block holds all the terms of its sums at once."""
    length, wanted = _power_from(terms), max(_power_from(results // _BLOCKS + 1) // 2, _NARROWEST)
    width = min(wanted, _power_from(results), max(_ROWS_TILE // length, 1) if is_whole else _WIDEST)
    depth = length if is_whole else min(max(length, 2), _COLUMNS_TILE // width)
    tile = {"XBLOCK": width, "num_warps": max(width * depth // _WARP_TILE, 2), "num_stages": 1}
    return tile if is_whole else tile | {"R0_BLOCK": depth}


def own_tiles() -> AbstractContextManager[Any]:
    """While Inductor compiles."""
    if not IS_KNOWN_TORCH:
        return nullcontext()
    from torch._inductor.choices import InductorChoices
    from torch._inductor.codegen.triton import FixedTritonConfig, TritonKernel
    from torch._inductor.runtime.hints import ReductionHint
    from torch._inductor.virtualized import V

    class Choices(InductorChoices):
        def triton_kernel_kwargs(self, kernel_cls: Any, features: Any, groups: Any, kernel_kwargs: Any) -> Any:
            is_plain = kernel_cls is TritonKernel and features.is_reduction() and [*groups[0]] == ["x", "r0_"]
            if not is_plain or features.contains_op("scan") or features.contains_op("sort"):
                return kernel_kwargs
            results, terms = (V.graph.sizevars.symbolic_hint(each) for each in groups[0].values())
            if not all(isinstance(each, int) or each.is_Integer for each in (results, terms)):
                return kernel_kwargs
            if "mix_order_reduction" in kernel_kwargs or self.should_use_cooperative_reduction(features):
                return kernel_kwargs
            is_whole = kernel_kwargs.get("override_persistent_reduction") is not False
            is_whole = is_whole and self.should_use_persistent_reduction(features, False)
            if features.get_reduction_hint() in (ReductionHint.OUTER, ReductionHint.OUTER_TINY):
                is_whole = False
            elif not is_whole or terms >= _LONG_ROW or not features.reduction_numel.is_number:
                return kernel_kwargs
            tile = FixedTritonConfig(tile_for(int(results), int(terms), is_whole))
            return kernel_kwargs | {"fixed_config": tile, "override_persistent_reduction": is_whole}

    own = type(V.choices) is InductorChoices
    return V.set_choices_handler(Choices() if own else V.choices)


def wide_loads() -> AbstractContextManager[Any]:
    """Inductor tells Triton only of multiples of 16, so rows of 300 values are loaded one value at a time."""
    if not IS_KNOWN_TORCH:
        return nullcontext()
    from torch._inductor.codegen import triton, triton_utils
    from torch._inductor.codegen.common import SizeArg
    from torch._inductor.virtualized import V

    def config_of(arguments: list[Any]) -> Any:
        known = triton_utils.config_of(arguments)
        for at, each in enumerate(arguments if isinstance(known, dict) else ()):
            if isinstance(each, SizeArg) and each.name.endswith("numel") and (at,) not in known:
                if factors := [n for n in (8, 4, 2) if V.graph.sizevars.statically_known_multiple_of(each.expr, n)]:
                    known[at,] = [["tt.divisibility", factors[0]]]
        return known

    return patch.object(triton, "config_of", config_of)


def _power_from(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
