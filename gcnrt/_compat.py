"""Every private name of torch that gcnrt uses. tests/test_compat.py checks what is relied on of each.

Names are bound, not wrapped: hot paths gain no call, and Dynamo knows torch's functions by their identity.
`import torch` has already loaded every module that is named here.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, TypeVar

import torch
import torch._functorch.pyfunctorch
import torch._subclasses.fake_tensor
import torch.utils._python_dispatch
import torch.utils._pytree
from torch import Tensor
from torch import compiler as _compiler
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.nn import Module
from torch.nn.modules import module as _module
from torch.optim import optimizer as _optimizer

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Tensors.
version_of: Callable[[Tensor], int] = attrgetter("_version")  # It raises for an inference tensor.
base_of: Callable[[Tensor], Tensor | None] = attrgetter("_base")
storage_identity: Callable[[torch.UntypedStorage], int] = attrgetter("_cdata")  # Fake tensors' too.
has_storage = torch._C._has_storage
increment_versions = torch._C._increment_version
is_batched = torch._C._functorch.is_legacy_batchedtensor  # By `autograd.grad(is_grads_batched=True)`.
coo_indices, coo_values, entry_count = Tensor._indices, Tensor._values, Tensor._nnz  # Coalesced or not.
coo_to_csr = torch._convert_indices_from_coo_to_csr
flatten_tensors, unflatten_tensors = torch._utils._flatten_dense_tensors, torch._utils._unflatten_dense_tensors
foreach_mul = torch._foreach_mul
TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")  # Attributes.
FUSED_WRITERS = ("_fused", "_amp")  # How the names begin of the operations that write to all of their tensors.

# Modules. These are keys of a module's `__dict__`, where a look-up costs a tenth of `Module.__getattr__`.
CHILDREN, PARAMETERS, IS_REPLICA = "_modules", "_parameters", "_is_replica"
_PLAIN_HOMES = ("gcnrt.", "torch.nn.modules.", "torch_geometric.nn.")  # No class of theirs hides what it registers.
COMPILED_CALL = "_compiled_call_impl"  # What `Module.__call__` runs, if it is set. Copies and pickles leave it out.
REPLICATE = "_replicate_for_data_parallel"  # A module's method. The replica gets a copy of its `__dict__`.
BatchNorm = torch.nn.modules.batchnorm._BatchNorm
GLOBAL_HOOKS = [  # The tables of hooks on all modules and all optimisers.
    hooks
    for home in (_module, _optimizer)
    for name, hooks in vars(home).items()
    if name.startswith("_global") and name.endswith("hooks")
]

# Operators.
Operator, OperatorBase, OperatorPacket = torch._ops.OpOverload, torch._ops.OperatorBase, torch._ops.OpOverloadPacket
schema_of: Callable[[Any], torch.FunctionSchema] = attrgetter("_schema")
CLAMP_HAS_GRADIENT_AT_BOUND = torch.__version__ < "2.14"  # At a bound that is a number. They compare as versions.
# Their threads launch nothing on a GPU.
WORKER_MODULES = ("torch.utils.data", "torch._inductor", "torch._dynamo", "torch.multiprocessing")
DECORATING_MODULES = ("torch._compile", "torch._dynamo", "torch.utils._contextlib")

# What is switched on. The public forms of the first two ask about one device, and cost several times as much.
is_autocast = torch._C._is_any_autocast_enabled
float32_precision = torch._C._get_fp32_precision_getter  # Of a backend and an operation: "tf32", "ieee" or "none".
is_jit_tracing = torch._C._is_tracing
is_profiling = torch.autograd._profiler_enabled
function_mode_count = torch._C._len_torch_function_stack
_dispatch_mode_count = torch._C._len_torch_dispatch_stack
are_transforms_active = torch._C._are_functorch_transforms_active

# Context managers that switch something.
below_autograd = torch._C._AutoDispatchBelowAutograd
no_autocast = torch._C._DisableAutocast
no_torch_function = torch._C.DisableTorchFunction
no_dispatch_modes = torch.utils._python_dispatch._disable_current_modes
no_transforms = torch._functorch.pyfunctorch.temporarily_clear_interpreter_stack
set_forward_grad_enabled = forward_ad._set_fwd_grad_enabled

# Tracing.
FakeTensor = torch._subclasses.fake_tensor.FakeTensor
disable_dynamo = torch._disable_dynamo  # `torch.compiler.disable`, without the seconds that it takes to import Dynamo.
assume = torch._check  # Tells a tracer a fact about sizes that depend on data. It is checked when the code runs.
script_overload, script_overload_method = torch.jit._overload, torch.jit._overload_method
UNSCRIPTED_ATTRIBUTES = torch.jit._recursive.ignored_attributes  # The names that TorchScript skips in a module.
tree_leaves, tree_map_only = torch.utils._pytree.tree_leaves, torch.utils._pytree.tree_map_only
GetAttrKey, register_pytree_node = torch.utils._pytree.GetAttrKey, torch.utils._pytree.register_pytree_node

# Profiling.
ProfilerRange = torch._C._profiler._RecordFunctionFast  # A tenth of the cost of `record_function`.
RUN_BACKWARD = "_engine_run_backward"  # The attribute of `torch.autograd` that `grad` calls.


def is_eager() -> bool:
    """True if tensors are what they seem, so that the extension may be called without going through the dispatcher."""
    if is_dynamo_compiling() or _compiler._is_compiling_flag:  # `is_compiling`, in half its time.
        return False
    return not (_dispatch_mode_count() or are_transforms_active() or is_jit_tracing() or forward_ad._current_level >= 0)


def is_transforming() -> bool:
    """True under torch.func's transforms and forward-mode differentiation."""
    return are_transforms_active() or forward_ad._current_level >= 0


