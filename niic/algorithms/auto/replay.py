"""Running a step that can be interrupted between any two calls of the model.

A step is a generator, which cannot be stored. But it depends only on the state before it and on the values
that it is sent, so a checkpoint holds those, and a resumed run sends them again without calling the model.
"""

import math
import zlib
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto.space import Calls
from niic.parallel import blas_threads
from niic.state import Indices, Matrix


class Journal(NamedTuple):
    checksums: Indices  # of each batch of points that the step has asked for
    rows: Matrix  # the values received, in order


class ResumableStep:
    """`points` are those whose values the step needs next. When there are none it is over."""

    def __init__(self, calls: Calls[None], journal: Journal) -> None:
        self._calls, self._width = calls, journal.rows.shape[1]
        self._checksums: list[int] = []
        self._rows: list[Matrix] = []
        self._first = 0  # of the rows, that belong to the batch in hand
        self.points: Matrix = np.zeros((0, 0))
        self._advance(None)
        known = journal.rows
        for number, checksum in enumerate(journal.checksums.tolist()):
            # Another processor, version or setting may lead to other points, which then need calls.
            if self._checksums[number:] != [checksum] or not (len(known) and len(self.points)):
                break
            rows, known = known[: len(self.points)], known[len(self.points) :]
            self.absorb(rows)

    def absorb(self, rows: Matrix) -> None:
        """Take the values of the first of `points`."""
        self._rows.append(rows)
        self.points = self.points[len(rows) :]
        if not len(self.points):
            parts = self._rows[self._first :]
            self._advance(parts[0] if len(parts) == 1 else np.concatenate(parts))

    def journal(self) -> Journal:
        return Journal(
            np.array(self._checksums, np.int64), np.concatenate([np.zeros((0, self._width)), *self._rows])
        )

    def _advance(self, rows: Matrix | None) -> None:
        """Run the step until it asks for a point that is possible, or ends."""
        with blas_threads.one_thread(), np.errstate(all="ignore"):
            while True:
                try:
                    batch = next(self._calls) if rows is None else self._calls.send(self._padded(rows))
                except StopIteration:
                    return
                self._possible = ~np.isnan(batch[:, 0])
                self.points = batch if self._possible.all() else batch[self._possible]
                if len(self.points):
                    self._checksums.append(zlib.crc32(self.points.data))
                    self._first = len(self._rows)
                    return
                rows = np.zeros((0, self._width))

    def _padded(self, rows: Matrix) -> Matrix:
        padded = np.full((self._possible.size, self._width), -math.inf)
        padded[self._possible] = rows
        return padded
