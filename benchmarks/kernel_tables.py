"""The tables of single kernels."""

from collections.abc import Callable
from statistics import geometric_mean

from figures import Row, card, cell, mean, ratio, read, table, with_peers
from suite import CLASSES

PUBLISHED = "cusparse", "rode", "sputnik", "gespmm", "gnnadvisor", "voltrix"
SCORES = {"gatv2": "GATv2", "dot": "Dot product", "additive": "Additive"}
PRECISIONS = {"f32": "float32", "f16": "float16", "fp32": "float32", "tf32": "TF32", "bf16": "bfloat16"}


def is_generated(row: Row) -> bool:
    return row["graph"].endswith("~")


def over_cusparse(row: Row) -> float | None:
    return ratio(row, "gcn", "cusparse")


def over_best_published(row: Row) -> float | None:
    """An estimate: the peers were timed in another run, so each side is taken over its own run's cuSPARSE."""
    if not (peers := row["peers"]):
        return None
    return row["cusparse"] / row["gcn"] * min(peers[name] for name in PUBLISHED if name in peers) / peers["cusparse"]


def over_turbo_gnn(row: Row, part: str) -> float | None:
    return row["peers"] and row["peers"][f"peer_{part}"] / row[part]


def aggregation() -> str:
    rows = with_peers("aggregate", "graph", "width")
    real = [row for row in rows if not is_generated(row)]
    groups = {name: [row for row in real if row["graph"] in graphs] for name, graphs in CLASSES.items()}
    groups |= {"**Real**": real, "**Generated**": list(filter(is_generated, rows)), "**All**": rows}
    figures: tuple[Callable[[Row], float | None], ...] = (
        over_cusparse,
        lambda row: ratio(row, "weighted", "cusparse"),
        over_best_published,
    )

    def line(name: str, group: list[Row]) -> list[str]:
        graphs = "" if name in ("**Real**", "**All**") else ", ".join(dict.fromkeys(row["graph"] for row in group))
        return [name, graphs, *(mean(map(figure, group), name not in CLASSES) for figure in figures)]

    header = f"On an {card('aggregate')}|Graphs|Over cuSPARSE|With arbitrary weights|Over the best published"
    text = table(header, [line(name, group) for name, group in groups.items() if group], text_columns=2)
    auto = mean((min(row["forced"].values()) / row["gcn"] for row in rows if row["forced"]), True)
    return f"{text}\n\n`auto` is {auto} the best forced kernel." if auto else text


def attention() -> str:
    groups: dict[str, list[Row]] = {}
    for row in with_peers("attention", "graph", "score", "form", "heads"):
        groups.setdefault(f"{SCORES[row['score']]}, {PRECISIONS[row['form']]}", []).append(row)

    def cells(rows: list[Row], part: str) -> list[str]:
        return [
            cell(geometric_mean(row[part] for row in rows)),
            mean((over_turbo_gnn(row, part) for row in rows), True),
        ]

    lines = [[name, *cells(rows, "forward"), *cells(rows, "both")] for name, rows in groups.items()]
    return table(f"On an {card('attention')}|Forward, µs|Over Turbo-GNN|With backward, µs|Over Turbo-GNN", lines)


def dense() -> str:
    rows = read("dense", "shape", "form")

    def line(form: str) -> list[str]:
        own = [row for row in rows if row["form"] == form]
        gains = ([ratio(row, f"gcnrt_{part}", part) for row in own] for part in ("forward", "weight_grad"))
        return [PRECISIONS[form], *(mean(each, True) for each in gains)]

    forms = dict.fromkeys(row["form"] for row in rows)
    return table(f"On an {card('dense')}|Forward|The weight's gradient", map(line, forms))


def sweep() -> str:
    rows = read("sweep", "form", "rows")
    forms = list(dict.fromkeys(row["form"] for row in rows))
    figures: dict[str, Callable[[Row], float | None]] = {
        "The best single level, where the last wave is under half full": lambda row: (
            ratio(row, "scheduled", "one_level") if row["fill"] < 0.5 else None
        ),
        "cuBLAS": lambda row: ratio(row, "scheduled", "cublas"),
    }
    lines = [
        [name, *(mean((figure(row) for row in rows if row["form"] == form), True) for form in forms)]
        for name, figure in figures.items()
    ]
    return table("|".join([f"The chosen plan on an {card('sweep')}, over", *forms]), lines)
