"""Automatic parallel-tempering MCMC. Start with `niic.sample`, or `niic run input.ini` in a shell."""

import importlib
from typing import TYPE_CHECKING, Any

from niic.errors import InputError, MachineError, ModelError, NiicError
from niic.version import __version__

if TYPE_CHECKING:
    from niic.api import grid, load, read_data, run, sample
    from niic.priors.distributions import Integer, LogUniform, Normal, Ordered, Uniform, Vector
    from niic.results.compare import compare
    from niic.results.result import Result
    from niic.results.several import plot_corner
    from niic.runs.launch import rank

__all__ = [
    "InputError",
    "Integer",
    "LogUniform",
    "MachineError",
    "ModelError",
    "NiicError",
    "Normal",
    "Ordered",
    "Result",
    "Uniform",
    "Vector",
    "__version__",
    "compare",
    "grid",
    "load",
    "plot_corner",
    "rank",
    "read_data",
    "run",
    "sample",
]

# Each name is imported when first used, so that `niic --help` does not wait for NumPy.
_HOMES = {
    **dict.fromkeys(["grid", "load", "read_data", "run", "sample"], "api"),
    **dict.fromkeys(
        ["Integer", "LogUniform", "Normal", "Ordered", "Uniform", "Vector"], "priors.distributions"
    ),
    "Result": "results.result",
    "compare": "results.compare",
    "plot_corner": "results.several",
    "rank": "runs.launch",
}


def __getattr__(name: str) -> Any:
    if name == "kepler":
        return importlib.import_module("niic.kepler")
    if name not in _HOMES:
        raise AttributeError(f"module 'niic' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"niic.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
