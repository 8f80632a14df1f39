"""The parts that time is split into, and which of them an event of a trace belongs to."""

import enum
import re


class Part(enum.StrEnum):
    graph_kernels = enum.auto()
    gather_scatter = enum.auto()
    selection = enum.auto()
    dense = enum.auto()
    operators = enum.auto()
    optimizer = enum.auto()
    choice = enum.auto()
    preparation = enum.auto()
    allocation = enum.auto()
    copies = enum.auto()
    launches = enum.auto()
    dispatch = enum.auto()
    autograd = enum.auto()
    module_python = enum.auto()
    other_python = enum.auto()
    waiting = enum.auto()
    idle = enum.auto()
    profiler = enum.auto()
    remainder = enum.auto()


LABELS = {
    Part.graph_kernels: "Graph kernels",
    Part.gather_scatter: "Gather and scatter by torch",
    Part.selection: "MaxK selection",
    Part.dense: "Dense products",
    Part.operators: "Other operators",
    Part.optimizer: "Optimiser",
    Part.choice: "Kernel choice",
    Part.preparation: "Graph preparation",
    Part.allocation: "Allocation",
    Part.copies: "Host-device copies",
    Part.launches: "Kernel launches",
    Part.dispatch: "Operator dispatch",
    Part.autograd: "Autograd",
    Part.module_python: "Python in modules",
    Part.other_python: "Python outside modules",
    Part.waiting: "Waiting for the GPU",
    Part.idle: "Idle",
    Part.profiler: "The profiler",
    Part.remainder: "Remainder (not measured)",
}

HOST_OVERHEAD = frozenset({Part.launches, Part.dispatch, Part.autograd, Part.module_python, Part.other_python})
COMPUTATION = frozenset({Part.graph_kernels, Part.gather_scatter, Part.selection, Part.dense, Part.operators})

# Ranges that `ranges` and `session` add to the extension's own.
WINDOW = "gcnrt::profile"
CALIBRATION = "gcnrt::calibration "  # Followed by the type of device.
MODULE = "gcnrt::module "  # Followed by its number and its name.
BACKWARD = "gcnrt::backward"
SET_MODE = "gcnrt::train_or_eval"
CAPTURED_STEP = "gcnrt::captured_step"
BACKWARD_NODE = "autograd::engine::evaluate_function"
PREPARATION = "gcnrt::prepare"
PRIMITIVE = re.compile(r"gcnrt::\w+ kernel=")  # The extension's, which `primitives` reads.

_OWN_RANGES = {
    "gcnrt::choose": Part.choice,
    "gcnrt::autotune": Part.choice,
    "gcnrt::trials": Part.choice,  # Its name in the first release's saved traces.
    "gcnrt::build": Part.preparation,
    "gcnrt::checksum": Part.preparation,
    "gcnrt::await_checksum": Part.waiting,
    "gcnrt::checked_types": Part.preparation,
    PREPARATION: Part.preparation,
    "gcnrt::allocate": Part.allocation,
    SET_MODE: Part.module_python,
    CAPTURED_STEP: Part.other_python,
}
_ALLOCATION = re.compile(r"aten::(new_)?(empty|resize_)")
_DENSE = re.compile(
    r"aten::_?(linear|matmul|mm|addmm|bmm|baddbmm|mv|addmv|einsum|scaled_mm|grouped_mm)_?$|::\w*linear|gcnrt::typed_"
    r"|gcnrt::mx_matmul"
)
_SELECTION = re.compile(r"gcnrt::maxk(?!_aggregate)")
_ROUNDING = re.compile(r"gcnrt::mx(_|::.*)(de)?quantize")
_GATHER_SCATTER = re.compile(r"aten::(index|gather|scatter|_?segment|_?sparse)|(torch_scatter|torch_sparse|pyg)::")
_COMPILED = re.compile(r"triton_|Torch-Compiled Region|CompiledFunction|## Call CompiledFxGraph")

_CUDA_CALLS = (
    (re.compile(r"Synchronize"), Part.waiting),
    (re.compile(r"Launch|Memset"), Part.launches),
    (re.compile(r"Memcpy"), Part.copies),
    (re.compile(r"Malloc|Alloc|Free|cuMem"), Part.allocation),
)
_KERNELS = (
    (re.compile(r"gcnrt::maxk::.*\b(select|expand|sample)_rows"), Part.selection),
    (re.compile(r"gcnrt::(dense::|Typed(Gemm|Outer))"), Part.dense),  # The typed ones, by their arguments.
    (re.compile(r"gcnrt_mx_gemm"), Part.dense),
    (re.compile(r"gcnrt::TypedProduct|gcnrt_mx_product"), Part.dense),  # In the first release's saved traces.
    (_ROUNDING, Part.operators),
    (re.compile(r"gcnrt|cusparse"), Part.graph_kernels),
    (re.compile(r"gemm|gemv|cutlass|nvjet|cublas|splitK", re.IGNORECASE), Part.dense),
    (re.compile(r"multi_tensor_apply"), Part.optimizer),
)


def of_operator(name: str, outer: Part, in_graph_layer: bool) -> Part:
    """The part of an operator or a range, inside a span of the part `outer`."""
    if name in _OWN_RANGES:
        return _OWN_RANGES[name]
    if name.startswith((BACKWARD, BACKWARD_NODE)):
        return Part.autograd
    if name.startswith("Optimizer."):
        return Part.optimizer
    if _ALLOCATION.match(name):
        return Part.allocation
    if outer in (Part.choice, Part.preparation, Part.optimizer):
        return outer
    if _DENSE.search(name):
        return Part.dense
    if _SELECTION.match(name):
        return Part.selection
    if _ROUNDING.match(name):
        return Part.operators
    if name.startswith("gcnrt::"):
        return Part.graph_kernels
    if _COMPILED.match(name):
        return Part.operators
    if "::" not in name or name.startswith("torch::autograd::"):  # An autograd node, or a range of the user's.
        return of_python(outer)
    if outer in COMPUTATION and outer != Part.operators:
        return outer
    return Part.gather_scatter if in_graph_layer and _GATHER_SCATTER.match(name) else Part.operators


def of_python(outer: Part) -> Part:
    return Part.other_python if outer == Part.remainder else outer


def of_cuda_call(name: str) -> Part:
    return next((part for pattern, part in _CUDA_CALLS if pattern.search(name)), Part.dispatch)


def of_kernel_name(name: str) -> Part:
    """For a kernel that no operator launched, as in the replay of a CUDA graph."""
    return next((part for pattern, part in _KERNELS if pattern.search(name)), Part.operators)
