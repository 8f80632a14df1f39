"""What the numbers mean, in plain words. Backquotes mark code."""

import statistics
from collections.abc import Iterator

from gcnrt.profiling import tables
from gcnrt.profiling.parts import HOST_OVERHEAD, LABELS, Part
from gcnrt.profiling.trace import REPLAY, Json
from gcnrt.units import counted, duration, ratio, share

MOSTLY = 0.5
NOTABLE = 0.1  # Of the step.
CLEARLY = 1.05  # The ratio of two kernels' times that is more than noise.
NEAR_THE_LIMIT = 0.6  # Of the device's bandwidth.

_ADVICE = {
    Part.dense: "Narrower layers make them cheaper, and so do TF32 and `torch.autocast` on a GPU.",
    Part.graph_kernels: "Their time follows the edges times the width, so 16-bit features or narrower layers cut it.",
    Part.selection: "It reads every dense row, so MaxK pays only where each node has many edges.",
    Part.operators: "These are dropout, activations, the loss and the like, which `torch.compile` can fuse.",
    Part.gather_scatter: "Layers from `gcnrt.nn` do this in one kernel, with no tensor for the edges' messages.",
    Part.optimizer: "If the optimiser takes `fused=True`, try that.",
}
_AVOIDABLE = {
    Part.preparation: "Pass the same `edge_index` on every call, or make a `gcnrt.Graph` once.",
    Part.choice: "This is paid once for a graph. Warm up before profiling, or call `Graph.optimize` first.",
    Part.allocation: "Warm up before profiling, and keep the shapes of tensors the same from step to step.",
    Part.copies: "Keep the data on the GPU, and read results such as `loss.item()` less often.",
}


def findings(document: Json) -> list[str]:
    """The most important first."""
    if document["kind"] == "bench":
        return list(_of_bench(document))
    maxk = _of_maxk(document.get("maxk"))
    return [*maxk, *_of_profile(document["profile"], document["device"]), *_of_kernels(document)]


def _of_maxk(maxk: Json | None) -> Iterator[str]:
    if not maxk:
        return
    gain, limit = maxk["speed_up"], maxk["amdahl_limit"]
    said = f"Keeping {maxk['k']} of {maxk['width']} features, a step runs at {ratio(gain)} the speed of the ReLU model."
    if limit is not None:
        said += (
            f" Amdahl's law allows {ratio(limit)}, since the hidden layers' aggregations are {share(maxk['share'])} of "
            "that model's step."
        )
    if limit is not None and gain > limit * CLEARLY:
        said += " The rest comes from elsewhere, such as dropout on the kept values alone."
    elif gain < CLEARLY:
        said += " MaxK does not pay here: it needs wide layers, and many edges for each node."
    yield said


def _of_profile(profile: Json, device: Json) -> Iterator[str]:
    whole = "the step" if profile["steps"] else "the time"
    host, gpu = (
        {part: (profile[name] or {"parts": {}})["parts"].get(part, 0) / profile["step_us"] for part in Part}
        for name in ("host", "gpu")
    )
    overhead = sum(host[part] for part in HOST_OVERHEAD)
    if gpu[Part.idle] >= MOSTLY:
        yield _of_idle_gpu(profile, host, f"The GPU is idle {share(gpu[Part.idle])} of {whole}")
    elif profile["gpu"]:
        yield f"The GPU is busy {share(1 - gpu[Part.idle])} of {whole}, so its kernels set the pace."
    elif overhead >= MOSTLY:
        yield f"Python and autograd take {share(overhead)} of {whole}: the tensors are too small to outweigh them."

    if fallen := [layer for layer in profile["layers"] if layer["falls_back"]]:
        count = f"{len(fallen)} of {counted(len(profile['layers']), 'graph layer')}"
        yield f"{count} ran PyG's code, not gcnrt's kernels. {fallen[0]['name']}: {fallen[0]['reason']}"

    working, where = (gpu, "the GPU's work") if profile["gpu"] else (host, whole)
    largest = max(_ADVICE, key=lambda part: working[part])
    if (portion := working[largest] / max(1 - gpu[Part.idle], 1e-9)) >= NOTABLE:
        yield f"{share(portion)} of {where} goes to {_in_a_sentence(largest)}. {_ADVICE[largest]}"
    for part, advice in _AVOIDABLE.items():
        if (cost := max(host[part], gpu[part])) >= NOTABLE:
            yield f"{share(cost)} of {whole} goes to {_in_a_sentence(part)}. {advice}"

    if row := tables.costliest(tables.calls_of(profile)):
        reached = row["gb_per_s"] / device["gb_per_s"]
        verdict = ", so a faster kernel has little to gain" if reached >= NEAR_THE_LIMIT else ""
        yield (
            f"The costliest primitive, `{row['primitive']}`, takes {duration(row['us'])} with `{row['kernel']}`, and "
            f"moves its data at {share(reached)} of the device's bandwidth{verdict}."
        )
    if host[Part.remainder] > NOTABLE:
        yield (
            f"{share(host[Part.remainder])} of {whole} is outside every module and operator. "
            "`gcnrt.profile(python=True)` measures that Python too, and its trace shows which calls it is."
        )


