"""Which files of a folder make a data set. Those that do not are named in a note."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np

from . import arrays
from .dataset import Dataset
from .errors import DatasetError, listed, show
from .formats.numpy_files import read_npy
from .options import Options

_SUFFIXES = re.compile(r"(\.(gz|bz2|xz|zst|zip|tar|tgz|txt|csv|tsv|mtx|npz|npy|parquet|edges|el))+$", re.IGNORECASE)
_NOT_DATA = re.compile(r"\.|__MACOSX$|readme|licen[cs]e|.*\.(md|html|pdf)$", re.IGNORECASE)
_MAX_DEPTH = 3  # as in PyG's Cora/raw, or an archive's own top folder
_SPLITS = {"train": 0, "dev": 1, "val": 1, "valid": 1, "test": 2}
# By the stems of their names, the likeliest first. MUSAE's table of nodes is its "target".
_FURTHER_FILES = {
    "features": ("features", "node_features", "nodes", "x", r".*[\W_]nodes\W?", r"(.*_)?target"),
    "labels": ("labels", "node_labels", "y"),
    "split": ("split", "splits"),
}
_GRAPH_FILES = (r".*(edges?|edge_?list)\W?", r"out\..+", r"ratings?(\.dat)?|u\.data")  # KONECT's; MovieLens's


@dataclass(frozen=True)
class _Set:
    """A format of several files. In each name, ``\\1`` and ``\\2`` are what the pattern `given` captured."""

    given: str  # the files that stand for the whole set
    main: str
    needs: str
    reads: str
    reader: str  # "module.function", imported when needed, since readers of text bring pyarrow with them


_PLANETOID = r"(graph|(all|t)?[xy]|test\.index)"
_TU = r"(A|graph_indicator|(node|edge|graph)_(labels|attributes))"
_OGB = r"(edge|num-(node|edge)-list|(node|edge)-feat|(node|graph)-label|edge_(weight|reltype))\.csv(\.gz)?"
_GEOM_GCN = ("out1_graph_edges.txt", "out1_node_feature_label.txt")
_SETS = (
    _Set(rf"(ind\..+)\.{_PLANETOID}", r"\1.graph", r"\g<0>", rf"\1\.{_PLANETOID}", "planetoid.read"),
    _Set(r"reddit_graph\.npz", r"\g<0>", "reddit_data.npz", r"reddit_(graph|data)\.npz", "dgl.read_reddit"),
    _Set(r"train_graph\.json", r"\g<0>", "train_feats.npy", r"(train|valid|test)_.*\.(json|npy)", "dgl.read_ppi"),
    _Set(r"(.+)_A(\.txt.*)", r"\g<0>", r"\1_graph_indicator\2", rf"\1_{_TU}\2", "tudataset.read"),
    _Set(r"num-node-list\.csv(\.gz)?", r"\g<0>", r"\g<0>", _OGB, "ogb.read"),
    _Set("|".join(_GEOM_GCN), *_GEOM_GCN, "|".join(_GEOM_GCN) + r"|.*_split_.*\.npz", "node_folders.read_geom_gcn"),
    _Set(r"(.+)\.(cites|content)", r"\1.cites", r"\1.content", r"\1\.(cites|content)", "node_folders.read_linqs"),
)

FileReader = Callable[[Path, Options], Dataset]


def stem(path: Path) -> str:
    return _SUFFIXES.sub("", path.name) or path.name


def _set_of(path: Path) -> _Set | None:
    """The set that `path` belongs to, with its names filled in."""
    for each in _SETS:
        if (found := re.fullmatch(each.given, path.name)) and path.with_name(found.expand(each.needs)).is_file():
            reads = each.reads
            for number, captured in enumerate(found.groups(""), 1):
                reads = reads.replace(f"\\{number}", re.escape(captured))
            return replace(each, main=found.expand(each.main), reads=reads)
    return None


def read_set(path: Path, options: Options) -> Dataset | None:
    """The data set that `path` stands for, if it is a file of a format that has several."""
    if (each := _set_of(path)) is None:
        return None
    main = path.with_name(each.main)
    module, function = each.reader.split(".")
    return getattr(import_module(f".formats.{module}", __package__), function)(main, options)


def read_folder(folder: Path, options: Options, read_file: FileReader, depth: int = 0) -> Dataset:
    entries = sorted(path for path in folder.iterdir() if not _NOT_DATA.match(path.name))
    data, used = _read(folder, entries, options, read_file, depth)
    given = [path.resolve() for purpose in _FURTHER_FILES for path in options.files(purpose)]
    if unread := [show(path.name) for path in entries if path not in used and path.resolve() not in given]:
        data.notes.append(f"Not read in {folder.resolve().name}: {listed(unread)}.")
    return data


def _read(
    folder: Path, entries: list[Path], options: Options, read_file: FileReader, depth: int
) -> tuple[Dataset, list[Path]]:
    """(the data set, the entries that it is from)"""
    files = [path for path in entries if path.is_file()]
    if any(path.name.startswith(("num-node-dict", "triplet-type-list")) for path in files):
        raise DatasetError(f"{folder} is one of OGB's heterogeneous graphs. Load a relation's edge.csv.gz instead.")
    sets = {folder / each.main: each.reads for each in map(_set_of, files) if each}
    if len(sets) > 1:
        raise _several(folder, list(sets))
    for main, reads in sets.items():
        if data := read_set(main, options):
            return data, [path for path in files if re.fullmatch(reads, path.name)]
    inner = folder / "raw" if (folder / "raw").is_dir() else entries[0] if len(entries) == 1 and not files else None
    if inner and inner.is_dir() and depth < _MAX_DEPTH:
        return read_folder(inner, options, read_file, depth + 1), [inner, folder / "split"]  # OGB's

    by_stem = {stem(path).lower(): path for path in files}
    for suffix in "2id", "":  # OpenKE's first
        splits = {code: by_stem[name + suffix] for name, code in _SPLITS.items() if name + suffix in by_stem}
        if 0 in splits and "edges" not in by_stem:
            from .formats import text_files, triples

            if not suffix:
                return text_files.read_splits(splits, options), [*splits.values()]
            entities, relations = names = by_stem.get("entity2id"), by_stem.get("relation2id")
            return triples.read_openke(splits, entities, relations, options), [*splits.values(), *filter(None, names)]
    return _read_loose_files(folder, entries, options, read_file)


def _read_loose_files(
    folder: Path, entries: list[Path], options: Options, read_file: FileReader
) -> tuple[Dataset, list[Path]]:
    """One graph file, perhaps with features, labels, a split and node types beside it."""

    def named(patterns: tuple[str, ...], among: list[Path]) -> list[Path]:
        matches = ([path for path in among if re.fullmatch(pattern, stem(path).lower())] for pattern in patterns)
        return next(filter(None, matches), [])

    files, types = [path for path in entries if path.is_file()], folder / "node_types.npy"
    further = {what: found[-1] for what, names in _FURTHER_FILES.items() if (found := named(names, files))}
    graphs = [path for path in files if path not in (*further.values(), types)]
    graphs = named(_GRAPH_FILES, graphs) or graphs
    if len(graphs) != 1:
        raise _several(folder, graphs or entries)
    data = read_file(graphs[0], options)
    if stem(graphs[0]).lower() in ("edges", "edge", "edgelist", "edge_list", "graph"):
        data.name = folder.resolve().name
    if types.is_file():
        codes = arrays.with_rows(read_npy(types), data.num_nodes, "the node types", types)
        data.node_type = arrays.tensor(arrays.indices(codes, 2**31, "the node types", types), np.int64)
        data.notes.append(f"Node types are from {types.name}.")
    if further := {what: path for what, path in further.items() if getattr(options, what) is None}:
        from .nodes.files import attach

        attach(data, list(further.items()), options)
    return data, [*graphs, types, *further.values()]


def _several(folder: Path, paths: list[Path]) -> DatasetError:
    if not paths:
        return DatasetError(f"{folder} has no data in it.")
    return DatasetError(f"{folder} holds {show(', '.join(p.name for p in paths), 200)}. Give the path of one graph.")
