# The extension module, which the files in csrc/torch define. The C++ headers document it.

import enum
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

_T = TypeVar("_T")

with_cuda: bool
most_head_width: int

def has_image(device: int, /) -> bool: ...
def running_capability(capability: int, /) -> int: ...
def cpu_isa() -> str: ...

class Kernel:
    name: str

kernels: dict[str, Kernel]

class Primitive(enum.Enum):
    aggregate = 0
    edge_op = 1
    edge_reduction = 2
    edge_softmax = 3
    attention = 4
    attention_by_target = 5
    attention_by_source = 6

class DType(enum.Enum):
    float32 = 0
    float64 = 1
    float16 = 2
    bfloat16 = 3

class Reducer(enum.Enum):
    sum = 0
    max = 1
    min = 2
    tied = 3

class Degrees:
    rows: list[int]
    edges: list[int]
    largest: int
    sum_of_squares: int

class Census:
    columns: list[float]

class Locality:
    known: bool
    distances: list[int]
    has_census: bool
    census: Census
    def share_beyond(self, rows: float, /) -> float: ...

class GraphStats:
    rows: int
    columns: int
    edges: int
    loops: int
    measured: bool
    symmetric: bool
    sorted: bool
    degrees: Degrees
    natural: Locality
    by_community: Locality

class Device:
    is_gpu: bool
    capability: int
    processors: int
    threads_per_processor: int
    cycles_per_us: float
    memory_bytes_per_us: float
    l2_bytes: int
    shared_bytes: int

class Choice:
    kernel: Kernel | None
    group_size: int
    threads_per_block: int
    portable: bool
    def __init__(
        self, kernel: str, group_size: int, threads_per_block: int, portable: bool, exact: bool, /
    ) -> None: ...

class Request:
    width: int
    dtype: DType
    reducer: Reducer
    packed: bool
    weighted: bool
    deterministic: bool
    allow_tf32: bool
    choice: Choice
    primitive: Primitive
    heads: int
    gathered: int
    has_csr: bool
    is_by_rows: bool

class Problem:
    graph: GraphStats
    request: Request
    device: Device

class RowGroupShape:
    lanes: int
    subwarps: int
    vectors: int
    in_flight: int
    packed: bool

class Settings:
    kernel: Kernel
    group_size: int
    threads_per_block: int
    row_group: RowGroupShape
    rounds: int
    prefetch: bool
    tma: bool
    algorithm: int
    by_community: bool
    by_length: bool
    min_column_edges: int
    def describe(self, device: Device, /) -> str: ...

class Candidate:
    settings: Settings
    estimated_us: float
    preparation_us: float
    measured_us: float | None
    repeatable: bool

class Decision:
    problem: Problem
    candidates: list[Candidate]
    reason: str

def rank(problem: Problem, thorough: bool, /) -> list[Candidate]: ...
def itemise(problem: Problem, settings: Settings, /) -> list[tuple[int, str, int, float, float]]: ...

class Structure:
    def edge_index(self) -> Tensor: ...
    def is_adopted(self) -> bool: ...
    def may_have_loops(self) -> bool: ...
    def may_repeat_loops(self) -> bool: ...

class Graph:
    def __init__(
        self, structure: Structure, norm: str, edge_weight: Tensor | None, loop_weight: Tensor | None, /
    ) -> None: ...
    def explain(self, width: int, dtype: torch.dtype, transposed: bool, choice: Choice, /) -> Decision: ...
    def optimize(self, width: int, dtype: torch.dtype, transposed: bool, choice: Choice, /) -> None: ...
    def problem(self, width: int, dtype: torch.dtype, thorough: bool, /) -> Problem: ...
    def time_us(self, x: Tensor, y: Tensor, settings: Settings, budget_us: float, /) -> float: ...

class Stamp:
    def read(self) -> int: ...

class Budget:
    def __init__(self, variants: int, values: int) -> None: ...

class Tally:
    """Look-ups in all caches so far."""

    hits: int
    misses: int

