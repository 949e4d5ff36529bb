"""Machine code for the transform of priors that tie parameters together."""

import time

import numpy as np

from niic.compile import Refusal, model_code
from niic.model.callbacks import UserFunction, machine_code
from niic.model.checked import SWITCH
from niic.priors.prior_set import Priors
from niic.priors.transform import Transform
from niic.state import CALLBACK, OK

COMPARED = 16  # draws at which the machine code must give the interpreter's theta
ROUNDING = 1e-9  # of a parameter's size; what numba does differently from Python is gross


def compile_transform(priors: Priors) -> list[str]:
    """Give the kernel the fastest build of `priors.transform` that is right, and return any notes."""
    transform = priors.transform
    if transform is None:
        return []
    bases = priors.draw_bases(COMPARED, np.random.default_rng(0))
    exact, start = bases.copy(), time.perf_counter()
    for theta in exact:
        transform(theta)
    transform.seconds = (time.perf_counter() - start) / COMPARED
    try:
        _compile(transform, bases, exact)
    except Refusal as refusal:
        return [
            f"The priors run as plain Python, which gives the same results more slowly, because {refusal}."
        ]
    return []


def _compile(transform: Transform, bases: np.ndarray, exact: np.ndarray) -> None:
    if any(getattr(each, "__globals__", {}).get(SWITCH) == "off" for each in transform.functions):
        raise Refusal(f'{SWITCH} is "off"')
    if (found := transform.compilable()) is None:
        raise Refusal("only a def or a lambda that uses none of SciPy's distributions can be compiled")
    function, data = found
    code = model_code.link(function, (bases[0], data))
    # The strict build, because sums that are reordered could take a value out of its order or its range.
    callback = machine_code(
        UserFunction("", function, (data,), bases.shape[1]), code.addresses["strict"], code
    )
    call, value = CALLBACK(callback.address), np.zeros(1)
    arguments = [(theta.ctypes.data, callback.data, value.ctypes.data) for theta in bases]
    start = time.perf_counter()
    statuses = {call(*each) for each in arguments}
    seconds = (time.perf_counter() - start) / COMPARED
    if statuses != {OK} or not np.allclose(
        bases, exact, ROUNDING, ROUNDING * np.median(np.abs(exact), axis=0)
    ):
        raise Refusal("their machine code gives other values than the interpreter")
    transform.use(callback.address, callback.data, callback)
    transform.seconds = seconds
