"""Chain files, which every worker extends for its own chains."""

import struct
from typing import NamedTuple

from niic.state import Matrix
from niic.storage import files, printf

NPY_HEADER = 128


def npy_header(length: int, width: int) -> bytes:
    """Return the header of a file of `length` bytes. Its own size is fixed, so it can be rewritten."""
    shape = (max(length - NPY_HEADER, 0) // (8 * width), width)
    description = f"{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}, }}".ljust(NPY_HEADER - 11)
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", NPY_HEADER - 10) + description.encode() + b"\n"


class ChainFiles(NamedTuple):
    """Where each chain's next rows belong. It holds no open file, so it can be sent to another rank."""

    ends: dict[int, tuple[str, int]]  # by chain or `log_likelihood_key`, the path and the length of its file
    npy: bool

    def write(self, chain: int, rows: Matrix) -> int:
        """Write `rows` and return the file's new length."""
        if chain not in self.ends:  # a run begun in format 1 has no file of ln L
            return 0
        (path, start), npy = self.ends[chain], self.npy or chain < 0
        # Closing after every leg is what shows the rows to other hosts on a network file system.
        with files.writing(path), open(path, "r+b") as file:
            file.seek(start)
            if npy:
                file.write(rows.data)
            else:
                file.writelines(printf.chunks(rows))
            end = file.tell()
            if npy:
                file.seek(0)
                file.write(npy_header(end, rows.shape[1]))
        return end
