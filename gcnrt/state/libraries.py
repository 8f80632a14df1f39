"""Whose code is whose. Trusted code is not followed line by line: it reads its arguments and their attributes."""

import functools
import sys
from types import FunctionType
from typing import Any

import torch

from gcnrt.state.code import names_within

TRUSTED = {"torch", "torch_geometric", "gcnrt", "numpy"}
TRUSTED |= set("abc builtins collections _collections_abc contextlib enum functools importlib types typing".split())
_UNTRUSTED = ("gcnrt.cli",)  # Training scripts like any other.
# What the trusted libraries call for their own ends. What the user's code names of these is followed like it.
_SUPPORTING = sys.stdlib_module_names | set("mpmath networkx opt_einsum optree sympy typing_extensions".split())
# The parts of trusted libraries that read or change more than tensors.
_STATEFUL = tuple(
    "numpy.random numpy.lib._npyio_impl torch.random torch.cuda.random torch.cuda.memory torch.cuda.streams.Event "
    "torch.cuda.synchronize torch.accelerator torch.distributed torch.serialization torch.hub torch.profiler "
    "torch.utils.data torch.utils.tensorboard "
    "torch_geometric.loader torch_geometric.sampler torch_geometric.logging torch_geometric.profile "
    "torch_geometric.seed gcnrt.loader gcnrt.distributed gcnrt.profiling.session".split()
)
# Beside modules and optimisers, those whose instances hold settings or data. The rest, such as a tracer's, are tools.
_HOLDING = tuple(
    "collections contextlib functools gcnrt torch.amp torch.cuda.amp torch.distributions torch.nn torch.optim "
    "torch.autograd.grad_mode torch_geometric.data torch_geometric.edge_index torch_geometric.index "
    "torch_geometric.transforms".split()
)
_CONTAINERS = ("torch.nn.modules.container", "torch_geometric.nn.sequential")
# Attributes that no result depends on. The last is what `gcnrt.report` shows.
BOOKKEEPING = {name for name in vars(torch.nn.Module()) if "state_dict" in name or "persistent" in name}
BOOKKEEPING |= {"_abc_impl", "inspector", "_last_call"}


def home_of(value: Any) -> str:
    """The module that defines a function or a class."""
    home = value.__globals__.get("__name__") if isinstance(value, FunctionType) else value.__module__
    return home if isinstance(home, str) else ""


@functools.cache
def is_trusted(module: str) -> bool:
    is_generated = module.startswith("namedtuple_")
    return is_generated or (module.partition(".")[0] in TRUSTED and not module.startswith(_UNTRUSTED))


@functools.cache
def is_supporting(module: str) -> bool:
    return module.partition(".")[0] in _SUPPORTING


@functools.cache
def is_stateful(module: str, name: str) -> bool:
    return f"{module}.{name}".startswith(_STATEFUL) and not name.startswith("is_")


@functools.lru_cache(maxsize=1024)
def attributes_read_by(cls: type) -> frozenset[str]:
    """Those of an instance that the trusted classes among its bases mention."""
    holds = issubclass(cls, (torch.nn.Module, torch.optim.Optimizer))
    bases = [base for base in cls.__mro__ if is_trusted(home := home_of(base)) and (holds or home.startswith(_HOLDING))]
    functions = [each for base in bases for member in vars(base).values() for each in functions_behind(member)]
    return frozenset(name for each in functions for name in names_within(each.__code__)) - BOOKKEEPING


def holds_items_as_attributes(cls: type) -> bool:
    """Such a container makes up their names, and not all are modules: PyG's Sequential takes any function."""
    return any(home_of(base) in _CONTAINERS for base in cls.__mro__)


def unmarked(function: Any) -> Any:
    """The function itself, where the profiler has put a range around it for a while."""
    return function.__wrapped__ if home_of(function) == "gcnrt.profiling.ranges" else function


def functions_behind(member: Any) -> list[FunctionType]:
    """Those that may run when a member of a class is used."""
    if isinstance(member, FunctionType):
        return [member, *functions_behind(vars(member).get("__wrapped__"))]
    if isinstance(member, property):
        return [each for part in (member.fget, member.fset, member.fdel) for each in functions_behind(part)]
    if isinstance(member, (staticmethod, classmethod)):
        return functions_behind(member.__func__)
    if isinstance(member, (functools.cached_property, functools.partialmethod)):
        return functions_behind(member.func)
    return []
