"""What gcnrt relies on of each of torch's private names. After a new torch, these say which has changed."""

import ast
import copy
import dataclasses
import importlib.util
import operator
import re
import subprocess
import sys
import traceback
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.autograd import forward_ad
from torch.nn.modules.module import register_module_forward_hook, register_module_full_backward_pre_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from gcnrt import _compat as compat


class Calls(TorchFunctionMode):
    """Notes each call's name, and the modules of its frames."""

    def __init__(self):
        super().__init__()
        self.names, self.callers = [], []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.names.append(func.__name__)
        self.callers.append([frame.f_globals["__name__"] for frame, _ in traceback.walk_stack(sys._getframe())])
        return func(*args, **kwargs or {})


def seen_by(transform, probe):
    """What `probe` gives inside a function of one tensor that is run under `transform`."""
    seen = []
    transform(lambda x: seen.append(probe()) or x.sum())(torch.ones(2))
    return seen[0]


def traced(function):
    return lambda x: torch.jit.trace(function, x, check_trace=False)


def test_every_name_is_used_here():
    body = ast.parse(source := Path(compat.__file__).read_text()).body
    imported = {alias.asname or alias.name for node in body for alias in getattr(node, "names", ())}
    names = {name for name in vars(compat) if not name.startswith("_")} - imported
    names &= set(re.findall(r"\w+", source))  # Dynamo adds globals to the module of a function that it compiles.
    assert names and names - set(re.findall(r"compat\.(\w+)", Path(__file__).read_text())) == set()


def test_the_module_loads_no_more_of_torch():
    load = f"import runpy; runpy.run_path({compat.__file__!r})"
    code = f"import sys, torch; old = set(sys.modules); {load}; print(*(set(sys.modules) - old))"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert [name for name in loaded if name.startswith("torch")] == []


def test_views_share_a_base_a_storage_and_a_version():
    x = torch.zeros(4)
    view, other, before = x[1:][1:], x.clone(), compat.version_of(x)
    assert compat.base_of(view) is x and compat.base_of(x) is None
    view.add_(1)
    compat.increment_versions([view])
    assert compat.version_of(x) == before + 2
    identities = [compat.storage_identity(each.untyped_storage()) for each in (x, view, other)]
    assert identities[0] == identities[1] != identities[2] and compat.has_storage(other)
    assert not compat.has_storage(x.to_sparse())


def test_an_inference_tensor_has_no_version():
    with torch.inference_mode():
        assert compat.version_or_none(torch.zeros(1)) is None
    x = torch.zeros(1).add_(1)
    assert compat.version_or_none(x) == compat.version_of(x)


def test_batched_gradients_are_known():
    x, seen = torch.ones(2, requires_grad=True), []
    (y := 2 * x).register_hook(lambda gradient: seen.append(compat.is_batched(gradient)))
    torch.autograd.grad(y, x, torch.ones(2), retain_graph=True)
    torch.autograd.grad(y, x, torch.eye(2), is_grads_batched=True)
    assert seen == [False, True]


def test_a_coo_matrix_shows_its_entries_without_coalescing():
    matrix = torch.sparse_coo_tensor([[1, 0, 1], [2, 0, 2]], [1.0, 2.0, 3.0], check_invariants=True)
    assert compat.coo_indices(matrix).tolist() == [[1, 0, 1], [2, 0, 2]]
    assert compat.coo_values(matrix).tolist() == [1, 2, 3] and compat.entry_count(matrix) == 3
    assert compat.coo_to_csr(torch.tensor([0, 0, 2]), 4).tolist() == [0, 2, 2, 3, 3]


def test_tensors_are_flattened_in_order_and_come_back_as_views():
    tensors = [torch.tensor([[1.0, 2.0]]), torch.tensor([3.0])]
    flat = compat.flatten_tensors(tensors)
    parts = compat.unflatten_tensors(flat.mul_(2), tensors)
    assert [part.tolist() for part in parts] == [[[2, 4]], [6]] and parts[0].data_ptr() == flat.data_ptr()


