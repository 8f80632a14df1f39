"""A text file, compressed or not and in any encoding, as blocks of whole UTF-8 lines that end in a line feed."""

import bz2
import codecs
import gzip
import lzma
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from ..errors import DatasetError, blaming
from ..options import Options
from ..progress import progress_bar

FIRST_BLOCK_BYTES = 1 << 20  # small, since the layout is worked out from it and the file is then read again
BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 64 << 20

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass
class Block:
    data: bytes
    first_line: int  # from 1
    line_count: int


def read_blocks(path: Path, options: Options, notes: list[str]) -> Generator[Block, None, None]:
    line, utf8 = 1, _Utf8(path, notes)
    for data in _whole_lines(path, _transcoded(path, options, notes)):
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if (at := data.find(b"\0")) >= 0:
            raise DatasetError(
                f"{path}, line {line + data.count(10, 0, at)}: there is a zero byte, so this is not text, nor any "
                "other format that can be read. Save it as CSV, Parquet, Matrix Market or .npz."
            )
        data = data if data.isascii() else utf8.repair(data, line)
        count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))
        yield Block(data, line, count)
        line += count


def first_block(path: Path, options: Options) -> Block:
    """The top of the file."""
    blocks = read_blocks(path, Options(encoding=options.encoding, progress=False), [])
    try:
        return next(blocks, Block(b"", 1, 0))
    finally:
        blocks.close()


def _decompressed(file: BinaryIO) -> Any:
    magic = file.read(10)
    file.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if magic.startswith(b"BZh") and magic[4:] == b"1AY&SY":
        return bz2.open(file)
    if magic.startswith(b"\xfd7zXZ"):
        return lzma.open(file)
    if magic.startswith(b"\x28\xb5\x2f\xfd"):
        return pa.CompressedInputStream(file, "zstd")
    return file


def _encoding(start: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte of digits and separators.
    even, odd = start[0:200:2], start[1:200:2]
    for high, low, encoding in (odd, even, "utf-16-le"), (even, odd, "utf-16-be"):
        if 2 * high.count(0) > len(high) and 0 not in low:
            return encoding
    return "utf-8"


def _transcoded(path: Path, options: Options, notes: list[str]) -> Iterator[bytes]:
    with path.open("rb") as file, progress_bar(f"Reading {path.name}", path.stat().st_size, options.progress) as done:
        stream = _decompressed(file)
        with blaming(path, "text"):
            chunk = stream.read(FIRST_BLOCK_BYTES)
        encoding = codecs.lookup(options.encoding or _encoding(chunk)).name
        decoder = None if encoding == "utf-8" else codecs.getincrementaldecoder(encoding)()
        if decoder:
            notes.append(f"{path.name} is in {encoding.upper()}.")
        while chunk:
            with blaming(path, f"{encoding.upper()} text"):
                text = decoder.decode(chunk).encode() if decoder else chunk
            yield text
            done(file.tell())
            with blaming(path, f"{encoding.upper()} text"):
                chunk = stream.read(BLOCK_BYTES)
                if decoder and not chunk:
                    decoder.decode(b"", final=True)


def _whole_lines(path: Path, chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        end = data.rfind(b"\n") + 1
        end = max(end, data.rfind(b"\r", end, -1) + 1)  # a final CR may be half of a CRLF
        if b'"' in data and data.count(b'"', 0, end) % 2:
            # Perhaps inside a quoted value that spans lines: stop before its line instead.
            end = data.rfind(b"\n", 0, data.rfind(b'"', 0, end)) + 1 or end
        if end:
            yield data[:end]
        rest = data[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise DatasetError(f"{path} has a line of over {MAX_LINE_BYTES >> 20} MiB. A table has a row on each line.")
    if rest := rest.rstrip(b"\x1a"):  # DOS's end-of-file mark
        yield rest if rest.endswith((b"\n", b"\r")) else rest + b"\n"


class _Utf8:
    """Lets UTF-8 through, and reads a file with none of its sequences as Windows-1252, which spreadsheets write."""

    def __init__(self, path: Path, notes: list[str]) -> None:
        self.path, self.notes = path, notes
        self.seen_utf8 = self.seen_windows = False

    def repair(self, data: bytes, line: int) -> bytes:
        try:
            if not self.seen_windows:
                data.decode()
                self.seen_utf8 = True
                return data.replace(codecs.BOM_UTF8, b"")  # files joined end to end have marks inside too
        except UnicodeDecodeError as error:
            if self.seen_utf8 or not data.decode(errors="ignore").isascii():
                raise self._unknown(data, line, error) from None
            self.seen_windows = True
            self.notes.append(f"{self.path.name} is not UTF-8 and was read as Windows-1252; encoding= names another.")
        try:
            return data.decode("cp1252").encode()
        except UnicodeDecodeError as error:
            raise self._unknown(data, line, error) from None

    def _unknown(self, data: bytes, line: int, error: UnicodeDecodeError) -> DatasetError:
        return DatasetError(
            f"{self.path}, line {line + data.count(10, 0, error.start)}: byte {data[error.start]:#04x} is not UTF-8. "
            "Save the file as UTF-8, or name its encoding with encoding=."
        )
