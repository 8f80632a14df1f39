"""How long `gcnrt.datasets.load` takes on a large edge list. The target is 100 million edges in a minute on two cores.

python benchmarks/reading.py [--edges N] [--forms snap csv ...] [--folder DIR]

Each file is written to a temporary folder, read once while it is in the page cache, checked, and deleted.
"""

import argparse
import gzip
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from gcnrt.datasets import load

TARGET_SECONDS, TARGET_EDGES = 60, 100_000_000
EDGES_PER_NODE, BATCH_EDGES = 20, 2_000_000
FORMS = {
    "snap": "tabs, comments, ids with gaps",
    "gzip": "the same, compressed",
    "csv": "a header, commas, weights",
    "words": "tabs, ids that are words",
    "parquet": "two int64 columns",
}


def batches(edges: int) -> Iterator[np.ndarray]:
    """[2, n] ids in no order, with gaps, so that all must be renumbered."""
    rng = np.random.default_rng(0)
    for done in range(0, edges, BATCH_EDGES):
        yield 2 * rng.integers(max(edges // EDGES_PER_NODE, 2), size=(2, min(BATCH_EDGES, edges - done)))


def write(form: str, edges: int, path: Path) -> None:
    tables = (pa.table({"source": ids[0], "target": ids[1]}) for ids in batches(edges))
    if form == "parquet":
        with parquet.ParquetWriter(path, pa.schema({"source": pa.int64(), "target": pa.int64()})) as writer:
            for table in tables:
                writer.write_table(table)
        return
    style = csv.WriteOptions(include_header=False, delimiter="," if form == "csv" else "\t", quoting_style="none")
    with gzip.open(path, "wb", compresslevel=1) if form == "gzip" else path.open("wb") as file:
        file.write(b"source,target,weight\n" if form == "csv" else b"# Generated\n# FromNodeId\tToNodeId\n")
        for table in tables:
            if form == "csv":
                table = table.append_column("weight", [np.asarray(table["source"]) % 1000 / 1000])
            if form == "words":
                named = [pc.binary_join_element_wise("n", ids.cast(pa.string()), "") for ids in table.columns]
                table = pa.table(named, table.column_names)
            csv.write_csv(table, file, style)


def measure(form: str, edges: int, folder: str | None) -> float:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "edges")
        write(form, edges, path)
        start, cpu_start = time.perf_counter(), time.process_time()
        data = load(path)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        size = path.stat().st_size
    expected = next(batches(edges))[:, :1000]
    found = data.node_ids[data.edge_index[:, :1000].numpy()]
    assert data.num_edges == edges
    assert (found == (np.char.add("n", expected.astype(str)) if form == "words" else expected)).all()
    print(
        f"{form:8} {edges:,} edges, {size / 1e9:.2f} GB: {seconds:5.1f} s, {cpu_seconds:5.1f} s of CPU, "
        f"load average {os.getloadavg()[0]:.1f} on {len(os.sched_getaffinity(0))} cores ({FORMS[form]})",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--edges", type=int, default=TARGET_EDGES)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=["snap"])
    parser.add_argument("--folder", help="where to write the files, of up to 22 bytes an edge")
    arguments = parser.parse_args()
    slowest = max(measure(form, arguments.edges, arguments.folder) for form in arguments.forms)
    if arguments.edges == TARGET_EDGES and slowest > TARGET_SECONDS:
        sys.exit(f"Over the target of {TARGET_SECONDS} s.")


if __name__ == "__main__":
    main()
