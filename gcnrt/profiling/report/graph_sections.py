"""The sections about a graph, its kernels, and a benchmark of several graphs."""

from collections.abc import Iterator

from markupsafe import Markup

from gcnrt.profiling import tables
from gcnrt.profiling.report import charts
from gcnrt.profiling.report.charts import Bar
from gcnrt.profiling.report.markup import Content, figure, section, table, tag
from gcnrt.profiling.trace import Json
from gcnrt.units import duration, ratio, size


def graph_figures(graph: Json) -> Markup:
    facts = tag("dl", ((tag("dt", name), tag("dd", value)) for name, value in tables.graph_facts(graph).items()))
    return tag(
        "div.columns.three",
        figure("Adjacency", charts.adjacency(graph["adjacency"]), "Edges by target (down) and source (across)."),
        figure("Degrees", charts.histogram(graph["degree_histogram"]), "Nodes by incoming edges, up to each figure."),
        figure("Statistics", facts),
    )


def kernel_figures(entry: Json) -> Markup:
    return tag("div.columns", _comparison(entry["kernels"]), _tuning(entry["tuning"]))


def kernel_method(width: int, device: Json) -> str:
    clock = "Device time, without the host's share" if device["type"] == "cuda" else "Wall time"
    return f"One aggregation of float32 features of width {width:,}, with GCN's weights. {clock}; caches are warm."


def _comparison(kernels: Json) -> Markup:
    sag_us = kernels["times"]["sag"]["us"]

    def bar(name: str, row: Json) -> Bar:
        style = "chosen" if name == kernels["chosen"] else "baseline" if name == kernels["baseline"] else "plain"
        label = tag("code", name), " ", (None if style == "plain" else tag(f"small.badge.{style}", style))
        if row["us"] is None:
            return Bar(label, None, row["obstacle"])
        return Bar(label, row["us"], f"{ratio(row['us'] / sag_us if sag_us else None)} · {duration(row['us'])}", style)

    rows = sorted(kernels["times"].items(), key=lambda item: item[1]["us"] is None)
    picture = charts.bars([bar(name, row) for name, row in rows], mark=sag_us)
    return figure("Time, normalised to SAG", picture, f"Shorter is faster. {kernels['reason']}")


def _tuning(tuning: Json) -> Markup:
    best = min((us for row in tuning["us"] for us in row if us), default=None)
    caption = f"Time over the best cell's {duration(best)}. The analyzer's settings for SAG are outlined."
    if tuning["chosen"]["threads_per_block"] is None:
        return figure("SAG by group size", charts.heat_map(tuning), f"{caption} The CPU has no blocks of threads.")
    return figure("SAG by group size (across) and threads per block (down)", charts.heat_map(tuning), caption)


def bench_overview(document: Json) -> Iterator[Content]:
    entries, device = document["graphs"], document["device"]
    timed = [entry for entry in entries if entry.get("kernels")]
    trained = [entry for entry in entries if entry.get("training")]
    method = f"{kernel_method(document['width'], device)} A step is forward, backward and Adam, host time included."
    yield section("Results", method, table(tables.bench(entries, device)))
    if not timed:
        return
    kernel_gains = [(entry["name"], tables.kernel_gain(entry["kernels"])) for entry in timed]
    step_gains = [(entry["name"], tables.step_gain(entry["training"])) for entry in trained]
    over_sag = [(entry["name"], _spmm_over_sag(entry["kernels"])) for entry in timed]
    picks = (entry["kernels"]["chosen"] for entry in timed)
    spmm_bars = [
        Bar([name, " ", tag("small", pick)], value, ratio(value), "chosen" if pick == "spmm" else "plain")
        for (name, value), pick in zip(over_sag, picks, strict=True)
    ]
    yield section(
        "Graphs compared",
        "The line on each chart is at 1.",
        tag(
            "div.columns.three",
            figure(
                f"Kernel speed over {tables.baseline_name(timed[0]['kernels'])}",
                _gains(kernel_gains),
                "Longer is better.",
            ),
            figure("Step speed over PyG", _gains(step_gains), "Longer is better.") if trained else None,
            figure(
                "SpMM's time, normalised to SAG", charts.bars(spmm_bars, 1), "The analyzer's choice follows each name."
            ),
        ),
    )


def _spmm_over_sag(kernels: Json) -> float | None:
    spmm, sag = (kernels["times"][name]["us"] for name in ("spmm", "sag"))
    return spmm / sag if spmm and sag else None


def _gains(gains: list[tuple[str, float | None]]) -> Markup:
    return charts.bars(
        [Bar(name, gain, ratio(gain), "loss" if (gain or 1) < 1 else "chosen") for name, gain in gains], 1
    )


def training_table(training: Json) -> Markup:
    rows = [
        [name, row["obstacle"] or duration(row["us"]), size(row["peak_bytes"]) if row["peak_bytes"] else "-"]
        for name, row in ((name, training[library]) for library, name in tables.LIBRARIES.items())
    ]
    widths = " → ".join(map(str, training["widths"]))
    return figure(f"Training, widths {widths}", table(tables.Table(["Layers", "Step", "Peak GPU memory"], rows)))