def test_a_tensor_keeps_its_hooks_in_these_attributes():
    x = torch.ones(1, requires_grad=True)
    x.register_hook(print), x.register_post_accumulate_grad_hook(repr)
    assert [[*getattr(x, name).values()] for name in compat.TENSOR_HOOKS] == [[print], [repr]]


def test_fused_optimisers_and_the_scaler_write_through_such_names():
    (x := torch.ones(1, requires_grad=True)).grad = torch.ones(1)
    scaler, optimizer = torch.amp.GradScaler("cpu"), torch.optim.Adam([x], fused=True)
    scaler.scale(x)
    with Calls() as calls:
        scaler.step(optimizer)
    assert all(any(n.startswith(start) and n.endswith("_") for n in calls.names) for start in compat.FUSED_WRITERS)


def test_a_module_keeps_its_parts_under_these_keys():
    model = torch.nn.Sequential(lin := torch.nn.Linear(1, 1, bias=False))
    assert vars(model)[compat.CHILDREN] == {"0": lin}
    assert vars(lin)[compat.PARAMETERS] == {"weight": lin.weight, "bias": None}
    assert compat.IS_REPLICA not in vars(lin) and vars(lin._replicate_for_data_parallel())[compat.IS_REPLICA]


def test_members_are_what_getattr_gives():
    module, names = torch.nn.BatchNorm1d(2), ("weight", "bias", "running_mean", "child", "absent", "eps")
    module.child = torch.nn.ReLU()
    module.register_parameter("absent", None)

    def agree():
        return all(map(operator.is_, compat.members(module, *names), [getattr(module, name) for name in names]))

    assert agree()
    vars(module)["bias"] = torch.ones(2)
    assert agree()
    with pytest.raises(AttributeError):
        compat.members(module, "unknown")
    module.__class__ = type("Hiding", (type(module),), {"weight": property(lambda self: self.running_var)})
    assert agree()


def test_an_export_is_not_eager_even_where_its_modes_are_suspended():
    seen = []

    class Probe(torch.nn.Module):
        def forward(self, x):
            seen.append(compat.no_dispatch_modes()(compat.is_eager)())
            return x + 1

    torch.export.export(Probe(), (torch.ones(2),), strict=False)
    assert seen == [False]


def test_batch_norms_share_a_base_that_other_norms_lack():
    kinds = torch.nn.BatchNorm1d, torch.nn.SyncBatchNorm, torch.nn.InstanceNorm1d, torch.nn.LayerNorm
    assert [issubclass(kind, compat.BatchNorm) for kind in kinds] == [True, True, False, False]


@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward", "full_backward_pre"])
def test_each_kind_of_hook_on_a_module_is_seen(kind):
    module = torch.nn.ReLU()
    with getattr(module, f"register_{kind}_hook")(print):
        assert compat.has_hooks(module)
    assert not compat.has_hooks(module)
    module.forward = abs
    assert compat.has_hooks(module)


@pytest.mark.parametrize(
    "register", [register_module_forward_hook, register_module_full_backward_pre_hook, register_optimizer_step_pre_hook]
)
def test_global_hooks_are_seen(register):
    with register(print):
        assert any(print in table.values() for table in compat.GLOBAL_HOOKS)
        assert compat.has_global_hooks() == (register is not register_optimizer_step_pre_hook)
    assert not compat.has_global_hooks()


def test_our_own_hooks_are_known_by_their_module():
    assert compat.is_own_hook(compat.has_hooks) and not compat.is_own_hook(print)


def test_a_module_can_be_called_past_all_hooks():
    module, calls = type("Doubling", (compat.NeverHooked,), {"forward": lambda self, x: 2 * x})(), []
    with register_module_forward_hook(lambda *given: calls.append(given)):
        assert module(3) == 6 and calls == []