backward_pass_id = torch._C._current_graph_task_id  # Negative outside one.


def is_in_backward() -> bool:
    return backward_pass_id() >= 0


def keeps_graph() -> bool:
    """In a backward pass: whether it was given `retain_graph`."""
    return torch._C._autograd._get_current_graph_task_keep_graph()


def has_saving_hooks() -> bool:
    """Whether what autograd saves goes through a hook, as in a checkpoint."""
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def run_while_tracing(function: _Function) -> _Function:
    """`torch.compiler.assume_constant_result`, without importing Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@contextmanager
def untraced() -> Iterator[None]:
    """Computes real tensors in the midst of torch.jit.trace or an export, which then takes them for constants."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        with no_dispatch_modes(), no_torch_function():
            yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


def version_or_none(tensor: Tensor) -> int | None:
    """An inference tensor counts no writes."""
    return None if tensor.is_inference() else version_of(tensor)


def members(module: Module, *names: str) -> list[Any]:
    """Its attributes. Those that are registered are found without the exception that leads to `Module.__getattr__`."""
    if is_dynamo_compiling() or not type(module).__module__.startswith(_PLAIN_HOMES):
        return [getattr(module, name) for name in names]
    state, found = module.__dict__, []
    for name in names:
        table = state[PARAMETERS if name in state[PARAMETERS] else CHILDREN if name in state[CHILDREN] else "_buffers"]
        found.append(table[name] if name in table and name not in state else getattr(module, name))
    return found


def has_hooks(module: Module) -> bool:
    """Whether the module has hooks of its own, or a `forward` that is not its class's."""
    if module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks:
        return True
    if is_dynamo_compiling():
        _ = module.forward  # Makes compiled code notice a later replacement, which a look into `__dict__` does not.
    return "forward" in module.__dict__


def is_own_hook(hook: Any) -> bool:
    """gcnrt's own hooks, such as the profiler's, only watch."""
    return str(getattr(hook, "__module__", None)).startswith("gcnrt.")


def has_global_hooks() -> bool:
    """Whether someone else has hooked the calls of all modules."""
    if _module._global_backward_pre_hooks or _module._global_backward_hooks:
        return True
    if not (_module._global_forward_pre_hooks or _module._global_forward_hooks):
        return False
    forward = _module._global_forward_pre_hooks, _module._global_forward_hooks
    return not all([is_own_hook(hook) for hooks in forward for hook in list(hooks.values())])


