"""Which reader a file needs. It is known by its content.

Readers of text are imported when they are needed, because they bring pyarrow with them.
"""

import re
import tempfile
import zipfile
from pathlib import Path

from . import archives
from .dataset import Dataset
from .errors import DatasetError
from .folders import read_folder, read_set, stem
from .formats import npz
from .formats.numpy_files import NPY_MAGIC, ZIP_MAGIC, is_npz
from .options import Options

_OTHER_FORMATS = {
    rb"\x80[\x02-\x05]": "a pickle, which is never run",
    rb"\x89HDF|MATLAB \d": "HDF5 or MATLAB data",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|!(?i:doctype)|html|graphml|gexf)": "XML or a web page",
    rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[\[{])': "JSON",
    rb"\s*(graph\s*\[|Creator \"|(?i:\*vertices) |(strict )?(di)?graph[^\n]*\{)": "GML, Pajek or DOT",
    rb"(c( [^\n]*)?\r?\n)*p (sp|edge|col) \d+ \d+": "DIMACS",
    rb"t (# )?\d+[ \d]*\r?\nv \d+ ": "a list of graphs in gSpan's format",
    rb"version https://git-lfs": "a Git LFS pointer, not the data (git lfs pull fetches that)",
}


def read_path(path: Path, options: Options) -> Dataset:
    if path.is_dir():
        return read_folder(path, options, _read_file)
    if not path.is_file():
        raise DatasetError(f"{path} is not a regular file. Save the stream to a file first.")
    # Given with a file of nodes, one of these is a plain list of edges.
    is_edge_list = (options.features or options.labels) and path.name.endswith((".cites", "out1_graph_edges.txt"))
    return (None if is_edge_list else read_set(path, options)) or _read_file(path, options)


def _read_file(path: Path, options: Options) -> Dataset:
    with path.open("rb") as file:
        start = file.read(256)
    for pattern, what in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise _unreadable(path, what)
    if start.startswith(NPY_MAGIC):
        data = npz.read_array(path, options)
    elif start.startswith(ZIP_MAGIC) and is_npz(path):
        data = npz.read(path, options)
    elif start.startswith(ZIP_MAGIC) or archives.is_tar(path):
        return _read_archive(path, options)
    else:
        from .formats import edge_list, text_files

        data = (edge_list if start.startswith(b"PAR1") else text_files).read(path, options)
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
            return read_folder(folder, options, _read_file)
        except DatasetError as error:
            raise DatasetError(str(error).replace(str(folder), str(path))) from error
