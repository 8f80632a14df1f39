"""The tables and facts that the terminal and the report both show, as text."""

from typing import NamedTuple

from gcnrt.profiling.parts import LABELS, Part
from gcnrt.profiling.trace import NO_LAYER, OPTIMIZER, Json
from gcnrt.units import counted, duration, figure, ratio, share, size

LIBRARIES = {"gcnrt": "gcnrt", "pyg": "PyG"}

# The columns of the table by layer. What is in none of them is host overhead.
_COLUMNS = {
    "Choice": (Part.choice,),
    "Prepare": (Part.preparation,),
    "Graph": (Part.graph_kernels, Part.gather_scatter),
    "MaxK": (Part.selection,),
    "Dense": (Part.dense,),
    "Other": (Part.operators, Part.optimizer),
    "Allocate": (Part.allocation,),
    "Copy": (Part.copies,),
    "Wait": (Part.waiting,),
}


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    text_columns: tuple[int, ...] = (0,)  # The others hold numbers.


def timelines(profile: Json) -> dict[str, Json]:
    return {"Host": profile["host"], "GPU": profile["gpu"]} if profile["gpu"] else {"CPU": profile["host"]}


def by_part(profile: Json) -> Table:
    lines = timelines(profile)
    rows = []
    for part in Part:
        times = [line["parts"].get(part) for line in lines.values()]
        if any(times) or part == Part.remainder:
            pairs = (("-", "") if us is None else (duration(us), share(us / profile["step_us"])) for us in times)
            rows.append([LABELS[part], *(cell for pair in pairs for cell in pair)])
    return Table(["Part", *(heading for name in lines for heading in (name, "Share"))], rows)


def layer_rows(timeline: Json) -> list[Json]:
    """In the model's order, each layer's backward pass after its forward pass."""
    layers = sorted(dict.fromkeys(row["layer"] for row in timeline["rows"]), key=lambda n: n in (NO_LAYER, OPTIMIZER))
    position = {layer: index for index, layer in enumerate(layers)}
    return sorted(timeline["rows"], key=lambda row: (position[row["layer"]], row["direction"] == "backward"))


def by_layer(timeline: Json) -> Table:
    listed = {part for group in _COLUMNS.values() for part in group}
    groups = _COLUMNS | {"Overhead": tuple(part for part in Part if part not in listed)}
    groups = {name: group for name, group in groups.items() if any(part in timeline["parts"] for part in group)}
    if Part.idle in timeline["parts"]:
        groups.pop("Overhead")
    rows = []
    for row in layer_rows(timeline):
        times = [sum(row["parts"].get(part, 0) for part in group) for group in groups.values()]
        rows.append([row["layer"], row["direction"], *(duration(us or None) for us in [sum(times), *times])])
    return Table(["Layer", "Pass", "Total", *groups], rows, (0, 1))


def calls_of(profile: Json) -> list[Json]:
    return profile["aggregations"] + profile["primitives"]


def costliest(rows: list[Json]) -> Json | None:
    return max(rows, key=lambda row: row["us"] * row["calls"], default=None)


def primitives(profile: Json, device: Json) -> Table:
    line = profile["gpu"] or profile["host"]
    position = {(row["layer"], row["direction"]): index for index, row in enumerate(layer_rows(line))}
    rows = [
        [
            *(row[key] for key in ("layer", "direction", "primitive", "kernel")),
            _width(row),
            f"{row['calls']:g}",
            duration(row["us"]),
            figure(row["gb_per_s"]),
            share(row["gb_per_s"] / device["gb_per_s"]),
            "-" if row["gathered_gb_per_s"] is None else figure(row["gathered_gb_per_s"]),
        ]
        for row in sorted(calls_of(profile), key=lambda row: position.get((row["layer"], row["direction"]), -1))
    ]
    headings = ["Layer", "Pass", "Primitive", "Kernel", "Width", "Calls", "A call", "GB/s", "Of device"]
    return Table([*headings, "Gathered GB/s"], rows, (0, 1, 2, 3))


def _width(row: Json) -> str:
    if row["k"] is not None:
        return f"{row['k']:,} of {row['width']:,}"
    return f"{row['width']:,}" if row["heads"] == 1 else f"{row['heads']:,} × {row['width'] // row['heads']:,}"


def maxk_facts(maxk: Json | None) -> dict[str, tuple[str, str]]:
    """For each name, a figure and what it means."""
    if not maxk:
        return {}
    times = f"a step takes {duration(maxk['maxk_us'])}, and {duration(maxk['relu_us'])} with ReLU"
    basis = "no GPU activity was recorded"
    if maxk["share"] is not None:
        basis = f"the hidden layers' aggregations are {share(maxk['share'])} of the ReLU step"
    return {"MaxK's speed-up": (ratio(maxk["speed_up"]), times), "Amdahl limit": (ratio(maxk["amdahl_limit"]), basis)}