def test_operators_have_a_class_a_schema_and_a_binding():
    add = torch.ops.aten.add_
    assert isinstance(add, compat.OperatorPacket) and isinstance(add.Tensor, compat.Operator)
    assert issubclass(compat.Operator, compat.OperatorBase)
    schema = compat.schema_of(add.Tensor)
    assert schema.is_mutable and [each.name for each in schema.arguments] == ["self", "other", "alpha"]
    assert compat.python_binding("add") is torch.add and compat.python_binding("gelu") is torch.nn.functional.gelu


def test_these_modules_lie_between_a_call_and_its_caller():
    callers = torch.no_grad()(compat.disable_dynamo(lambda: [each.filename for each in traceback.extract_stack()]))()
    assert all(any(name.replace(".", "/") in file for file in callers) for name in compat.DECORATING_MODULES)


def test_the_modules_of_torchs_own_threads_exist():
    assert all(map(importlib.util.find_spec, compat.WORKER_MODULES))


def test_autocast_is_seen_and_can_be_suspended():
    x = torch.ones(2, 2)
    with torch.autocast("cpu"):
        assert compat.is_autocast()
        with compat.no_autocast():
            assert (x @ x).dtype == torch.float32
    assert not compat.is_autocast()


@pytest.mark.parametrize("precision", ["high", "highest"])
def test_tf32_is_seen(precision):
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    found = compat.float32_precision("cuda", "matmul")
    torch.set_float32_matmul_precision(before)
    assert (found == "tf32") == (precision == "high")


def test_the_gradient_of_a_clamp_at_its_bounds_is_known():
    x = torch.tensor([0.0, 1.0], requires_grad=True)
    x.clamp(0, 1).sum().backward()
    assert x.grad.tolist() == [compat.CLAMP_HAS_GRADIENT_AT_BOUND] * 2


def test_forward_mode_is_seen_and_can_be_suspended():
    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.ones(1), torch.ones(1))
        assert compat.is_transforming() and not compat.is_eager()
        with compat.set_forward_grad_enabled(False):
            y = 2 * x
        assert forward_ad.unpack_dual(y).tangent is None


@pytest.mark.parametrize("transform", [torch.vmap, torch.func.grad])
def test_transforms_are_seen_and_can_be_suspended(transform):
    assert compat.is_eager() and not compat.is_transforming()
    assert seen_by(transform, compat.is_transforming) and not seen_by(transform, compat.is_eager)
    assert seen_by(transform, compat.no_transforms()(compat.is_eager))
    assert seen_by(transform, compat.are_transforms_active) and not compat.are_transforms_active()


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_a_jit_trace_is_seen_and_can_be_suspended():
    assert seen_by(traced, compat.is_jit_tracing) and not seen_by(traced, compat.is_eager)
    assert seen_by(traced, lambda: (compat.untraced()(compat.is_eager)(), compat.is_jit_tracing())) == (True, True)


def test_dispatch_modes_are_seen_and_can_be_suspended():
    with FlopCounterMode(display=False):
        assert not compat.is_eager()
    with torch._subclasses.FakeTensorMode():
        assert type(torch.ones(1)) is compat.FakeTensor
        with compat.no_dispatch_modes():
            assert compat.is_eager() and torch.ones(1).tolist() == [1]


def test_function_modes_are_counted_and_can_be_suspended():
    with Calls() as calls, compat.no_torch_function():
        torch.ones(1)
        assert compat.function_mode_count() == 1
    assert calls.callers == [] and compat.function_mode_count() == 0


def test_autograd_can_be_passed_with_gradients_left_on():
    x = torch.ones(1, requires_grad=True)
    with compat.below_autograd():
        assert torch.is_grad_enabled() and not (2 * x).requires_grad


def test_a_backward_pass_is_seen(monkeypatch):
    x, seen, run = torch.ones((), requires_grad=True), [], getattr(torch.autograd, compat.RUN_BACKWARD)
    monkeypatch.setattr(torch.autograd, compat.RUN_BACKWARD, lambda *a, **k: seen.append("run") or run(*a, **k))
    (y := 2 * x).register_hook(lambda _: seen.append(compat.is_in_backward()))
    torch.autograd.grad(y, x)
    assert seen == ["run", True] and not compat.is_in_backward()


