"""Read rows of saved chains, which may be huge, still growing, or cut off in the middle of a row."""

import io
import itertools
import os
import warnings
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np

from niic.errors import InputError
from niic.state import Matrix, Vector

# The columns that follow the parameters.
LOG_POSTERIOR, ITERATION, ACCEPTED = -3, -2, -1

_BLOCK = 1 << 22
_LONG_STRIDE = 32  # rows; from here on, skipping them costs less than reading past them
_SHORT_OF = 0.98  # of the way to the next row wanted, since rows vary in length
_KEPT_BYTES = 1 << 22  # a process may hold many results, but only some hundreds of open files


class Chain(Protocol):
    """The whole rows that a chain held when it was opened."""

    size: int

    def take(self, rows: range) -> Matrix: ...


class ArrayChain:
    def __init__(self, rows: Matrix) -> None:
        self._rows, self.size = rows, len(rows)

    def take(self, rows: range) -> Matrix:
        return self._rows[rows.start : rows.stop : rows.step]


class _FileChain:
    """A chain is parsed when it is first used, by which time its file may have been replaced or deleted.

    So the bytes of a small file are kept, and a large file is kept open, which keeps its content alive.
    """

    def __init__(self, path: Path, columns: int, keep: bool) -> None:
        self._path, self._columns = path, columns
        self._content: bytes | None = None
        self._descriptor: int | None = None
        with opened(path) as file:
            if keep and os.fstat(file.fileno()).st_size <= _KEPT_BYTES:
                self._content = file.read()
            elif keep:
                self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor)
        self._mark, self._marked = 0, b""

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_descriptor": None}

    def _remember(self, file: BinaryIO, begin: int, end: int) -> None:
        """Note how the file ends: a resumed run keeps that, and another run does not."""
        self._mark = file.seek(max(begin, end - 256))
        self._marked = file.read(end - self._mark)

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        def source() -> BinaryIO:
            if self._content is not None:
                return io.BytesIO(self._content)
            return open(self._path if self._descriptor is None else os.dup(self._descriptor), "rb")

        with _blaming(self._path), source() as file:
            file.seek(self._mark)
            if file.read(len(self._marked)) != self._marked:
                raise InputError(
                    f"{self._path} has been rewritten since it was opened. Load the results again."
                )
            file.seek(0)
            yield file


