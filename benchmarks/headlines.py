"""The README's table: each figure's mean, beside its weakest case."""

from collections.abc import Callable, Iterator

from figures import Row, card, cell, mean, ratio, read, table, with_peers
from kernel_tables import is_generated, over_cusparse, over_turbo_gnn
from step_tables import memory_saving

Line = list[str]


def line(what: str, beside: str, rows: list[Row], figure: Callable[[Row], float | None], results: str) -> Line:
    """`what` may hold {}, for the number of models, graphs or shapes. Empty if no row has the figure."""
    cases = [(row.get("job") or row.get("graph") or row["shape"], figure(row)) for row in rows]
    if not (known := [(gain, name) for name, gain in cases if gain is not None]):
        return []
    (lowest, weakest), count = min(known), len({name for _, name in known})
    gains = mean(gain for gain, _ in known)
    return [what.format(count), beside, card(results), gains, f"{cell(lowest, suffix='×')} ({weakest})"]


def over_best_pyg(row: Row) -> float | None:
    return min(row["eager"], row["compiled"]) / row["gcnrt"] if "compiled" in row else None


def models(name: str = "whole_models") -> Iterator[Line]:
    rows = read(name, "job")
    yield line("A step of {} whole models under `gcnrt.compile`", "PyG", rows, lambda row: ratio(row, "gcnrt"), name)
    yield line("The same, {} models", "PyG eager or compiled, whichever is faster", rows, over_best_pyg, name)
    yield line("Times less memory, {} models", "PyG", rows, lambda row: memory_saving(row, "gcnrt"), name)


def layers(name: str = "train_step") -> Iterator[Line]:
    rows = read(name, "graph", "model")
    gcn, gat = ([row for row in rows if row["model"].startswith(family)] for family in ("gcn", "gat"))
    yield line("A step of bare GCN layers", "PyG", gcn, lambda row: ratio(row, "swap"), name)
    yield line("The same", "PyG with `cached=True`", gcn, lambda row: ratio(row, "swap", "cached"), name)
    yield line("A step of bare GAT layers", "PyG", gat, lambda row: ratio(row, "swap"), name)


def aggregation(name: str = "aggregate") -> Iterator[Line]:
    rows = read(name, "graph", "width")
    real = [row for row in rows if not is_generated(row)]
    yield line("One aggregation, {} real graphs", "cuSPARSE", real, over_cusparse, name)
    yield line("The same, {} generated graphs", "cuSPARSE", list(filter(is_generated, rows)), over_cusparse, name)


def attention(name: str = "attention") -> Iterator[Line]:
    rows = with_peers(name, "graph", "score", "form", "heads")
    real = [row for row in rows if row["form"] == "f32" and not is_generated(row)]
    what = "Attention with backward, {} real graphs"
    yield line(what, "Turbo-GNN", real, lambda row: over_turbo_gnn(row, "both"), name)


def dense(name: str = "dense") -> Iterator[Line]:
    rows = [row for row in read(name, "shape", "form") if row["form"] == "fp32"]
    yield line("One GEMM, {} shapes", "cuBLAS", rows, lambda row: ratio(row, "gcnrt_forward", "forward"), name)


def headlines() -> str:
    lines = [each for part in (models, layers, aggregation, attention, dense) for each in part() if each]
    return table("gcnrt|Over|On|Mean|Weakest", lines, text_columns=3)
