"""The tables of training steps."""

from collections.abc import Callable

from figures import Row, card, cell, mean, ratio, read, table


def memory(row: Row, way: str) -> int:
    return max(row[f"{way}_mib"], row.get(f"{way}_pool", 0), row.get(f"{way}_later", 0), 1)


def memory_saving(row: Row, way: str) -> float | None:
    return memory(row, "eager") / memory(row, way) if "eager" in row and way in row else None


def models() -> str:
    rows, ways = read("whole_models", "job"), ("compiled", "accelerated", "gcnrt", "captured")

    def line(row: Row) -> list[str]:
        gains = [cell(ratio(row, way), suffix="×") for way in ways]
        return [row["job"], cell(row["eager"], 1000), *gains, *(cell(memory(row, way)) for way in ("eager", "gcnrt"))]

    saving = mean(memory_saving(row, "gcnrt") for row in rows)
    means = ["**Mean**", "", *(mean(ratio(row, way) for row in rows) for way in ways), "", f"{saving} less"]
    header = "PyG, ms|`torch.compile`|`accelerate`|`gcnrt.compile`|With `capture`|PyG, MiB|`gcnrt.compile`, MiB"
    return table(f"Model, on an {card('whole_models')}|{header}", [*map(line, rows), means])


def starts() -> str:
    second = {row["job"]: row for row in read("second_start", "job")}

    def line(row: Row) -> list[str]:
        again = second[row["job"]]
        seconds = row.get("compiled_start"), row["gcnrt_start"], again["gcnrt_start"]
        return [row["job"], *map(cell, seconds), *(f"{again[f'{way}_error']:.1e}" for way in ("eager", "gcnrt"))]

    header = "`torch.compile`, s|`gcnrt.compile`, s|In a second process, s|PyG's error|gcnrt's error"
    return table(f"Model, on an {card('whole_models')}|{header}", map(line, read("whole_models", "job")))


def layers() -> str:
    rows = [row for row in read("train_step", "graph", "model") if "eager" in row]
    families = [[row for row in rows if row["model"].startswith(name)] for name in ("gcn", "gat")]
    figures: dict[str, Callable[[Row], float | None]] = {
        "PyG": lambda row: ratio(row, "swap"),
        "PyG with `cached=True`": lambda row: ratio(row, "swap", "cached"),
        "PyG's memory": lambda row: memory_saving(row, "swap"),
        "Compiled PyG as a CUDA graph, under `capture`": lambda row: ratio(row, "captured", "replayed"),
    }
    lines = [[name, *(mean(map(figure, family), True) for family in families)] for name, figure in figures.items()]
    return table(f"gcnrt on an {card('train_step')}, over|GCN|GAT", lines)


def layers_by_graph() -> str:
    lines: dict[str, list[str]] = {}
    for row in read("train_step", "graph", "model"):
        times = [cell(row.get(way), 1000) or "out of memory" for way in ("eager", "swap")]
        lines.setdefault(row["graph"], [row["graph"]]).extend(times)
    return table("Graph|GCN 2 × 16: PyG|gcnrt|GCN 3 × 256: PyG|gcnrt|GAT: PyG|gcnrt", lines.values())


def batches() -> str:
    rows = read("batches", "graphs_a_batch")
    lines = [[cell(row["graphs_a_batch"]), cell(row["eager"], 1000), cell(row["swap"], 1000)] for row in rows]
    return table(
        f"Molecules in a batch, on an {card('batches')}|PyG, ms|gcnrt",
        [*lines, ["**Mean**", "", mean(ratio(row, "swap") for row in rows)]],
    )