class IdentityCache(Generic[_T]):
    """`stamps` are what `queue_stamps` gave. Only `get` guesses inside `ahead_of_checks`."""

    def __init__(self, budget: Budget | None = None) -> None: ...
    def get(self, owner: Any, stamps: Sequence[Any], key: Hashable, build: Callable[[], _T], /) -> _T: ...
    def peek(self, owner: Any, stamps: Sequence[Any], key: Hashable, /) -> _T | None: ...
    def put(self, owner: Any, stamps: Sequence[Any], key: Hashable, value: _T, /) -> None: ...
    def keep_beside(self, tensor: Tensor, value: _T, /) -> None: ...
    def unchecked(self, owner: Any, key: Hashable, /) -> tuple[_T, list[Stamp]] | None: ...

BUDGET: Budget
graphs: IdentityCache[Any]
tally: Tally

class Keeper:
    def close(self) -> None: ...

class LentGradients:
    def __init__(self, leaves: list[Tensor], gradients: list[Tensor], /) -> None: ...
    def lend(self) -> None: ...
    def are_kept(self) -> bool: ...

def placements(tensors: list[Any], /) -> list[int]: ...

class RowOrder:
    GIVEN: RowOrder
    BY_SOURCE: RowOrder
    BY_TIME: RowOrder
    BY_WEIGHT: RowOrder

class Replacement:
    NEVER: Replacement
    ALWAYS: Replacement
    IN_LONG_ROWS: Replacement

class Population:
    def __init__(
        self,
        device: torch.device,
        nodes: list[int],
        relations: list[tuple[Graph, int, int, RowOrder, Tensor | None]],
        /,
    ) -> None: ...
    def sample(
        self,
        seeds: Tensor,
        seed_counts: list[int],
        owners: Tensor | None,
        times: Tensor | None,
        fanouts: list[list[int]],
        replacement: Replacement,
        latest: bool,
        induced: bool,
        key: int,
        most_uncounted: int,
        /,
    ) -> SampleArrays: ...
    def walk(self, starts: Tensor, steps: int, p: float, q: float, key: int, /) -> Tensor: ...

class SampleArrays:
    def tensors(self) -> list[Tensor]: ...
    def to(self, device: torch.device, /) -> SampleArrays: ...
    def nodes(self) -> list[tuple[Tensor, Tensor | None, list[int]]]: ...
    def edges(self) -> list[tuple[Tensor, Tensor, list[int]]]: ...
    def structures(self, facts: list[tuple[int | None, bool]], /) -> list[Structure]: ...
    def matches(self, edge_lists: list[Tensor], is_reversed: bool, /) -> bool: ...

def adopt_edges(
    ends: Tensor,
    sources: int,
    targets: int,
    sorted_row: int | None,
    may_repeat_loops: bool,
    like: Structure | None = None,
    /,
) -> Structure: ...
def join_graphs(
    parts: Sequence[tuple[Any, ...]], sources: int, targets: int, /
) -> tuple[Structure, Tensor, Tensor]: ...
def build_csr(graph: Graph, /) -> None: ...
def fetch_rows(table: Tensor, ids: Tensor, cache: Tensor | None, slots: Tensor | None, /) -> Tensor: ...
def has_repeated_loops(graph: Graph, /) -> bool: ...
def rows_in_use(graph: Graph, /) -> int: ...
def leading_part(graph: Graph, edges: int, filled_rows: int, sources: int, targets: int, /) -> Structure: ...
def neighbours(
    x: Tensor,
    y: Tensor | None,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    most: int,
    radius: float | None,
    skips_own: bool,
    own: Tensor | None,
    queries_first: bool,
    with_structure: bool,
    method: str,
    /,
) -> tuple[Tensor, Structure]: ...
def match(edge_index: Tensor, weight: Tensor | None, order: Tensor, in_rounds: bool, /) -> Tensor: ...
def build_structure(edge_index: Tensor, sources: int, targets: int, /) -> Structure: ...
def stamps_of(tensors: Sequence[Tensor], /) -> list[int]: ...
def queue_stamps(*tensors: Tensor) -> Sequence[Any]: ...
def cached_graph(edge_index: Any, key: Hashable, /) -> Any: ...
def find_structure(edge_index: Tensor, sources: int, targets: int, /) -> Structure: ...
def shared_structure(edge_index: Tensor, stamp: Stamp, sources: int, targets: int, may_wait: bool, /) -> Structure: ...
def ahead_of_checks(run: Callable[..., _T], /, *args: Any, **keywords: Any) -> _T:
    """run(*args), which is called again if a cached graph was stale, and so must have no effects."""