def graph_layers(profile: Json) -> Table:
    rows = [
        [layer["name"], layer["type"], layer["kernel"] or ("PyG" if layer["falls_back"] else "-"), layer["reason"]]
        for layer in profile["layers"]
    ]
    return Table(["Layer", "Type", "Kernel", "Reason"], rows, (0, 1, 2, 3))


def profile_facts(profile: Json, device: Json) -> dict[str, tuple[str, str]]:
    """For each name, a figure and what it means."""
    steps, cache, memory, overhead = (profile[key] for key in ("steps", "cache", "memory", "overhead"))
    reserved = memory["reserved_bytes"]
    basis = f"measured; without it, {duration(overhead['unprofiled_us'])}" if overhead["measured"] else "estimated"
    return {
        "Step" if steps else "Time": (
            duration(profile["step_us"]),
            f"mean of {counted(steps, 'step')}, profiled" if steps else "the whole block, profiled",
        ),
        "Profiler's overhead": (share(overhead["us"] / profile["step_us"]), f"{duration(overhead['us'])}, {basis}"),
        "Peak memory": (
            size(memory["peak_bytes"]),
            "of tensors, beyond those held at the start"
            if reserved is None
            else f"of tensors; {size(reserved)} reserved",
        ),
        "Cache hits": (
            f"{cache['hits']:,} of {cache['hits'] + cache['misses']:,}",
            f"look-ups of an edge list; {counted(cache['graphs_built'], 'graph')} built",
        ),
        "Fall-backs to PyG": (
            f"{sum(layer['falls_back'] for layer in profile['layers'])} of {len(profile['layers'])}",
            "graph layers",
        ),
        "Device's bandwidth": (f"{figure(device['gb_per_s'])} GB/s", device["bandwidth_basis"]),
    }


def graph_facts(graph: Json) -> dict[str, str]:
    return {
        "Nodes": f"{graph['nodes']:,}",
        "Edges": f"{graph['edges']:,}, {'symmetric' if graph['symmetric'] else 'directed'}",
        "Type": graph["kind"],
        "Degree": f"mean {figure(graph['mean_degree'])}, largest {graph['max_degree']:,}, skew {graph['skew']:.2f}",
        "No incoming edge": counted(graph["empty_rows"], "node"),
        "Self-loops": f"{graph['self_loops']:,}",
        "Locality": f"{share(graph['locality'])} of edges join nearby ids",
        "Blocks": f"{graph['blocks']:,}, the largest of {counted(graph['largest_block'], 'node')}",
    }


def baseline_name(kernels: Json) -> str:
    return "cuSPARSE" if kernels["baseline"] == "cusparse" else kernels["baseline"]


def _gain(ours: float | None, theirs: float | None) -> float | None:
    return theirs / ours if ours and theirs else None


def kernel_gain(kernels: Json) -> float | None:
    return _gain(*(kernels["times"][kernels[role]]["us"] for role in ("chosen", "baseline")))


def step_gain(training: Json) -> float | None:
    return _gain(*(training[library]["us"] for library in LIBRARIES))


def bench(entries: list[Json], device: Json) -> Table:
    baseline = "cuSPARSE" if device["type"] == "cuda" else "torch"
    headings = ["Graph", "Nodes", "Edges", "Kernel", "Time", baseline, "Gain", "Step", "PyG", "Gain"]
    return Table(headings, [_bench_row(entry) for entry in entries], (0, 3))


def _bench_row(entry: Json) -> list[str]:
    def outcome(row: Json) -> str:
        return "no memory" if row["obstacle"] == "out of memory" else duration(row["us"])

    counts, kernel_cells, step_cells = ["-"] * 2, ["failed" if entry.get("error") else "-", *["-"] * 3], ["-"] * 3
    if graph := entry.get("graph"):
        counts = [f"{graph['nodes']:,}", f"{graph['edges']:,}"]
    if kernels := entry.get("kernels"):
        times = (outcome(kernels["times"][kernels[role]]) for role in ("chosen", "baseline"))
        kernel_cells = [kernels["chosen"], *times, ratio(kernel_gain(kernels))]
    if training := entry.get("training"):
        step_cells = [*(outcome(training[library]) for library in LIBRARIES), ratio(step_gain(training))]
    return [entry["name"], *counts, *kernel_cells, *step_cells]