class NpyChain(_FileChain):
    """The length comes from the file's size: a killed run may not have brought the header up to date.

    The number of columns comes from the header, if it is not given.
    """

    def __init__(self, path: Path, columns: int | None, keep: bool = True) -> None:
        super().__init__(path, columns or 1, keep)
        with self._opened() as file:
            if file.read(1):
                file.seek(0)
                np.lib.format.read_magic(file)
                shape, *_ = np.lib.format.read_array_header_1_0(file)
                self._columns = columns or shape[-1]
            self._begin, columns = file.tell(), self._columns
            self.size = (file.seek(0, os.SEEK_END) - self._begin) // (8 * columns)
            self._remember(file, self._begin, self._begin + 8 * columns * self.size)

    def take(self, rows: range) -> Matrix:
        # Not a memory map: that would end in a bus error if a resumed run cut the file back.
        taken, width = np.empty((len(rows), self._columns)), 8 * self._columns
        at_once = max(1, _BLOCK // (width * rows.step))
        with self._opened() as file:
            for i in range(0, len(rows), at_once):
                part = rows[i : i + at_once]
                length = (part[-1] - part[0] + 1) * width
                file.seek(self._begin + part[0] * width)
                block = np.frombuffer(file.read(length))
                taken[i : i + at_once] = block.reshape(length // width, self._columns)[:: rows.step]
        return taken


class TextChain(_FileChain):
    """The rows from byte `begin` on. If iterations are known to be `evenly` spaced, no row is counted."""

    def __init__(
        self, path: Path, columns: int, begin: int = 0, evenly: bool = False, keep: bool = True
    ) -> None:
        super().__init__(path, columns, keep)
        self._begin = begin
        with self._opened() as file:
            ending, end = read_ending(file, begin, 64 * columns + 4096)
            self._remember(file, begin, end)
            file.seek(begin)
            head = [line for line in itertools.islice(file, 2) if line.endswith(b"\n")]
            self._last = self._parse(ending.splitlines()[-1:])
            self.size, self._iterations = len(head), range(0)
            if len(head) == 2 and evenly:
                first, second = self._parse(head)[:, ITERATION].astype(int)
                self._iterations = range(first, int(self._last[0, ITERATION]) + 1, max(second - first, 1))
                self.size = len(self._iterations)
            elif len(head) == 2:
                self.size += sum(block.count(b"\n") for block in blocks(file))

    def take(self, rows: range) -> Matrix:
        if not rows:
            return np.empty((0, self._columns))
        with self._opened() as file:
            file.seek(self._begin)
            if rows.start == self.size - 1:
                return self._last
            if self._iterations and rows.step >= _LONG_STRIDE:
                taken = self._parse(self._stride(file, rows))
            else:
                taken = self._parse(itertools.islice(file, rows.start, rows.stop, rows.step))
            due = self._iterations[rows.start : rows.stop : rows.step]
            shifted = (
                due
                and taken.size
                and not np.array_equal(taken[:, ITERATION], np.arange(due.start, due.stop, due.step))
            )
            if len(taken) < len(rows) or shifted or (np.diff(taken[:, ITERATION]) <= 0).any():
                raise ValueError("rows are missing or out of order")
        return taken

    def _stride(self, file: BinaryIO, rows: range) -> Iterator[bytes]:
        """Yield these rows, skipping most bytes between them. A row's iteration says which it is."""
        first, step = self._iterations.start, self._iterations.step
        line, at = file.readline(), 0
        length = float(len(line))
        for row in rows:
            place, seen = file.tell(), at
            if row - at >= _LONG_STRIDE:
                file.seek(place + int((row - at - 3) * length * _SHORT_OF))
                _, landed = file.readline(), file.readline()
                fields = landed.split()
                seen = (int(fields[ITERATION]) - first) // step if len(fields) == self._columns else -1
                if at < seen <= row:
                    line = landed
                else:  # the rows have become shorter, so they are counted
                    seen = at
                    file.seek(place)
            if row > seen:
                line = next(itertools.islice(file, row - seen - 1, None), b"")
            length, at = (file.tell() - place) / (row - at) if row > at else length, row
            yield line

    def _parse(self, lines: Iterable[bytes]) -> Matrix:
        rows = parse(lines)
        if rows.size and rows.shape[1] != self._columns:
            raise ValueError(f"a row has {rows.shape[1]} columns, not {self._columns}")
        return rows


def rows_through(chain: Chain, iteration: int) -> int:
    """Return how many rows of a chain with evenly spaced iterations were made by `iteration`."""
    if chain.size == 0:
        return 0
    first, last = (int(chain.take(range(i, i + 1))[0, ITERATION]) for i in (0, chain.size - 1))
    if not first <= iteration < last:
        return 0 if iteration < first else chain.size
    return (iteration - first) * (chain.size - 1) // (last - first) + 1


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file of a results folder, and report whatever is wrong with it by name."""
    with _blaming(path), open(path, "rb") as file:
        yield file


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"{path} is damaged, or was changed while it was read: {str(error).split(';')[0].rstrip('.')}. "
            "If the run is in progress, try again; otherwise restore the file from a copy."
        ) from error


def blocks(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(_BLOCK), b"")


def parse(lines: Iterable[bytes]) -> Matrix:
    with warnings.catch_warnings(action="ignore"):  # that there are no rows
        return np.loadtxt(lines, ndmin=2, comments=None)


def read_ending(file: BinaryIO, begin: int, length: int) -> tuple[bytes, int]:
    """Return the whole lines among the last `length` bytes that follow byte `begin`, and where they end."""
    start = file.seek(max(begin, file.seek(0, os.SEEK_END) - length))
    text = file.read(length)
    end = text.rfind(b"\n") + 1
    return text[0 if start == begin else text.find(b"\n") + 1 : end], start + end


def read_history(path: Path) -> list[Vector]:
    """Return the whole rows, of any length, of a file with a row for each stack; none if it is absent."""
    if not path.exists():
        return []
    with opened(path) as file:
        return [np.array(line.split(), dtype=float) for line in file if line.endswith(b"\n") and line.strip()]