def set_witness(witness: Any, /) -> None: ...
def is_witnessed() -> bool: ...
def raise_if_recording_met_bad_index() -> None: ...
def set_warming_up(on: bool, /) -> None: ...
def last_decision() -> Decision | None: ...

# Nothing, a bias alone, or (bias, residual, keep, "none" or "relu", keep_scale).
Epilogue = Tensor | tuple[Tensor | None, Tensor | None, Tensor | None, str, float] | None

def aggregate(graph: Graph, x: Tensor, epilogue: Epilogue, transposed: bool, choice: Choice, /) -> Tensor: ...
def project(x: Tensor, weight: Tensor, epilogue: Epilogue, portable: bool, /) -> Tensor: ...
def apply_epilogue(y: Tensor, epilogue: Epilogue, /) -> None: ...
def epilogue_backward(
    grad_y: Tensor, y: Tensor | None, epilogue: Epilogue, wants_bias: bool, /
) -> tuple[Tensor, Tensor | None]: ...
def aggregates_first(
    width_in: int, width_out: int, wants_grad_x: bool, sources: int, targets: int, edges: int, /
) -> bool: ...

class Conv:
    gathered: int
    shape: tuple[int, int]
    def forward(self, x: Tensor, /, *others: Any) -> tuple[Tensor, Tensor | None]: ...
    def backward(self, grad_y: Tensor, /, *others: Any) -> list[Tensor | None]: ...

def plan_conv(
    graph: Graph,
    choice: Choice,
    inputs: Sequence[Tensor | None],
    first: bool | None,
    root_is_x: bool,
    sparse_width: int,
    rows: int | None,
    taken: int | None,
    /,
) -> Conv | None: ...
def leave_out_unused_sources(
    graph: Graph, left: Tensor, right: Tensor, result: Tensor, first_row: int, slots: int, /
) -> None: ...
def unused_rows(graph: Graph, transposed: bool, /) -> Tensor | None: ...

MxParts = tuple[Tensor, Tensor | None, str]

class MxFormat:
    def __init__(self, element: torch.dtype, scaling: str, scale_type: torch.dtype, /) -> None: ...

class MxVariant:
    source: str
    description: str
    def shared_bytes(self, depth: int, /) -> int: ...

class ProgramSlot:
    def __init__(self, place: str, dtype: torch.dtype, heads: int, width: int, /) -> None: ...

class ProgramLayout:
    def __init__(
        self, operands: list[ProgramSlot], results: list[ProgramSlot], by_source: bool, dtype: torch.dtype, *sizes: int
    ) -> None: ...

class ProgramKernel:
    def __init__(self, layout: ProgramLayout, cubin: bytes, device: torch.device, /) -> None: ...
    def run(
        self,
        edge_index: Tensor,
        sources: int,
        targets: int,
        types: Tensor | None,
        operands: Sequence[Tensor],
        *settings: Any,
    ) -> list[Tensor]: ...

class NetworkKernel:
    def __init__(
        self,
        operands: list[ProgramSlot],
        results: list[ProgramSlot],
        by_source: bool,
        blocking: tuple[int, ...],
        cubin: bytes,
        device: torch.device,
        /,
    ) -> None: ...
    def run(
        self, edge_index: Tensor | None, sources: int, targets: int, types: Tensor | None, operands: Sequence[Tensor], /
    ) -> list[Tensor]: ...

class MxKernel:
    def __init__(self, variant: MxVariant, cubin: bytes, device: torch.device, /) -> None: ...

