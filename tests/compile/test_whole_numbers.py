"""Compiled arithmetic on whole numbers gives Python's value, or fails."""

import math

import numpy as np
import pytest

from niic.compile import model_code
from niic.errors import ModelError
from niic.model.callbacks import UserFunction, machine_code
from niic.model.load import from_functions


def arithmetic(theta):
    which, a, b = int(theta[0]), int(theta[1]), int(theta[2])
    if which == 0:
        return float(a**b)
    if which == 1:
        return float(pow(a, b))
    if which == 2:
        return float(a << b)
    if which == 3:
        return float(a + b)
    if which == 4:
        return float(a - b)
    if which == 5:
        return float(a**3 + math.floor(theta[2]))
    a *= b
    return float(a)


def test_each_operation_is_exact_up_to_64_bits_and_fails_beyond():
    source = UserFunction("arithmetic", arithmetic, (), 3)
    code = model_code.link(arithmetic, (np.empty(3),))
    powers = (
        [(10, 18), (-10, 17), (2, 62), (3, 39), (-1, -3), (1, 100), (0, 0)],
        [(10, 19), (10, -1), (3, 40)],
    )
    cases = [
        powers,
        powers,
        ([(1, 62), (-3, 5)], [(1, 63), (1, 64), (3, 62), (1, -1)]),
        ([(2**62, 2**61)], [(2**62, 2**62), (1e19, 0)]),
        ([(2**62, 2**62)], [(2**62, -(2**62))]),
        ([(2**21 - 1, 0), (-5, 2.5)], [(2**21, 0), (0, -1e30)]),
        ([(2**31, 2**31)], [(2**32, 2**31)]),
    ]
    for address in code.addresses.values():
        built = machine_code(source, address, code)
        for which, (right, wrong) in enumerate(cases):
            assert [built((which, *pair)) for pair in right] == [source((which, *pair)) for pair in right]
            assert [built((which, *pair)) for pair in wrong] == [None] * len(wrong)


def decade(theta):
    return -abs(math.log10(10 ** int(theta[0])) - 19.0)


def test_a_power_that_often_overflows_runs_as_plain_python():
    model = from_functions(decade, {"n": (-3, 25)})
    assert model.kind == "python" and "64 bits" in model.notes[0]
    assert model.log_likelihood.value(np.array([19.5])) == 0.0


def test_one_that_the_first_checks_miss_is_an_error():
    model = from_functions(decade, {"n": (0, 19.001)})
    with pytest.raises(ModelError, match=r"n = 19.0005.*10.0 \*\* n"):
        model.log_likelihood.value(np.array([19.0005]))
