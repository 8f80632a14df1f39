"""The pictures. Bars are HTML, so that their labels wrap and stay legible on a narrow screen."""

import math
from collections import defaultdict
from typing import NamedTuple

from markupsafe import Markup

from gcnrt.profiling.parts import LABELS, Part
from gcnrt.profiling.report.markup import Content, tag
from gcnrt.profiling.trace import Json
from gcnrt.units import counted, duration, ratio, share

SHADES = 6
LABELLED_SHARE = 0.07  # A narrower piece of a bar has no room for its figure.
LONGEST_BAR = 8  # Times the mark.
SLOWEST_SHADE = 2.0  # Times the best.


class Bar(NamedTuple):
    label: Content
    length: float | None
    figure: str
    style: str = "plain"  # Or "chosen", "baseline" or "loss".


def _width(fraction: float) -> str:
    return f"width:{100 * fraction:.2f}%"


def stack(times: dict[str, float], full_us: float, labelled: bool = False) -> Markup:
    """One bar of parts, on a scale where `full_us` is the whole width."""
    pieces = (
        tag(
            f"span.{Part(part)}",
            share(us / full_us) if labelled and us / full_us >= LABELLED_SHARE else None,
            style=_width(us / full_us),
            title=f"{LABELS[Part(part)]}: {duration(us)}",
        )
        for part, us in times.items()
    )
    return tag("div.stack.tall" if labelled else "div.stack", pieces)


def legend(times: dict[str, float], full_us: float) -> Markup:
    items = (
        tag(
            "li",
            tag(f"i.{Part(part)}"),
            tag("span", LABELS[Part(part)]),
            tag("b", duration(us)),
            tag("em", share(us / full_us)),
        )
        for part, us in times.items()
    )
    return tag("ul.legend", items)


def bars(rows: list[Bar], mark: float | None = None) -> Markup:
    """Bars from zero, with a line across them at `mark`. A bar that would dwarf the rest fades out."""
    longest = max([*(row.length or 0 for row in rows), mark or 0]) or 1
    longest = min(longest, LONGEST_BAR * mark) if mark else longest
    line = None if mark is None else tag("i.mark", style=f"left:{100 * mark / longest:.2f}%")

    def cells(row: Bar) -> Content:
        if row.length is None:
            return tag("span.label", row.label), tag("span.absent", row.figure)
        bar = tag(
            f"span.{row.style}{'.cut' if row.length > longest else ''}", style=_width(min(row.length / longest, 1))
        )
        return tag("span.label", row.label), tag("div.stack", bar, line), tag("span.number", row.figure)

    return tag("div.bars", map(cells, rows))


def adjacency(counts: list[list[int]]) -> Markup:
    """Cells are shaded by the logarithm of their edges, and all cells of one shade are one path."""
    fullest = max(map(max, counts))
    paths = defaultdict(list)
    for y, row in enumerate(counts):
        for x, count in enumerate(row):
            if count:
                paths[math.ceil(SHADES * math.log1p(count) / math.log1p(fullest))].append(f"M{x} {y}h1v1h-1z")
    shapes = (tag("path", d="".join(cells), opacity=(shade / SHADES) ** 1.6) for shade, cells in paths.items())
    box = f"0 0 {len(counts[0])} {len(counts)}"
    return tag(
        "svg.adjacency", shapes, viewBox=box, preserveAspectRatio="none", role="img", aria_label="Adjacency matrix"
    )


def histogram(bins: list[tuple[int, int]]) -> Markup:
    """Each bin is (its largest degree, its nodes). Heights are logarithmic, so that the few hubs show."""
    width, height, left, top, bottom = 340, 300, 38, 10, 24
    decades = max(1, math.ceil(math.log10(max([1, *(nodes for _, nodes in bins)]))))
    pitch, floor = (width - left) / len(bins), height - bottom

    def y_of(nodes: float) -> float:
        return floor - (floor - top) * (math.log10(nodes) + 0.3) / (decades + 0.3)

    shapes = []
    for y, count in ((y_of(10**decade), 10**decade) for decade in range(decades + 1)):
        shapes += [
            tag("line", x1=left, x2=width, y1=y, y2=y),
            tag("text", _short(count), x=left - 6, y=y + 4, text_anchor="end"),
        ]
    for index, (largest, nodes) in enumerate(bins):
        x = left + index * pitch
        if nodes:
            hint = tag("title", f"{counted(nodes, 'node')} of degree {largest // 2 + 1 if largest else 0} to {largest}")
            shapes.append(tag("rect", hint, x=x + 1, y=y_of(nodes), width=pitch - 2, height=floor - y_of(nodes)))
        if index % math.ceil(len(bins) / 10) == 0:
            shapes.append(tag("text", _short(largest), x=x + pitch / 2, y=height - 8, text_anchor="middle"))
    return tag("svg.histogram", shapes, viewBox=f"0 0 {width} {height}", role="img", aria_label="Nodes by degree")


def _short(count: int) -> str:
    return f"{count // 10**6}M" if count >= 10**6 else f"{count // 1000}k" if count >= 1000 else f"{count:d}"


def heat_map(tuning: Json) -> Markup:
    """Each cell is a time over the best one. The analyzer's settings are outlined."""
    best = min((us for row in tuning["us"] for us in row if us), default=1)
    chosen = tuning["chosen"]["threads_per_block"], tuning["chosen"]["group_size"]

    def cell(us: float | None, is_chosen: bool) -> Markup:
        if not us:
            return tag("td", "-")
        shade = min(SHADES - 1, int(SHADES * math.log(us / best) / math.log(SLOWEST_SHADE)))
        return tag(f"td.heat{shade}{'.picked' if is_chosen else ''}", ratio(us / best), title=duration(us))

    head = tag("tr", tag("th", "Group"), (tag("th", str(size)) for size in tuning["group_sizes"]))
    rows = (
        tag(
            "tr",
            tag("th", "CPU" if threads is None else str(threads)),
            map(cell, row, [(threads, size) == chosen for size in tuning["group_sizes"]]),
        )
        for threads, row in zip(tuning["threads_per_block"], tuning["us"], strict=True)
    )
    return tag("table.heat", head, rows)