class MxGemm:
    def __init__(self, a: MxParts, b: MxParts, bias: Tensor | None, out: MxFormat, /) -> None: ...
    def variants(self, portable: bool, /) -> list[MxVariant]: ...
    def run(self, kernel: MxKernel | None, /) -> tuple[Tensor, Tensor | None]: ...
    def fastest(self, kernels: Sequence[MxKernel], /) -> int: ...

def mx_variants(
    a: MxFormat, b: MxFormat, out: MxFormat, sizes: Sequence[int], capability: int, processors: int, /
) -> list[MxVariant]: ...
def mx_quantize(x: Tensor, out: MxFormat, /) -> tuple[Tensor, Tensor]: ...
def mx_dequantize(x: MxParts, dtype: torch.dtype, /) -> Tensor: ...
def aggregate_narrow(graph: Graph, x: MxParts, epilogue: Epilogue, transposed: bool, choice: Choice, /) -> Tensor: ...

class Scoring:
    def __init__(self, score: str, scale: float, slope: float, dropout: float, self_loops: bool, /) -> None: ...

def explain_primitive(
    graph: Graph, primitive: Primitive, heads: int, width: int, dtype: torch.dtype, transposed: bool, choice: Choice, /
) -> Decision: ...
def gat(
    graph: Graph,
    scoring: Scoring,
    choice: Choice,
    x: Tensor,
    weight: Tensor,
    att_src: Tensor,
    att_dst: Tensor,
    seed: Tensor | None,
    epilogue: Epilogue,
    /,
) -> list[Tensor]: ...
def gat_backward(
    graph: Graph,
    scoring: Scoring,
    choice: Choice,
    grad_y: Tensor,
    x: Tensor,
    weight: Tensor,
    att_src: Tensor,
    att_dst: Tensor,
    seed: Tensor | None,
    values: Tensor,
    scores: Tensor,
    y: Tensor | None,
    epilogue: Epilogue,
    wanted: Sequence[bool],
    /,
) -> list[Tensor | None]: ...

class Rgcn:
    def __init__(
        self,
        at_sources: bool,
        edges: Graph | None,
        members: Graph,
        offsets: Tensor,
        nodes: Tensor,
        transposes_root: bool,
        choice: Choice,
        /,
    ) -> None: ...
    def forward(
        self, x: Tensor, bases: Tensor, mixture: Tensor | None, root: Tensor | None, bias: Tensor | None, /
    ) -> tuple[Tensor, Tensor | None, Tensor | None]: ...
    def backward(
        self,
        grad_y: Tensor,
        x: Tensor,
        bases: Tensor,
        mixture: Tensor | None,
        root: Tensor | None,
        mixed: Tensor | None,
        sums: Tensor | None,
        wanted: Sequence[bool],
        /,
    ) -> list[Tensor | None]: ...

def distinct_pairs(
    ends: Tensor, edge_type: Tensor, node_count: int, counted: bool, /
) -> tuple[Tensor, Tensor, Tensor]: ...
def choose_typed_side(
    edges: int, pairs: Sequence[int], heads_in_out: Sequence[int], dtype: torch.dtype, device: Device, /
) -> tuple[bool, list[float], str]: ...
def describe_device(device: torch.device, /) -> Device: ...

class FormSettings(Settings):
    form: str
    vector_atomics: bool

class SparseRequest:
    dense: Request
    k: int
    backward: bool

class SparseProblem:
    by_target: GraphStats
    by_source: GraphStats
    request: SparseRequest
    device: Device
    def rank(self) -> list[FormCandidate]: ...

class FormCandidate:
    settings: FormSettings
    estimated_us: float
    preparation_us: float
    measured_us: float | None
    repeatable: bool

class FormDecision:
    problem: SparseProblem
    candidates: list[FormCandidate]
    kernel: str
    reason: str