@contextmanager
def own_hooks_hidden() -> Iterator[None]:
    """Takes gcnrt's own hooks on all modules away for a while."""
    tables = [hooks for hooks in (_module._global_forward_pre_hooks, _module._global_forward_hooks) if hooks]
    hidden = [(hooks, key, hooks.pop(key)) for hooks in tables for key in list(hooks) if is_own_hook(hooks[key])]
    try:
        yield
    finally:
        for hooks, key, hook in hidden:
            hooks[key] = hook


@contextmanager
def own_hooks_around(module: Module, args: tuple[Any, ...]) -> Iterator[None]:
    """Shows them a call during which they are hidden."""
    for hook in filter(is_own_hook, list(_module._global_forward_pre_hooks.values())):
        hook(module, args)
    try:
        yield
    finally:
        for hook in filter(is_own_hook, list(_module._global_forward_hooks.values())):
            hook(module, args, None)


@contextmanager
def popped_function_modes() -> Iterator[list[Any]]:
    """Gives them from the outside in."""
    modes = [torch._C._pop_torch_function_stack() for _ in range(function_mode_count())][::-1]
    try:
        yield modes
    finally:
        for mode in modes:
            torch._C._push_on_torch_function_stack(mode)


@contextmanager
def pushed_function_modes(modes: list[Any]) -> Iterator[None]:
    """Without entering them again."""
    for mode in modes:
        torch._C._push_on_torch_function_stack(mode)
    try:
        yield
    finally:
        for _ in modes:
            torch._C._pop_torch_function_stack()


def is_compiled_by_torch(module: Module) -> bool:
    """Whether it is what `torch.compile` or `torch.jit` has made of a module."""
    return isinstance(module, torch.jit.ScriptModule) or "_orig_mod" in vars(module).get(CHILDREN, ())


def call_uncompiled(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    """Its `forward`, with its hooks."""
    return module._call_impl(*args, **kwargs)


class NeverHooked(Module):
    """A base for a module whose calls no hook sees."""

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)


def unhooked_step(optimizer: torch.optim.Optimizer) -> None:
    type(optimizer).step.__wrapped__(optimizer)  # type: ignore[attr-defined]


def last_step_hook(optimizer: torch.optim.Optimizer) -> Any:
    """Of those that run before its step."""
    return next(reversed(optimizer._optimizer_step_pre_hooks.values()), None)


def python_binding(name: str) -> Callable[..., Any]:
    """Of one of aten's operators. It is called in half the time that `torch.ops.aten` takes."""
    return getattr(torch._C._VariableFunctions, name, None) or getattr(torch._C._nn, name)


# These are looked up when called, because a torch without CUDA or without torch.distributed lacks them.


def default_store() -> Any:
    """The key-value store of the default process group."""
    return torch.distributed.distributed_c10d._get_default_store()


def spin_gpu(cycles: int) -> None:
    """Keeps the current stream busy."""
    torch.cuda._sleep(cycles)


def free_cublas_workspaces() -> None:
    torch._C._cuda_clearCublasWorkspaces()


def raw_stream(device: torch.device) -> int:
    """The current one's handle, in a tenth of the time that a `Stream` takes."""
    return torch._C._cuda_getCurrentRawStream(device.index)


def unowned(tensor: Tensor) -> Tensor:
    """An alias that does not keep the memory allocated."""
    storage = tensor.untyped_storage()
    memory = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), storage.device, storage.nbytes())
    with torch.inference_mode(False):
        alias = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return alias.set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())  # type: ignore[arg-type]


def abandon_graph_pool(device: torch.device, pool: Any) -> None:
    """Tells the allocator that the capture of a CUDA graph is over, which torch does not do if it fails."""
    torch._C._cuda_endAllocateToPool(device.index, pool)
    torch._C._cuda_releasePool(device.index, pool)
