"""Running a phase of `auto` by itself."""

import numpy as np
import pytest


def served(calls, values):
    """Answer each batch of points with the rows that `values` gives, and return the result."""
    rows = None
    with np.errstate(all="ignore"), pytest.raises(StopIteration) as end:
        while True:
            rows = values(calls.send(rows))
    return end.value.value
