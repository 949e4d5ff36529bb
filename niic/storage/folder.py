"""The sink that writes a results folder.

Every file only grows, and a checkpoint records how long each was. So going back to a checkpoint is
cutting the files back to those lengths, and whatever lies beyond them, such as half a row, does no harm.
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
from niic.storage.sinks import Checkpointed, OnEachHost, log_likelihood_files, saved_chains, update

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
    """Return the files that a new run extends, each with the length at which it begins."""
    header = NPY_HEADER if record["settings"]["chain_format"] == "npy" else 0
    others = history.file_names(tuner.history, len(record["report"]["betas"]))
    columns = dict.fromkeys(log_likelihood_files(record["report"]["betas"]).values(), NPY_HEADER)
    return {chain["file"]: header for chain in record["chains"]} | columns | dict.fromkeys(others, 0)


class Folder:
    def __init__(self, path: Path, record: dict[str, Any], lengths: dict[str, int]) -> None:
        """Bring the files to these lengths: those of a checkpoint, or those of `empty_files`."""
        self.path, self.record = path.absolute(), record
        self._npy = record["settings"]["chain_format"] == "npy"
        betas = record["report"]["betas"]
        self._chains = {chain: entry["file"] for chain, entry in saved_chains(record, betas).items()}
        self._widths = dict.fromkeys(self._chains.values(), len(record["names"]) + 3) if self._npy else {}
        for key, name in log_likelihood_files(betas).items():
            if name in lengths:
                self._chains[key], self._widths[name] = name, 1
        self._paths = {chain: str(self.path / name) for chain, name in self._chains.items()}
        self._empty = {name: NPY_HEADER if name in self._widths else 0 for name in self._chains.values()}
        self._lengths = dict(lengths)
        self._synced = dict(self._lengths)
        seeds = history.seed_lines(record["seed"], len(betas))
        self._unwritten = {} if lengths[layout.SEEDS] else {layout.SEEDS: seeds}
        self._history_due = time.monotonic() + HISTORY_SECONDS
        self._withdrawn = False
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

    def start_afresh(self, tuner: Checkpointed) -> None:
        if not self._empty.items() <= self._lengths.items():
            self._lengths |= self._empty
            self._withdrawn = True
            self.checkpoint(tuner, lambda action: action())

    def checkpoint(self, tuner: Checkpointed, on_each_host: OnEachHost) -> None:
        if not self._withdrawn and self.record["status"] != "running":
            self._cut()  # a leg that was thrown away may have left rows
        self._write_history(tuner)
        update(self.record, tuner)
        self.record["lengths"] = dict(self._lengths)
        # The rows reach the disk before the checkpoint that counts on them.
        grown = [self.path / name for name, length in self._lengths.items() if length != self._synced[name]]
        self._flusher.attempt(lambda: on_each_host(functools.partial(files.sync, grown)))
        self._synced = dict(self._lengths)
        with files.writing(self.path):
            ends = {name: [end, tail_checksum(self.path / name, end)] for name, end in self._lengths.items()}
        content = checkpoint.encode(checkpoint.Checkpoint(self.record, ends, tuner.save()))
        # Withdrawn draws stay in the files until neither checkpoint counts on them.
        for _ in range(1 + self._withdrawn):
            files.replace(self.path / layout.CHECKPOINT, content, self.path / layout.PREVIOUS_CHECKPOINT)
        self.write_record()
        files.sync_names(self.path)
        if self._withdrawn:
            self._cut()
            self._withdrawn = False

    def write_record(self) -> None:
        files.replace(self.path / layout.RECORD, json.dumps(self.record, indent=1).encode() + b"\n")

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