def spgemm(
    graph: Graph,
    values: Tensor,
    indices: Tensor,
    width: int,
    epilogue: Epilogue,
    choice: Choice,
    settings: FormSettings | None,
    /,
) -> Tensor: ...
def sspmm(
    graph: Graph, gradient: Tensor, indices: Tensor, choice: Choice, settings: FormSettings | None, /
) -> Tensor: ...
def last_maxk_decision() -> FormDecision | None: ...
def explain_maxk(
    graph: Graph, width: int, k: int, dtype: torch.dtype, backward: bool, choice: Choice, /
) -> FormDecision: ...
def maxk_problem(
    graph: Graph, width: int, k: int, dtype: torch.dtype, backward: bool, choice: Choice, /
) -> SparseProblem: ...

class Membership: ...
class Pairs: ...

class Field:
    def __init__(
        self, values: Tensor, dimension: int, length: int, has_total: bool, increments: Sequence[int], /
    ) -> None: ...

def membership_of(batch: Tensor, size: int, known_sorted: bool, /) -> Membership: ...
def pool(members: Membership, x: Tensor, reducer: str, /) -> Tensor: ...
def pool_backward(members: Membership, gradient: Tensor, reducer: str, saved: Sequence[Tensor], /) -> Tensor: ...
def pairs_of(pairs: Tensor, first_rows: int, second_rows: int, /) -> Pairs: ...
def score_pairs(pairs: Pairs, a: Tensor, b: Tensor, sides: Sequence[int], /) -> Tensor: ...
def sum_partners(pairs: Pairs, side: int, others: Tensor, weights: Tensor, /) -> Tensor: ...
def collate(fields: Sequence[Field], stored: Tensor, counts: Tensor, ids: Sequence[int], /) -> list[Tensor]: ...
def load_buffers(
    tensors: Sequence[Tensor], buffers: Sequence[Tensor], numbers: Sequence[int], on_device: Tensor, /
) -> None: ...
def fingerprints_of_graphs(
    graphs: list[Any], classes: set[type], ignored: set[str], gpu: int, meanwhile: Any, /
) -> list[int]: ...
def fingerprints_of_rows(
    tables: Sequence[tuple[Tensor, Tensor, Tensor | None]], ids: Sequence[int], seed: int, gpu: int, meanwhile: Any, /
) -> list[int]: ...
def adopt_batch(
    by_node: Tensor,
    by_edge: Tensor,
    sorted: Sequence[bool],
    symmetric: bool,
    may_repeat_loops: bool,
    most_degree: int,
    reach: int,
    /,
) -> Structure: ...

class dense:  # A submodule.
    class Form(enum.Enum):
        float32 = 0
        tf32 = 1
        bfloat16 = 2
        float16 = 3
        @property
        def step_depth(self) -> int: ...

    class Layout(enum.Enum):
        tall = 0
        deep = 1

    class Problem:
        form: dense.Form
        layout: dense.Layout

    class Plan:
        coarse: tuple[int, int]
        fine: tuple[int, int] | None
        slices: int
        swapped: bool
        stationary: bool
        def __init__(
            self,
            coarse: tuple[int, int],
            fine: tuple[int, int] | None = None,
            slices: int = 1,
            swapped: bool = False,
            order: tuple[int, bool] | None = None,
        ) -> None: ...

    class Profile:
        def __init__(self, kernels: Sequence[object], library: Sequence[object], /) -> None: ...

    @staticmethod
    def tile_shapes(form: Form, layout: Layout, capability: int, portable: bool, /) -> list[tuple[int, int]]: ...
    @staticmethod
    def set_profile_source(source: Callable[[int, bool], tuple[Profile, Profile]], /) -> None: ...
    @staticmethod
    def problem(x: Tensor, weight: Tensor, has_epilogue: bool, /) -> Problem | None: ...
    @staticmethod
    def choose_here(
        problem: Problem, device: torch.device, portable: bool, /
    ) -> tuple[bool, Plan | None, float | None, float | None, str]: ...
    @staticmethod
    def stationary_plans(problem: Problem, device: Device, /) -> list[Plan]: ...
    @staticmethod
    def time_us(x: Tensor, weight: Tensor, plan: Plan | None, repeats: int, /) -> float: ...
