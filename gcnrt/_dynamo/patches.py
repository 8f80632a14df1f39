"""What Dynamo reads differently while it traces for gcnrt."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
import torch._dynamo
from torch import fx
from torch._dynamo import exc
from torch._dynamo.output_graph import OutputGraph
from torch._dynamo.source import AttrSource
from torch._dynamo.variables import (
    AutogradFunctionVariable,
    BuiltinVariable,
    ConstantVariable,
    SliceVariable,
    TensorVariable,
    TupleVariable,
    UserFunctionVariable,
    builder,
    functions,
    nn_module,
)
from torch.fx.experimental import _config as shape_config
from torch.fx.experimental.symbolic_shapes import DimDynamic, guard_or_false

from gcnrt._dynamo.errors import Unsupported, explained, explanation_of
from gcnrt._dynamo.fakes import norms_as_in_eager

REFUSE_FUNCTIONS = "refuse_autograd_functions"  # A setting of our own. Dynamo may inline just their `forward`.
COUNT_MASKS = "count_masks"  # Another. See `Measures`.
_DROP_FLOATS = "remove_tensorify_specialized_graphargs"


class Measures:
    """Functions from an integer tensor to an int, whose results for a graph's inputs are inputs too.

    Dynamo can guard and fetch an attribute, so each is a property of Tensor. `of_max` stands for `int(x.max())`.
    With the setting COUNT_MASKS, `select(x, mask, of_mask(mask), dim)` stands for indexing with a mask.
    """

    def __init__(
        self, readers: Mapping[Any, Callable[[torch.Tensor], int]], of_max: Any, of_mask: Any, select: Any
    ) -> None:
        self.names, self.of_max = {each: f"_gcnrt_{each.__name__}" for each in readers}, of_max
        self.of_mask, self.select = of_mask, select
        for each, name in self.names.items():
            setattr(torch.Tensor, name, property(torch.compiler.disable(readers[each])))

    def as_input(self, tx: Any, measure: Any, node: Any) -> Any:
        """None unless the node is an input that the graph has not written to."""
        given = node.meta.get("grapharg") if isinstance(node, fx.Node) and node.op == "placeholder" else None
        if given is None or given.pass_arg_as_tensor or type(ids := given.example) is not torch.Tensor:
            return None
        fake = node.meta["example_value"]
        dtypes = (torch.bool,) if measure is self.of_mask else (torch.int64, torch.int32)
        if ids.dtype not in dtypes or ids.dim() == 0 or not ids.numel() or ids.is_meta:
            return None
        if not fake.is_inference() and fake._version:
            return None
        wrap = builder.VariableBuilder(tx, AttrSource(given.source, self.names[measure]))
        if measure is self.of_mask:  # One compilation serves the masks of all splits.
            return wrap.wrap_symint(measure(ids), DimDynamic.DYNAMIC)
        return wrap(measure(ids))


@contextmanager
def reading(
    settings: Mapping[str, Any], forms: Mapping[Any, Any], measures: Measures, breaks: list[Any]
) -> Iterator[None]:
    """While Dynamo traces one frame. It reads each of `forms` in place of its key.

    `breaks` gains (the reason, the stack as files and lines) for each. Conversions hold a lock, so no other sees this.
    """
    reasons, known = torch._dynamo.graph_break_reasons, len(torch._dynamo.graph_break_reasons)
    with ExitStack() as stack:
        if (settings := dict(settings)).pop(REFUSE_FUNCTIONS, False):
            stack.enter_context(patch.object(AutogradFunctionVariable, "call_apply", _refuse_function))
        if settings.pop(COUNT_MASKS, False):
            stack.enter_context(patch.object(BuiltinVariable, "call_function", _calling_builtins(measures)))
        stack.enter_context(torch._dynamo.config.patch(settings))
        stack.enter_context(shape_config.patch(use_duck_shape=False))  # type: ignore[attr-defined]
        stack.enter_context(norms_as_in_eager())
        stack.enter_context(patch.object(OutputGraph, _DROP_FLOATS, _drop_floats, create=True))
        stack.enter_context(patch.object(nn_module, "initialize_lazy_module", _initialize_lazy))
        stack.enter_context(patch.object(functions.WrapperUserFunctionVariable, "call_function", _call_wrapper))
        stack.enter_context(patch.object(UserFunctionVariable, "call_function", _calling_forms(forms, measures)))
        stack.enter_context(patch.object(TensorVariable, "call_method", _calling_methods(measures)))
        try:
            yield
        except Unsupported as error:
            breaks.append(explanation_of(error))
            raise
        finally:
            breaks += [explained(each.reason, each.user_stack) for each in reasons[known:]]


_plain_call_wrapper = functions.WrapperUserFunctionVariable.call_function
_plain_method = TensorVariable.call_method
_plain_call = UserFunctionVariable.call_function
_plain_builtin = BuiltinVariable.call_function
_plain_initialize = nn_module.initialize_lazy_module
_plain_drop_floats: Any = getattr(OutputGraph, _DROP_FLOATS, None)


def _drop_floats(output: Any) -> None:
    """Dynamo takes a float64 scalar on the CPU for a Python float, and would drop a write to it as an unused one."""
    unused = [node for node in output.graph.nodes if node.op.startswith("call") and not node.users]
    with ExitStack() as stack:
        for node in unused:
            stack.enter_context(patch.dict(node.meta, example_value=None))
        _plain_drop_floats(output)


def _requires_grad_(self: Any, tx: Any, given: list[Any]) -> Any:
    """Dynamo refuses it. On a tensor that the graph has made, it is an operation like any other. Otherwise None."""
    node = self.as_proxy().node
    value = node.meta["example_value"]
    is_on = all(each.as_python_constant() for each in given)
    if node.op == "placeholder" or value.requires_grad or not is_on or not tx.output.is_root_tracer():
        return None
    proxy = tx.output.create_proxy("call_method", "requires_grad_", (self.proxy,), {})
    self.proxy = builder.wrap_fx_proxy(tx, proxy).as_proxy()
    self.requires_grad = True
    return self


def _initialize_lazy(*args: Any) -> None:
    try:
        _plain_initialize(*args)
    except AssertionError:  # It wants an example of each size, and a number of edges has none.
        exc.unimplemented(gb_type="it calls a lazy module", context="", explanation="", hints=[])


def _refuse_function(*_: Any) -> None:
    exc.unimplemented(gb_type="it calls a torch.autograd.Function", context="", explanation="", hints=[])


def _call_wrapper(self: Any, tx: Any, *args: Any) -> Any:
    """Dynamo reads past a `functools` cache, and so would draw afresh what the user's function drew once."""
    home = getattr(self.wrapper_obj, "__module__", None) or ""
    if hasattr(self.wrapper_obj, "cache_info") and home.partition(".")[0] not in ("torch", "torch_geometric", "gcnrt"):
        exc.unimplemented(
            gb_type="it calls a function with a cache", context="", explanation="It runs as it is.", hints=[]
        )
    return _plain_call_wrapper(self, tx, *args)


