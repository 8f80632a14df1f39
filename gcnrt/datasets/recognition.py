"""Which reader a file or folder needs. A file is known by its content, and a folder by the files in it.

Readers of text are imported when they are needed, because they bring pyarrow with them.
"""

import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from . import archives, arrays
from .dataset import Dataset
from .errors import DatasetError, show
from .formats import dgl, npz, planetoid
from .formats.numpy_files import NPY_MAGIC, ZIP_MAGIC, is_npz, read_npy
from .options import Options

_SUFFIXES = re.compile(r"(\.(gz|bz2|xz|zst|zip|tar|tgz|txt|csv|tsv|mtx|npz|npy|parquet|edges|el))+$", re.IGNORECASE)
_NOT_DATA = re.compile(r"\.|__MACOSX$|readme|licen[cs]e|.*\.(md|html|pdf)$", re.IGNORECASE)
_MAX_DEPTH = 3  # as in PyG's Cora/raw, or an archive's own top folder
_FURTHER_FILES = {
    "features": ("features", "node_features", "nodes", "x"),
    "labels": ("labels", "node_labels", "y"),
    "split": ("split", "splits"),
}
_OTHER_FORMATS = {
    rb"\x80[\x02-\x05]": "a pickle, which is never run",
    rb"\x89HDF|MATLAB \d": "HDF5 or MATLAB data",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|!(?i:doctype)|html|graphml|gexf)": "XML or a web page",
    rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[\[{])': "JSON",
    rb"\s*(graph\s*\[|Creator \"|(?i:\*vertices) |(strict )?(di)?graph[^\n]*\{)": "GML, Pajek or DOT",
    rb"(c( [^\n]*)?\r?\n)*p (sp|edge|col) \d+ \d+": "DIMACS",
    rb"version https://git-lfs": "a Git LFS pointer, not the data (git lfs pull fetches that)",
}


def stem(path: Path) -> str:
    return _SUFFIXES.sub("", path.name) or path.name


def read_path(path: Path, options: Options) -> Dataset:
    if path.is_dir():
        return _read_folder(path, options, depth=0)
    if not path.is_file():
        raise DatasetError(f"{path} is not a regular file. Save the stream to a file first.")
    return _read_part_of_folder(path, options) or _read_file(path, options)


def _read_part_of_folder(path: Path, options: Options) -> Dataset | None:
    """The data set whose main file `path` is, if it is that of a format with several files."""
    name = path.name
    if found := re.fullmatch(r"(ind\..+)\.(graph|(all|t)?[xy]|test\.index)", name):
        return planetoid.read(path.with_name(f"{found[1]}.graph"))
    if name == "reddit_graph.npz" and path.with_name("reddit_data.npz").is_file():
        return dgl.read_reddit(path)
    if name == "train_graph.json" and path.with_name("train_feats.npy").is_file():
        return dgl.read_ppi(path)
    if (found := re.fullmatch(r"(.+)_A(\.txt.*)", name)) and path.with_name(
        f"{found[1]}_graph_indicator{found[2]}"
    ).exists():
        from .formats import tudataset

        return tudataset.read(path, options)
    if name in ("num-node-list.csv", "num-node-list.csv.gz"):
        from .formats import ogb

        return ogb.read(path, options)
    return None


def _read_file(path: Path, options: Options) -> Dataset:
    with path.open("rb") as file:
        start = file.read(256)
    for pattern, what in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise _unreadable(path, what)
    if start.startswith(NPY_MAGIC):
        data = npz.read_edge_array(path)
    elif start.startswith(ZIP_MAGIC) and is_npz(path):
        data = npz.read(path, options)
    elif start.startswith(ZIP_MAGIC) or archives.is_tar(path):
        return _read_archive(path, options)
    else:
        from .formats import edge_list, matrix_market

        is_matrix = not start.startswith(b"PAR1") and matrix_market.has_banner(path, options)
        if not is_matrix and ".mtx" in path.name.lower() and options.source is None and not options.skip_rows:
            raise DatasetError(
                f"{path}, line 1: the %%MatrixMarket banner is missing, so sizes and symmetry are unknown. "
                "Add it, or pass source=1 (and skip_rows= for a size line) to read the file as an edge list."
            )
        data = (matrix_market if is_matrix else edge_list).read(path, options)
    data.name = stem(path)
    return data


