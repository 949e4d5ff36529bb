"""Write offsets.dat: the measured offsets of 12 instruments, each with its known error."""

from pathlib import Path

import numpy as np


def simulate():
    rng = np.random.default_rng(1)
    true, errors = rng.normal(4.0, 2.0, 12), rng.uniform(1.0, 4.0, 12)
    return np.column_stack([rng.normal(true, errors), errors])


if __name__ == "__main__":
    np.savetxt(Path(__file__).with_name("offsets.dat"), simulate(), fmt="%.3f")
