"""Watches a step that is being recorded on a padded batch, and lets through only what padding cannot alter.

Two things are kept true of every tensor: its real rows do not depend on padding, and its padding is finite, because
whatever computes on it is followed by setting it to zero. That also makes the padding's gradient zero, so torch's own
backward pass needs no watching.
"""

import math
import os
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gcnrt._compat import DISPATCHING_MODULES, no_torch_function
from gcnrt.ops import pooling
from gcnrt.recording.fallback import FallbackReason, here
from gcnrt.recording.nests import map_tensors, numbers_in, tensors_in
from gcnrt.recording.padding import corrections, functions, reasons
from gcnrt.recording.padding.corrections import Refused, Rows
from gcnrt.recording.padding.offers import is_edge_list
from gcnrt.recording.padding.outsiders import is_outsider, kept_from_outsiders, secret_among
from gcnrt.recording.watch import Unrecordable, Watch

_PACKAGE = os.path.dirname(os.path.dirname(pooling.__file__))
# gcnrt's own layers mix rows only along edges, no edge leaves the padding, and they keep zeros finite.
_TRUSTED = tuple(os.path.join(_PACKAGE, folder, "") for folder in ("graph", "nn", "ops"))
_POOLS = os.path.join(_PACKAGE, "nn", "pool", "")  # For integers they fall back on torch.
# Their kernels compute what the user wrote, where nothing can set the padding to zero.
_OPAQUE = tuple(
    os.path.join(_PACKAGE, *path) for path in [("compiler", ""), ("ops", "pair_scores.py"), ("ops", "programs", "")]
)
_DIMENSIONS = {-2, -1, 0, 1, 2}  # A library may name one in a recording that it did not name before.
# Modules that act for their caller.
_HELPERS = (
    "torch.overrides",
    *DISPATCHING_MODULES,
    "torch.functional",
    "torch.nn.functional",
    "torch_geometric.utils",
    "gcnrt.utils",
)