def _unreadable(path: Path, what: str) -> DatasetError:
    return DatasetError(f"{path} is {what}. Save the edges as CSV, Parquet, Matrix Market or .npz.")


def _read_archive(path: Path, options: Options) -> Dataset:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = {Path(name).name for name in archive.namelist()}
        if names & {"[Content_Types].xml", "mimetype"}:
            raise _unreadable(path, "a spreadsheet or another office document")
        if "data.pkl" in names:
            raise _unreadable(path, "a pickle from torch.save, which is never run")
    with tempfile.TemporaryDirectory(prefix="gcnrt-") as scratch:
        folder = Path(scratch, stem(path))
        folder.mkdir()
        archives.unpack(path, folder)
        try:
            return _read_folder(folder, options, depth=0)
        except DatasetError as error:
            raise DatasetError(str(error).replace(str(folder), str(path))) from error


def _read_folder(folder: Path, options: Options, depth: int) -> Dataset:
    entries = sorted(path for path in folder.iterdir() if not _NOT_DATA.match(path.name))
    files = [path for path in entries if path.is_file()]
    mains = [path for path in files if re.fullmatch(r"ind\..+\.graph|.+_A\.txt", path.name)]
    if len(mains) > 1:
        raise _several(folder, mains)
    if any(path.name.startswith(("num-node-dict", "triplet-type-list")) for path in files):
        raise DatasetError(f"{folder} is one of OGB's heterogeneous graphs. Load a relation's edge.csv.gz instead.")
    for path in files:
        if data := _read_part_of_folder(path, options):
            return data
    if (folder / "raw").is_dir() and depth < _MAX_DEPTH:
        return _read_folder(folder / "raw", options, depth + 1)

    by_stem = {stem(path).lower(): path for path in files}
    splits = {
        code: by_stem[n]
        for code, n in [(0, "train"), (1, "dev"), (1, "val"), (1, "valid"), (2, "test")]
        if n in by_stem
    }
    if 0 in splits and "edges" not in by_stem:
        from .formats import edge_list

        return edge_list.read_triples(splits, options)
    if not files and len(entries) == 1 and depth < _MAX_DEPTH:
        return _read_folder(entries[0], options, depth + 1)
    return _read_loose_files(folder, entries, by_stem, options)


def _read_loose_files(folder: Path, entries: list[Path], by_stem: dict[str, Path], options: Options) -> Dataset:
    """One graph file, perhaps with features, labels, a split and node types beside it."""
    further = {what: by_stem[n] for what, names in _FURTHER_FILES.items() for n in reversed(names) if n in by_stem}
    types = folder / "node_types.npy"
    graphs = [path for path in entries if path.is_file() and path not in (*further.values(), types)]
    graphs = [path for path in graphs if re.search(r"edges?$|edge_?list$", stem(path).lower())] or graphs
    if len(graphs) != 1:
        raise _several(folder, graphs or entries)
    data = _read_file(graphs[0], options)
    if stem(graphs[0]).lower() in ("edges", "edge", "edgelist", "edge_list", "graph"):
        data.name = folder.resolve().name
    if types.is_file():
        codes = arrays.with_rows(read_npy(types), data.num_nodes, "the node types", types)
        data.node_type = arrays.tensor(arrays.indices(codes, 2**31, "the node types", types), np.int64)
        data.notes.append(f"Node types are from {types.name}.")
    if further := {what: path for what, path in further.items() if getattr(options, what) is None}:
        from .nodes.files import attach

        attach(data, list(further.items()), options)
    return data


def _several(folder: Path, paths: list[Path]) -> DatasetError:
    if not paths:
        return DatasetError(f"{folder} has no data in it.")
    return DatasetError(f"{folder} holds {show(', '.join(p.name for p in paths), 200)}. Give the path of one graph.")