def test_each_backward_pass_has_one_id_of_its_own():
    x, ids = torch.ones((), requires_grad=True), []
    for tensor in x, (y := 2 * x):
        tensor.register_hook(lambda _: ids.append(compat.backward_pass_id()))
    y.backward(retain_graph=True)
    y.backward()
    assert ids[0] == ids[1] != ids[2] == ids[3]


def test_function_modes_can_be_set_aside_and_brought_back():
    with Calls() as outer, Calls() as inner, compat.popped_function_modes() as modes:
        torch.ones(1)
        with compat.pushed_function_modes(modes):
            torch.zeros(1)
    assert modes == [outer, inner] and outer.names == inner.names == ["zeros"]


def test_a_modules_call_can_be_replaced_but_not_in_a_copy():
    module, x = torch.nn.ReLU(), -torch.ones(1)
    setattr(module, compat.COMPILED_CALL, abs)
    assert (module(x), compat.call_uncompiled(module, x), copy.deepcopy(module)(x)) == (1, 0, 0)


def test_a_replica_shares_its_originals_attributes_and_torchscript_can_skip_one():
    module = torch.nn.ReLU()
    module.note = note = object()
    assert getattr(module, compat.REPLICATE)().note is note and "_modules" in compat.UNSCRIPTED_ATTRIBUTES


def test_what_torch_has_compiled_is_known():
    modules = (module := torch.nn.ReLU()), torch.jit.script(module), torch.compile(module, backend="eager")
    assert list(map(compat.is_compiled_by_torch, modules)) == [False, True, True]


def test_our_own_global_hooks_can_be_hidden_and_shown_one_call():
    seen, module = [], torch.nn.ReLU()
    hook = lambda *given: seen.append(given[0])  # noqa: E731
    hook.__module__ = "gcnrt.profiling"
    with register_module_forward_hook(hook):
        with compat.own_hooks_around(module, ()), compat.own_hooks_hidden():
            torch.nn.Tanh()(torch.ones(1))
        module(torch.ones(1))
    assert seen == [module, module]


def test_dynamo_folds_the_questions_and_calls_a_marked_function_once():
    calls = []

    @compat.run_while_tracing
    def constant():
        calls.append(1)
        return 2

    def function(x, module):
        answers = compat.is_eager(), compat.is_transforming(), compat.is_autocast(), compat.has_hooks(module)
        return x * constant() + any([*answers, compat.has_global_hooks(), module.__dict__[compat.CHILDREN]])

    compiled, module = torch.compile(function, backend="eager", fullgraph=True), torch.nn.ReLU()
    assert [compiled(torch.ones(()), module).item() for _ in range(2)] == [2, 2] and calls == [1]


def test_an_assumed_fact_settles_a_branch_and_is_checked_when_the_code_runs():
    def ones(count):
        size = int(count)
        compat.assume(size >= 1)
        return torch.ones(size) if size > 0 else None

    compiled = torch.compile(ones, fullgraph=True, backend="eager")
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        assert compiled(torch.tensor(3)).shape == (3,)
        with pytest.raises(RuntimeError):
            compiled(torch.tensor(0))


def test_dynamo_can_be_kept_out():
    is_compiling = compat.disable_dynamo(lambda: torch.compiler.is_dynamo_compiling())
    assert torch.compile(lambda x: x + is_compiling(), backend="eager")(torch.zeros(())).item() == 0


@compat.script_overload
def doubled(x: int) -> int: ...
@compat.script_overload
def doubled(x: str) -> str: ...  # noqa: F811
def doubled(x):  # noqa: F811
    return x + x


class Doubling(torch.nn.Module):
    @compat.script_overload_method
    def twice(self, x: int) -> int: ...
    @compat.script_overload_method
    def twice(self, x: str) -> str: ...  # noqa: F811
    def twice(self, x):  # noqa: F811
        return doubled(x)

    def forward(self) -> tuple[int, str]:
        return self.twice(2), self.twice("a")


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_torchscript_chooses_among_overloads():
    assert torch.jit.script(Doubling())() == (4, "aa")


