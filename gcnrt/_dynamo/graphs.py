"""The graphs that Dynamo gives a backend, and that Inductor takes."""

import functools
import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import torch._dynamo
from torch import fx
from torch._dynamo.source import RandomValueSource, TempLocalSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch.utils._pytree import tree_leaves

import gcnrt
from gcnrt._compat import no_dispatch_modes
from gcnrt._dynamo.buffers import fewer_buffers
from gcnrt._dynamo.errors import Stack, places, stack_of
from gcnrt._dynamo.saving import changing, pass_on_marks
from gcnrt._dynamo.tiles import own_tiles, wide_loads

ASSERT = torch.ops.aten._assert_async.msg  # It does not wait for the GPU.
ASSERT_SCALAR = torch.ops.aten._assert_scalar.default
set_grad_enabled, data_of = torch._C._set_grad_enabled, torch._C._autograd._get_data_attr  # type: ignore[attr-defined]
CHECKPOINT = tag_activation_checkpoint
enter_autocast, exit_autocast = torch.amp.autocast_mode._enter_autocast, torch.amp.autocast_mode._exit_autocast
# The modules of the functions in Dynamo's graphs that are made of operators, and of nothing that a trace would lose.
OPERATOR_HOMES = frozenset(
    "torch torch._C._fft torch._C._linalg torch._C._nn torch._C._special torch._tensor torch._jit_internal "
    "torch.functional torch.nn.functional _operator builtins math".split()
)
_INDUCTOR_SETTINGS = {
    "triton.autotune_pointwise": False,  # Each elementwise kernel is compiled once, not twice or more.
    # `linear` takes rows of any alignment as they are, so a padded copy would only be copied back.
    "comprehensive_padding": False,
    "shape_padding": False,
}
_TRANSFORMING = ("torch._C._functorch", "torch._functorch", "torch.autograd.forward_ad")


def autocast_off(device: str) -> tuple[Any, tuple[Any, ...]]:
    """The target and the arguments of a node, whose value is for `exit_autocast`."""
    return enter_autocast, (device, None, False, None)


def is_higher_order(target: Any) -> bool:
    """Such as a checkpoint or an autograd Function, which takes graphs."""
    return isinstance(target, torch._ops.HigherOrderOperator)


def starts_transform(target: Any) -> bool:
    return str(getattr(target, "__module__", "")).startswith(_TRANSFORMING) or "dual" in getattr(target, "__name__", "")


def fake_mode(inputs: Sequence[Any]) -> Any:
    """That in which a backend works."""
    return torch._guards.detect_fake_mode(inputs)


def put_inputs_first(module: fx.GraphModule) -> None:
    """For a tensor's hook Dynamo moves the inputs that hold its sizes behind it, and so behind their other readers."""
    inputs = module.graph.find_nodes(op="placeholder")
    start = next(node for node in module.graph.nodes if node.op != "placeholder")
    for node in [node for node in inputs if node > start]:
        start.prepend(node)


def spread_shapes(module: fx.GraphModule) -> None:
    """Dynamo passes a checkpoint a shape that is made of outer sizes, whose members a trace takes for more inputs."""
    for call in module.graph.find_nodes(op="call_function", target=CHECKPOINT):
        inner, args = module.get_submodule(call.args[0].target), [call.args[0]]
        graph: Any = inner.graph
        start = next(node for node in graph.nodes if node.op != "placeholder")
        for given, old in zip(call.args[1:], graph.find_nodes(op="placeholder"), strict=True):
            if getattr(given, "target", None) is not torch.Size:
                args.append(given)
                continue
            with graph.inserting_before(old):
                sizes = {each: graph.placeholder(f"{old.name}_{each.name}") for each in given.all_input_nodes}
            for outer, new in sizes.items():
                new.meta["example_value"] = outer.meta["example_value"]
            with graph.inserting_before(start):
                old.replace_all_uses_with(graph.node_copy(given, sizes.__getitem__))
            graph.erase_node(old)
            args += sizes
        if args != [*call.args]:
            call.args = tuple(args)
            inner.recompile()  # type: ignore[operator]
            module.recompile()


def copy_source(old: fx.Node | None, new: fx.Node) -> None:
    """Of an input. With it, guards notice inputs that come to overlap."""
    new._dynamo_source = getattr(old, "_dynamo_source", None)  # type: ignore[attr-defined]


def _graph_modules(module: fx.GraphModule) -> list[fx.GraphModule]:
    """Itself, and those inside it, such as a checkpoint's."""
    return [each for each in module.modules() if isinstance(each, fx.GraphModule)]


def copy_identity(old: fx.GraphModule, new: fx.GraphModule) -> None:
    """Makes a graph pass for the one of Dynamo's that it was made from."""
    new.meta |= old.meta
    for owner in _graph_modules(new):
        for name, constant in list(owner.named_buffers(recurse=False)):  # Dynamo would have made a buffer an input.
            delattr(owner, name)
            setattr(owner, name, constant)
    for name in ("_param_name_to_source", "_source_to_user_stacks"):
        if hasattr(old, name):
            setattr(new, name, getattr(old, name))
    for each, theirs in zip(*(m.graph.find_nodes(op="placeholder") for m in (new, old)), strict=False):
        copy_source(theirs, each)