class Audit(TorchFunctionMode):
    """`numbers` are those that the step gave to torch without padding. Any other is made from a padded length.

    `buffers` are the batch's tensors, with `edge_index` first.
    """

    def __init__(self, rows: Rows, buffers: list[Tensor], numbers: set[float], watch: Watch) -> None:
        super().__init__()
        self._rows, self._numbers, self._watch = rows, numbers | _DIMENSIONS, watch
        self._edge_ends = {id(buffers[0]): buffers[0]}  # And rearrangements of them.
        self._memory = {*map(_memory_of, buffers)} - {0}

    def run(self, step: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        lengths = self._rows.counts
        with self, kept_from_outsiders(lengths, self._refuse):
            result = step(*args, **kwargs)
        if reason := secret_among(result, lengths):
            self._watch.note(FallbackReason(reason))
        if not self._numbers.issuperset(numbers_in(result)):
            self._watch.note(FallbackReason(reasons.COUNTS_PADDING))
        for module in self._watch.modules.values():
            if any(size in lengths for each in (*module.parameters(), *module.buffers()) for size in each.shape):
                self._watch.note(FallbackReason(reasons.SHARES_LENGTH))
        return result

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = functions.plain_name(func)
        try:
            return self._audit(func, name, args, kwargs, is_outsider(sys._getframe(1)), _file_of(sys._getframe(1)))
        except Refused as refusal:
            self._refuse(str(refusal) or reasons.mixes_padding(name))

    def _refuse(self, reason: str) -> NoReturn:
        self._watch.note(FallbackReason(reason, here()))
        raise Unrecordable from None

    def _audit(self, func: Any, name: str, args: Any, kwargs: Any, by_outsider: bool, file: str) -> Any:
        rows, writes = self._rows, functions.is_in_place(func, kwargs)
        written = tensors_in((args[:1] if writes else (), kwargs.get("out")))
        if any(_memory_of(each) in self._memory for each in written):
            raise Refused(reasons.WRITES_TO_BATCH)
        is_trusted = file.startswith(_TRUSTED) and not file.startswith((_POOLS, *_OPAQUE)) and name != "normalize"
        # Attention draws one seed, whatever the graph.
        if is_trusted and functions.draws(name, kwargs) and name != "randint":
            raise Refused(reasons.DRAWS_FOR_PADDING)
        if (is_trusted or name.startswith("gcnrt.")) and func is not pooling.pool:
            return func(*args, **kwargs)
        numbers = [] if func is pooling.pool else numbers_in((args, kwargs))
        given = [int(number) for number in numbers if number in rows.counts]
        if len(given) > (name in functions.SHAPING and not by_outsider) or not self._numbers >= {*numbers} - {*given}:
            raise Refused(reasons.COUNTS_PADDING)
        operands = [each for each in tensors_in((args, kwargs)) if rows.length(each)]
        if not operands and not given:
            return func(*args, **kwargs)
        if file.startswith(_OPAQUE) or kwargs.get("out") is not None:
            raise Refused(reasons.HIDES_PADDING)
        if functions.draws(name, kwargs):
            raise Refused(reasons.DRAWS_FOR_PADDING)
        if by_outsider and name in functions.REVEALING:
            raise Refused(reasons.COUNTS_PADDING)
        if name in functions.TYPED_LIKE:
            operands = [each for each in args[: functions.TYPED_LIKE[name]] if rows.length(each)]
        self._check_ids(name, args, kwargs)
        lengths: set[int | None] = {*given, *map(rows.length, operands)} or {None}
        if writes and _leads(args) and rows.length(args[0]) and not _keeps_finite(name, args, operands, args[0]):
            if id(args[0]) in self._edge_ends:
                raise Refused
            return args[0].copy_(rows.zeroed(self._call(func, name, (args[0].clone(), *args[1:]), kwargs, lengths)))
        result = self._call(func, name, args, kwargs, lengths)
        operands = args[:1] if name.endswith("_as") and rows.length(args[0]) else operands
        return map_tensors(result, lambda tensor: self._settled(name, args, operands, tensor))

    def _check_ids(self, name: str, args: Any, kwargs: Any) -> None:
        """Other ids have zeros for padding, but those in edges name padding nodes, which only padded tensors have."""
        is_table = name in ("embedding", "one_hot")
        ids = tensors_in((args, kwargs) if is_table else (args[1:], kwargs) if name in functions.INDEXING else ())
        if any(id(each) in self._edge_ends for each in ids):
            if is_table or self._rows.length(args[0]) != self._rows.nodes:
                raise Refused

    def _settled(self, name: str, args: Any, operands: Sequence[Tensor], result: Tensor) -> Tensor:
        """The layers take any [2, E] integers for edges, and only the batch's own are known to keep padding apart."""
        if not self._rows.length(result):
            return result
        are_ends = name in functions.REARRANGING and operands and all(id(each) in self._edge_ends for each in operands)
        if are_ends and result.dtype in (torch.int64, torch.int32):
            return self._edge_ends.setdefault(id(result), result)
        if is_edge_list(result):
            raise Refused
        return result if _keeps_finite(name, args, operands, result) else self._rows.zeroed(result)

    def _call(self, func: Any, name: str, args: Any, kwargs: Any, lengths: set[int | None]) -> Any:
        rows = self._rows
        if func is pooling.pool:
            return corrections.pool(rows, *args, **kwargs)
        if func is torch.nn.functional.batch_norm:
            return corrections.batch_norm(rows, *args, **kwargs)
        if name == "batch_norm" and len(args) >= 8:  # torch's own form has the statistics after the weights.
            return corrections.batch_norm(rows, args[0], *args[3:5], *args[1:3], *args[5:8])
        if name in ("scatter_add", "index_add"):
            return corrections.add_at(rows, func, *args, **kwargs)
        if name == "scatter_reduce":
            return corrections.reduce_at(rows, functions.is_in_place(func, kwargs), *args, **kwargs)
        if name in ("getitem", "index_select"):
            if (gathered := corrections.gather(rows, func, name, args, kwargs)) is not None:
                return gathered
        if not functions.may_be_row_wise(name, rows.dimension(args[0]) if _leads(args) else None, args, kwargs):
            raise Refused
        if name in functions.SINGULAR:
            args, kwargs = map_tensors((args, kwargs), rows.like_the_first)
        result = func(*args, **kwargs)
        results = tensors_in(result)
        if any({rows.length(each)} != lengths for each in results) or not (results or name in functions.INSPECTING):
            raise Refused
        if name in functions.RESHAPES and rows.dimension(args[0]) is not None:
            before, after = (math.prod(each.shape[: rows.dimension(each)]) for each in (args[0], result))
            if before != after:
                raise Refused
        return result


def _memory_of(tensor: Tensor) -> int:
    with no_torch_function():  # This is none of the step's own operations, which `capture` watches.
        return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else 0


def _leads(args: Any) -> bool:
    return bool(args) and isinstance(args[0], Tensor)


def _keeps_finite(name: str, args: Any, operands: Sequence[Tensor], result: Tensor) -> bool:
    """Whether the result's padding is only that of the first argument, moved or cut. Views must stay views."""
    first = tensors_in(args[:1])
    if not operands or any(all(each is not own for own in first) or each.dtype != result.dtype for each in operands):
        return False
    if name == "relu":  # Through many layers in a row, the padding could outgrow a 16-bit type.
        return result.dtype in (torch.float32, torch.float64)
    return name in functions.REARRANGING or name in functions.PASSING


def _file_of(caller: FrameType) -> str:
    while caller.f_back is not None and caller.f_globals.get("__name__", "").startswith(_HELPERS):
        caller = caller.f_back
    return caller.f_code.co_filename