def test_a_registered_class_is_searched_as_a_tree():
    box = dataclasses.make_dataclass("Box", ["item"])
    compat.register_pytree_node(
        box,
        lambda it: ([it.item], None),
        lambda items, _: box(*items),
        flatten_with_keys_fn=lambda it: ([(compat.GetAttrKey("item"), it.item)], None),
    )
    assert compat.tree_map_only(int, str, {"a": [box(1)]})["a"][0].item == "1"
    assert compat.GetAttrKey("item").get(box(1)) == 1


def test_the_profiler_is_seen_and_records_a_range():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], acc_events=True) as profile:
        with compat.ProfilerRange("ours"):
            assert compat.is_profiling()
    assert "ours" in [event.name for event in profile.events()] and not compat.is_profiling()


def test_the_default_group_shows_its_store():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        compat.default_store().set("key", "value")
        assert compat.default_store().get("key") == b"value"
    finally:
        dist.destroy_process_group()


@pytest.mark.gpu
def test_the_gpu_can_be_kept_busy():
    torch.cuda.synchronize()
    compat.spin_gpu(1_000_000_000)
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


@pytest.mark.gpu
def test_cublas_workspaces_are_freed():
    x = torch.ones(64, 64, device="cuda")
    x @ x
    before = torch.cuda.memory_allocated()
    compat.free_cublas_workspaces()
    assert torch.cuda.memory_allocated() < before


@pytest.mark.gpu
def test_an_abandoned_pool_takes_no_more_allocations():
    device, pool = torch.device("cuda", torch.cuda.current_device()), torch.cuda.graph_pool_handle()
    torch.cuda.init()
    torch._C._cuda_beginAllocateCurrentThreadToPool(device.index, pool)
    compat.abandon_graph_pool(device, pool)
    x = torch.empty(1 << 24, device=device)
    segments = torch.cuda.memory_snapshot()
    (home,) = (each for each in segments if 0 <= x.data_ptr() - each["address"] < each["total_size"])
    assert tuple(home["segment_pool_id"]) == (0, 0)


def test_hooks_on_saved_tensors_are_seen():
    with torch.autograd.graph.save_on_cpu():
        assert compat.has_saving_hooks()
    assert not compat.has_saving_hooks()


def test_a_backward_pass_knows_whether_its_graph_is_kept():
    y, seen = torch.ones(1, requires_grad=True) * 2, []
    y.register_hook(lambda _: seen.append(compat.keeps_graph()))
    y.backward(retain_graph=True)
    y.backward()
    assert seen == [True, False]


def test_an_optimiser_can_step_past_its_hooks():
    (weight := torch.nn.Parameter(torch.ones(1))).grad, calls = torch.ones(1), []
    sgd, hooks = torch.optim.SGD([weight], 0.25), [lambda *_: calls.append(1), lambda *_: calls.append(2)]
    assert compat.last_step_hook(sgd) is None
    for hook in hooks:
        sgd.register_step_pre_hook(hook)
    compat.unhooked_step(sgd)
    assert (weight.item(), calls) == (0.75, []) and compat.last_step_hook(sgd) is hooks[1]


def test_the_leaves_of_a_nest_come_in_order():
    assert compat.tree_leaves(([1, (2,)], {"a": 3})) == [1, 2, 3]


def test_an_unowned_alias_has_the_same_memory_and_no_share_in_it():
    x = torch.arange(12.0).view(3, 4).t()[1:]
    alias = compat.unowned(x)
    alias.copy_(*compat.foreach_mul([x], 2))
    assert x[0].tolist() == [2, 10, 18] and alias.stride() == x.stride()
    assert compat.storage_identity(alias.untyped_storage()) != compat.storage_identity(x.untyped_storage())


@pytest.mark.gpu
def test_the_raw_stream_is_the_current_one():
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        assert compat.raw_stream(stream.device) == stream.cuda_stream