def inductor(module: fx.GraphModule, inputs: Sequence[Any], rewrite: Callable[[fx.Graph], None]) -> Callable[..., Any]:
    """Compiles the backward pass at once, while a fault in it can still be answered.

    It writes over no saved tensor, so that `retain_graph` works. `rewrite` may change the graph of each pass first.
    """
    from torch._functorch._aot_autograd import graph_compile
    from torch._inductor.compile_fx import compile_fx, compile_fx_inner

    marks = changing(module.graph)
    for node in module.graph.find_nodes(op="call_method", target="requires_grad_"):
        operand: Any = node.args[0]  # AOTAutograd caches a method's call only on what Dynamo has seen to be a tensor.
        operand.meta.setdefault("example_value", operand.meta.get("val"))

    def compile_pass(graph_module: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
        pass_on_marks(marks, graph_module.graph)
        rewrite(graph_module.graph)
        graph_module.recompile()
        return compile_fx_inner(graph_module, *args, **kwargs)

    # Inductor fails once two sizes that come from data, and that were traced apart, have been merged.
    merges = sum(bool(node.meta.get("unbacked_bindings")) for node in module.graph.nodes) < 2
    # Our gradients, which tensors may change, and the values of constants are in no key of torch's.
    tag = f"{torch.compiler.config.cache_key_tag} gcnrt {_source_digest()} {marks} {_digest_of_constants(module)}"
    are_free = not any(isinstance(inputs[at], torch.nn.Parameter) for at in marks[0])  # A frozen one would be copied.
    with torch._functorch.config.patch(
        force_non_lazy_backward_lowering=True, cse=merges, treat_parameters_as_free_to_save=are_free
    ):
        # With `donated_buffer=False` here alone, the backward pass would take any saved tensor for donated.
        undonated: Any = patch.object(graph_compile, "collect_bw_donated_buffer_idxs", lambda *_: [])
        with torch.compiler.config.patch(cache_key_tag=tag), undonated, own_tiles(), wide_loads():  # type: ignore[attr-defined]
            with fewer_buffers(), _zeros_apart():
                return compile_fx(module, inputs, compile_pass, _INDUCTOR_SETTINGS)  # type: ignore[return-value]


@functools.cache
def _source_digest() -> str:
    """Two commits may differ in their gradients and passes under one version."""
    sources = sorted(Path(gcnrt.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


def _digest_of_constants(module: fx.GraphModule) -> str:
    """Dynamo's graph spells `torch.tensor([1, 2])` out. Ours holds the tensor, of which torch keys only the shape."""
    digest = hashlib.sha256()
    for owner in _graph_modules(module):
        for name in (str(node.target) for node in owner.graph.find_nodes(op="get_attr")):
            if name.startswith("_tensor_constant"):
                with no_dispatch_modes():
                    digest.update(repr(getattr(owner, name).tolist()).encode())
    return digest.hexdigest()


def _zeros_apart() -> AbstractContextManager[Any]:
    """torch's search for common subexpressions takes -0.0 for 0.0, so it is left out where a graph holds one."""
    from torch._functorch import partitioners

    merged = partitioners.fx_graph_cse

    def merge(graph: fx.Graph, **options: Any) -> fx.Graph:
        numbers = tree_leaves([(node.args, node.kwargs) for node in graph.nodes])
        has_negative_zero = any(type(each) is float and repr(each) == "-0.0" for each in numbers)
        return graph if has_negative_zero else merged(graph, **options)

    return patch.object(partitioners, "fx_graph_cse", merge)


def traced_code() -> list[Any]:
    """In a backend: that of the functions whose work the graph holds."""
    return list(torch._guards.TracingContext.get_traced_code() or ())


def effect_of_trace(module: fx.GraphModule) -> tuple[str, Stack] | None:
    """In a backend: what the frame does beside running the graph, as a verb and its object, and where."""
    output = InstructionTranslator.current_tx().output
    if output.random_calls:
        drawn = (
            node for node in module.graph.nodes if isinstance(getattr(node, "_dynamo_source", None), RandomValueSource)
        )
        return "draws Python's random numbers", [
            each for node in drawn for user in node.users for each in stack_of(user)
        ]
    for variable in output.side_effects._get_modified_vars():
        if variable.source is not None and not isinstance(variable.source, TempLocalSource):
            name = re.findall(r"[^\W\d]\w*", variable.source.name)[-1]
            stack = places(output.side_effects.mutation_user_stacks.get(variable, [()])[0])
            return "changes an object outside it" if name.startswith(("cell_", "__")) else f"changes {name!r}", stack
    return None
