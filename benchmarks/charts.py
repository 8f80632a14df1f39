"""Draws docs/images from benchmarks/results. It needs matplotlib, and no GPU.

python benchmarks/charts.py
"""

from pathlib import Path

import matplotlib
from figures import card, read
from matplotlib.figure import Figure

IMAGES = Path(__file__).parent.parent / "docs" / "images"
OURS, OURS_PLAIN, THEIRS = "#0b62c4", "#e08a1e", "#9aa0a6"


def steps() -> Figure:
    """Each graph's bars are shares of PyG's, and are labelled with their own values."""
    rows = [row for row in read("train_step", "graph", "model") if row["model"] == "gcn3x256" and "eager" in row]
    rows.sort(key=lambda row: -row["eager"])
    figure = Figure(figsize=(8.5, 4.4), layout="constrained")
    panels = ("", "Time, ms", lambda us: f"{us / 1000:.1f}"), ("_mib", "Peak memory, MiB", lambda mib: f"{mib:,}")
    for axes, (suffix, title, label) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        for way, name, colour, shift in ("eager", "PyG", THEIRS, -0.2), ("swap", "gcnrt", OURS, 0.2):
            shares = [row[way + suffix] / row["eager" + suffix] for row in rows]
            bars = axes.barh([at + shift for at in range(len(rows))], shares, 0.4, color=colour, label=name)
            axes.bar_label(bars, [label(row[way + suffix]) for row in rows], padding=2, fontsize=7)
        axes.set(title=title, xlim=(0, 1.15), xticks=[], ylim=(len(rows) - 0.4, -0.6))
        axes.set_yticks(range(len(rows)), [row["graph"] for row in rows])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(f"A training step of three GCN layers of width 256, on an {card('train_step')}")
    return figure


def sweep() -> Figure:
    rows = read("sweep", "form", "rows")
    forms = list(dict.fromkeys(row["form"] for row in rows))
    figure, width = Figure(figsize=(8.5, 3.4), layout="constrained"), rows[0]["width"]
    lines = (
        ("scheduled", "chosen plan", OURS),
        ("one_level", "best single level", OURS_PLAIN),
        ("cublas", "cuBLAS", THEIRS),
    )
    for axes, form in zip(figure.subplots(1, len(forms), squeeze=False)[0], forms, strict=True):
        own = [row for row in rows if row["form"] == form]
        for key, name, colour in lines:
            rates = [2e-6 * row["rows"] * width**2 / row[key] for row in own]
            axes.plot([row["rows"] / 1000 for row in own], rates, color=colour, label=name)
        axes.set(title=form, xlabel="M, thousands", ylabel="TFLOP/s", ylim=0)
    axes.legend(loc="lower right", frameon=False)
    figure.suptitle(f"M × {width} × {width} on an {card('sweep')}")
    return figure


def main() -> None:
    for draw in steps, sweep:
        figure = draw()
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gcnrt"}):
            figure.savefig(IMAGES / f"{draw.__name__}.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
