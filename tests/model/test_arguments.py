import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

from niic.model.arguments import digest

Y = np.arange(5.0)


@dataclasses.dataclass
class Measured:
    y: np.ndarray


@pytest.mark.parametrize(
    "holding",
    [lambda n: Measured(Y[:n]), lambda n: SimpleNamespace(y=Y[:n]), lambda n: np.ma.masked_greater(Y, n)],
)
def test_the_hash_that_guards_a_comparison_sees_inside_the_data(holding):
    assert digest(holding(3)) == digest(holding(3)) != digest(holding(2))
