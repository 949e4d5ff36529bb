"""The sink that writes a results folder.

Its files only grow, and a checkpoint records how long each was. So going back to a checkpoint is cutting the
files back to those lengths, and whatever lies beyond them, such as half a row, does no harm. The exception
is draws that a tuner replaces whole. The checkpoint holds those itself, and `editions` writes their files.
"""

import functools
import json
import os
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from niic.state import Matrix
from niic.storage import checkpoint, files, history, layout
from niic.storage.chains import NPY_HEADER, ChainFiles, npy_header
from niic.storage.editions import Editions
from niic.storage.sinks import Checkpointed, OnEachHost, draw_files, edited, update

TAIL = 4096  # bytes at the end of each file that a checkpoint vouches for
HISTORY_SECONDS = 1.0
FLUSH_BYTES = 16 << 20


def tail_checksum(path: Path, length: int) -> int:
    start = max(length - TAIL, NPY_HEADER if path.suffix == ".npy" else 0)
    if length <= start:
        return 0
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        return zlib.crc32(file.read(length - start))


def empty_files(record: dict[str, Any], tuner: Checkpointed) -> dict[str, int]:
    """Return the files that a new run writes, each with the length at which it begins."""
    npy = _npy_widths(record)
    others = history.file_names(tuner.history, len(record["report"]["betas"]))
    return {name: NPY_HEADER * (name in npy) for name in [*draw_files(record).values(), *others]}


def _npy_widths(record: dict[str, Any]) -> dict[str, int]:
    """Return the number of columns in each file of draws that is not text."""
    npy, width = record["settings"]["chain_format"] == "npy", len(record["names"]) + 3
    return {name: 1 if key < 0 else width for key, name in draw_files(record).items() if npy or key < 0}


class Folder:
    def __init__(
        self, path: Path, record: dict[str, Any], lengths: dict[str, int], tuner: Checkpointed
    ) -> None:
        """Bring the files that grow to these lengths: those of a checkpoint, or those of `empty_files`."""
        self.path, self.record = path.absolute(), record
        self._npy, self._widths = record["settings"]["chain_format"] == "npy", _npy_widths(record)
        self._editions = None
        if source := edited(tuner):
            self._editions = Editions(self.path, record, source)
            lengths = {name: end for name, end in lengths.items() if name not in draw_files(record).values()}
        self._chains = {key: name for key, name in draw_files(record).items() if name in lengths}
        self._paths = {key: str(self.path / name) for key, name in self._chains.items()}
        self._lengths = dict(lengths)
        self._synced = dict(self._lengths)
        seeds = history.seed_lines(record["seed"], len(record["report"]["betas"]))
        self._unwritten = {} if lengths[layout.SEEDS] else {layout.SEEDS: seeds}
        self._history_due = time.monotonic() + HISTORY_SECONDS
        self._flusher, self._unflushed = files.Flusher(), 0
        self._cut()

    def writer(self) -> Callable[[int, Matrix], int]:
        ends = {chain: (self._paths[chain], self._lengths[name]) for chain, name in self._chains.items()}
        return ChainFiles(ends, self._npy).write

    def add(self, stored: dict[int, Any], tuner: Checkpointed) -> None:
        for chain in stored.keys() & self._chains.keys():
            self._unflushed += stored[chain] - self._lengths[self._chains[chain]]
            self._lengths[self._chains[chain]] = stored[chain]
        if self._unflushed >= FLUSH_BYTES and not self._flusher.busy:
            self._flusher.start([self.path / name for name in self._chains.values()])
            self._unflushed = 0
        if time.monotonic() >= self._history_due:
            self._write_history(tuner)

    def lacks_draws(self, tuner: Checkpointed) -> bool:
        return self._editions is not None and self._editions.behind

    def checkpoint(self, tuner: Checkpointed, on_each_host: OnEachHost) -> None:
        if self.record["status"] != "running":
            self._cut()  # a leg that was thrown away may have left rows
        self._write_history(tuner)
        update(self.record, tuner)
        self._prepare_record()
        # The rows reach the disk before the checkpoint that counts on them.
        grown = [self.path / name for name, length in self._lengths.items() if length != self._synced[name]]
        self._flusher.attempt(lambda: on_each_host(functools.partial(files.sync, grown)))
        self._synced = dict(self._lengths)
        with files.writing(self.path):
            ends = {name: [end, tail_checksum(self.path / name, end)] for name, end in self._lengths.items()}
        content = checkpoint.encode(checkpoint.Checkpoint(self.record, ends, tuner.save()))
        files.replace(self.path / layout.CHECKPOINT, content, self.path / layout.PREVIOUS_CHECKPOINT)
        self.write_record()
        files.sync_names(self.path)

    def write_record(self) -> None:
        """Replace run.json, and with it any draws that are replaced whole."""
        self._prepare_record()
        files.replace(self.path / layout.RECORD, json.dumps(self.record, indent=1).encode() + b"\n")
        if self._editions:
            self._editions.publish()

    def _prepare_record(self) -> None:
        self.record["lengths"] = self._lengths | (self._editions.prepare() if self._editions else {})

    def _write_history(self, tuner: Checkpointed) -> None:
        for name, lines in history.as_text(tuner.drain()).items():
            self._unwritten[name] = self._unwritten.get(name, "") + lines
        # Lines that do not fit on the disk are kept, so that no checkpoint is ever written without them.
        for name in list(self._unwritten):
            with files.writing(self.path / name), (self.path / name).open("r+b") as file:
                file.seek(self._lengths[name])
                size = file.write(self._unwritten[name].encode())
            self._lengths[name] += size
            del self._unwritten[name]
        self._history_due = time.monotonic() + HISTORY_SECONDS

    def _cut(self) -> None:
        for name, length in self._lengths.items():
            path = self.path / name
            with files.writing(path), open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
                if name in self._widths:
                    file.write(npy_header(length, self._widths[name]))
                if os.fstat(file.fileno()).st_size != length:
                    file.truncate(length)
