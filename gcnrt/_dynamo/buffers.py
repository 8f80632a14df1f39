"""Which of Inductor's elementwise results are written to memory, and which are computed again where they are used."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

# In sizes of the result. One that reads less is computed again, which costs less than writing it and reading it back.
_MOST_READ_AGAIN = 2.5


@contextmanager
def fewer_buffers() -> Iterator[None]:
    """While Inductor compiles. Left alone, it writes a copy of a result for each of our operators that reads it.

    It also counts a norm's vectors as it does whole matrices, and so writes out a gradient on its way through the norm.
    """
    from torch._inductor import config, ir, lowering
    from torch._inductor.virtualized import V

    constrain, should_realize = lowering.constrain_to_fake_tensor, ir.StorageBox.should_realize_on_reuse

    def constrain_shared(operand: Any, fake: Any) -> Any:
        if isinstance(operand, ir.TensorBox) and is_whole(operand):
            operand.realize()
        return constrain(operand, fake)

    def is_worth_writing(box: Any, users: int, **options: Any) -> bool:
        if not should_realize(box, users, **options):
            return False
        if not isinstance(box.data, ir.Pointwise) or not is_known(box):
            return True
        size = V.graph.sizevars.optimization_hint(box.get_numel()) * box.get_dtype().itemsize
        if not 0 < sum(map(V.graph.get_dep_size_hint, box.get_reads())) <= _MOST_READ_AGAIN * size:
            return True
        with config.patch(realize_reads_threshold=box.num_reads()):
            return should_realize(box, users, **options)

    def is_whole(operand: Any) -> bool:
        """A slice or a broadcast is cheaper to copy from the expression."""
        base = operand.data.unwrap_view() if isinstance(operand.data, ir.BaseView) else operand
        return V.graph.sizevars.statically_known_equals(base.get_numel(), operand.get_numel())

    def is_known(box: Any) -> bool:
        return not free_unbacked_symbols(V.graph.sizevars.simplify(box.get_numel()))

    with patch.object(lowering, "constrain_to_fake_tensor", constrain_shared):
        with patch.object(ir.StorageBox, "should_realize_on_reuse", is_worth_writing):
            yield
