"""The sections about a profiled step."""

from markupsafe import Markup

from gcnrt.profiling import tables
from gcnrt.profiling.report import charts
from gcnrt.profiling.report.markup import Content, figure, section, table, tag
from gcnrt.profiling.trace import Json
from gcnrt.units import duration, ratio


def tiles(profile: Json, device: Json) -> Markup:
    facts = tables.profile_facts(profile, device).items()
    return tag(
        "div.tiles", (tag("div", tag("span", name), tag("b", value), tag("small", why)) for name, (value, why) in facts)
    )


def maxk(comparison: Json) -> Markup:
    (gain, times), (limit, basis) = tables.maxk_facts(comparison).values()
    rows = [
        charts.Bar("ReLU", 1, ratio(1), "baseline"),
        charts.Bar(f"MaxK, k = {comparison['k']}", comparison["speed_up"], gain, "chosen"),
        charts.Bar("Amdahl limit", comparison["amdahl_limit"], limit),
    ]
    lead = (
        "Both models have the same size, and were timed in turns without the profiler. The limit is the speed-up if "
        "the aggregations that MaxK makes sparse took no time, and all else stayed as it is."
    )
    caption = f"With MaxK, {times}. For the limit, {basis}."
    return section("MaxK beside ReLU", lead, figure("Speed of a training step", charts.bars(rows), caption))


def decomposition(profile: Json) -> Markup:
    lead = "Each moment is counted once. The remainder is what no module, operator or range covers."
    if profile["gpu"]:
        lead = f"The host and the GPU work side by side, so each bar is the whole time. {lead}"
    step_us = profile["step_us"]
    figures = (
        figure(name, [charts.stack(line["parts"], step_us, labelled=True), charts.legend(line["parts"], step_us)])
        for name, line in tables.timelines(profile).items()
    )
    return section("Where the time goes", lead, tag("div.timelines", figures))


def layers(profile: Json) -> Markup:
    lines = tables.timelines(profile).items()
    numbers = (figure(name, table(tables.by_layer(line))) for name, line in lines)
    return section(
        "By layer",
        "The colours are those above. A graph layer includes the modules inside it.",
        tag("div.columns", (figure(name, _layer_bars(line)) for name, line in lines)),
        tag("details", tag("summary", "The numbers"), numbers),
    )


def _layer_bars(timeline: Json) -> Markup:
    rows = tables.layer_rows(timeline)
    longest = max((sum(row["parts"].values()) for row in rows), default=0) or 1

    def cells(row: Json) -> Content:
        label = tag("span.label", row["layer"], " ", tag("small", row["direction"]))
        return label, charts.stack(row["parts"], longest), tag("span.number", duration(sum(row["parts"].values())))

    return tag("div.bars", map(cells, rows))


def primitives(profile: Json, device: Json) -> Content:
    calls, reasons = tables.primitives(profile, device), tables.graph_layers(profile)
    if not calls.rows and not reasons.rows:
        return None
    lead = (
        "GB/s counts what any kernel must move: the operands, the result and the graph, once each. Gathered GB/s "
        "counts the rows that every edge loads, so caches can lift it above the device's bandwidth."
    )
    return section("Primitives", lead if calls.rows else None, (table(each) for each in (calls, reasons) if each.rows))