def _calling_forms(forms: Mapping[Any, Any], measures: Measures) -> Callable[..., Any]:
    def call_function(self: Any, tx: Any, args: Any, kwargs: Any) -> Any:
        if self.fn in measures.names and (size := measures.as_input(tx, self.fn, args[0].as_proxy().node)) is not None:
            return size
        if (form := forms.get(self.fn)) is None:
            return _plain_call(self, tx, args, kwargs)
        return _plain_call(UserFunctionVariable(form), tx, [*self.self_args(), *args], kwargs)

    return call_function


def _calling_builtins(measures: Measures) -> Callable[..., Any]:
    def call_function(self: Any, tx: Any, args: Any, kwargs: Any) -> Any:
        if self.fn is operator.getitem and (found := _masking(*(each.realize() for each in args))) is not None:
            x, mask, dim = found
            if (count := measures.as_input(tx, measures.of_mask, mask.as_proxy().node)) is not None:
                return _plain_call(
                    UserFunctionVariable(measures.select), tx, [x, mask, count, ConstantVariable(dim)], {}
                )
        return _plain_builtin(self, tx, args, kwargs)

    return call_function


def _masking(x: Any, index: Any) -> tuple[Any, Any, int] | None:
    """(x, the mask, its dimension), if whole slices and then a vector of truth values index a dense tensor."""
    if type(x) is not TensorVariable:
        return None
    *slices, mask = (index.items or [index]) if type(index) is TupleVariable else [index]
    if type(mask := mask.realize()) is not TensorVariable or mask.dtype != torch.bool:
        return None
    if not all(
        type(s) is SliceVariable and s.is_python_constant() and s.as_python_constant() == slice(None) for s in slices
    ):
        return None
    (rows, truths), dim = (each.as_proxy().node.meta["example_value"] for each in (x, mask)), len(slices)
    is_plain = rows.layout == torch.strided and rows.device == truths.device and truths.dim() == 1 and rows.dim() > dim
    return (x, mask, dim) if is_plain and guard_or_false(rows.shape[dim] == truths.shape[0]) else None


def _calling_methods(measures: Measures) -> Callable[..., Any]:
    def call_method(self: Any, tx: Any, name: str, args: Any, kwargs: Any) -> Any:
        result = None
        if type(self) is TensorVariable and name == "requires_grad_":
            result = _requires_grad_(self, tx, [*args, *kwargs.values()])
        elif type(self) is TensorVariable and name == "item":
            node = self.as_proxy().node
            if node.target in ("max", torch.max) and len(node.args) == 1 and not node.kwargs and not node.users:
                result = measures.as_input(tx, measures.of_max, node.args[0])
        return _plain_method(self, tx, name, args, kwargs) if result is None else result

    return call_method