def _in_a_sentence(part: Part) -> str:
    return LABELS[part] if part == Part.selection else LABELS[part].lower()


def _of_idle_gpu(profile: Json, host: dict[Part, float], fact: str) -> str:
    if any(row["layer"] == REPLAY for row in profile["gpu"]["rows"]):
        return f"{fact}, though a CUDA graph is replayed. Look at what the host does between replays."
    if host[Part.remainder] + host[Part.other_python] >= MOSTLY:
        return f"{fact}, while the host runs code outside the model, such as loading data."
    launches = counted(profile["gpu_operations"], "kernel")
    return f"{fact}: try `gcnrt.capture`. The host launches {launches} one by one, and a capture replays them at once."


def _of_kernels(entry: Json) -> Iterator[str]:
    if not (kernels := entry.get("kernels")):
        return
    times = {name: row["us"] for name, row in kernels["times"].items() if row["us"]}
    chosen, best = kernels["chosen"], min(times, key=lambda name: times[name], default=None)
    if chosen not in times or best is None:
        return
    said = f"After autotuning at width {kernels['width']}, the analyzer picks `{chosen}`"
    if (gain := tables.kernel_gain(kernels)) and chosen != kernels["baseline"]:
        said += f", which runs at {ratio(gain)} the speed of {tables.baseline_name(kernels)}"
    if times[chosen] > times[best] * CLEARLY:
        yield f"{said}. But `{best}` was {ratio(times[chosen] / times[best])} as fast when timed here."
    else:
        yield f"{said}. No other kernel is clearly faster."


def _of_bench(document: Json) -> Iterator[str]:
    entries = document["graphs"]
    timed = [entry for entry in entries if entry.get("kernels")]
    if gains := {entry["name"]: gain for entry in timed if (gain := tables.kernel_gain(entry["kernels"]))}:
        yield _spread("The chosen kernel runs", tables.baseline_name(timed[0]["kernels"]), gains)
    trained = [entry for entry in entries if entry.get("training")]
    if gains := {entry["name"]: gain for entry in trained if (gain := tables.step_gain(entry["training"]))}:
        yield _spread("A training step runs", "PyG", gains)
    for library, name in tables.LIBRARIES.items():
        reasons = [(entry["name"], entry["training"][library]["obstacle"]) for entry in trained]
        if failed := [graph for graph, reason in reasons if reason == "out of memory"]:
            yield f"{name} ran out of memory on {', '.join(failed)}."
        for reason in dict.fromkeys(reason for _, reason in reasons if reason not in (None, "out of memory")):
            yield f"{name}'s step was not timed. {reason}"
    if failed := [entry["name"] for entry in entries if entry.get("error")]:
        yield f"Not fully measured: {', '.join(failed)}. The section of each says why."
    if stand_ins := sum(entry["stand_in"] for entry in entries):
        yield (
            f"Generated stand-ins, marked ~, are {stand_ins} of {counted(len(entries), 'graph')}. "
            "A time on a stand-in is not a time on the published graph."
        )
    if missing := len(document["planned"]) - len(entries):
        yield f"The run is unfinished, with {counted(missing, 'graph')} to go."


def _spread(subject: str, other: str, gains: dict[str, float]) -> str:
    said = f"{subject} at {ratio(statistics.geometric_mean(gains.values()))} the speed of {other}"
    if len(gains) == 1:
        return f"{said}."
    worst, best = min(gains, key=lambda name: gains[name]), max(gains, key=lambda name: gains[name])
    return (
        f"{said}, as the geometric mean of {len(gains)} graphs: from {ratio(gains[worst])} on {worst} "
        f"to {ratio(gains[best])} on {best}."
    )
