"""The files that niic writes for a user to edit: a prior from the ranges, and a new project."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np

from niic.errors import InputError
from niic.inputs.ini import Ini
from niic.limits import MAX_PARAMETERS
from niic.model.declared import checked_priors

_PRIOR = '''\
"""The priors: their shapes are here, and their ranges in the input file.

The order of the entries is the order of theta. Besides Uniform, an entry may be

    LogUniform(*ini.range("name"))          from niic import LogUniform, Normal
    Normal(mean, sd, *ini.range("name"))    the range is optional
    Uniform(0, 360, periodic=True)
    a frozen scipy.stats distribution, or a number, which fixes the parameter.
"""

from niic import {shapes}


def priors(ini):
{guard}    return {{
{entries}
    }}
'''
_UNCONFIRMED = """\
    # The entries are in the order of the input file, but user_prior.c may have given theta another.
    # Put them in the order in which the likelihood reads them, and then delete the next line.
    raise InputError(f"Confirm the order of the parameters: see the comment in {__file__}.")
"""
_STAMP = "# Written by `niic prior`, which replaces this file only if it is unedited ({}).\n"

_INI = """\
# Run with `niic run input.ini`. The likelihood and the priors' shapes are in models/.

# auto tunes itself, stops by itself and gives the evidence. classic is Nii-C's algorithm.
Algorithm: auto
# Stop once every parameter has this many effective draws.
Target_ESS: 2000
# The same seed gives the same results. 0 picks a fresh one, which is recorded.
init_rand_seed: 1
results_dir: results

{data}

# The range of each parameter.
{ranges}
"""

_LINE_RANGES = {"slope": (-10, 10), "intercept": (-20, 20), "noise": (0.01, 10)}
_LINE = '''\
"""A straight line through points with Gaussian noise of unknown size. niic compiles this file."""

import numpy as np


def log_likelihood(theta, data):
    """Return ln L. `theta` is in the order of user_prior.py; `data` has a row for each line of the file."""
    slope, intercept, noise = theta
    n = data.shape[0]
    squares = 0.0
    for i in range(n):
        squares += (data[i, 1] - slope * data[i, 0] - intercept) ** 2
    return -0.5 * squares / noise**2 - n * np.log(noise * np.sqrt(2.0 * np.pi))


def predict(theta, x):
    """The curve that `niic plot` draws over the data. It is optional."""
    return theta[0] * x + theta[1]
'''
_TEMPLATE = '''\
"""A unit Gaussian in every parameter: replace it with your model. niic compiles this file."""

import numpy as np


def log_likelihood(theta, data):
    """Return ln L. `theta` is in the order of user_prior.py; `data` has a row for each line of the file."""
    total = 0.0
    for value in theta:
        total -= 0.5 * (value**2 + np.log(2.0 * np.pi))
    return total
'''


def write_prior(ini: Ini, overwrite: bool = False) -> Path:
    """Write a user_prior.py that is uniform on each range of the input file."""
    ranges = ini.ranges()
    if not ranges:
        raise InputError(f"{ini.path} has no ranges. Give each parameter two lines, such as a_min and a_max.")
    checked_priors(ini, ranges, ini.path)
    path = _prior_folder(ini) / "user_prior.py"
    if path.exists() and not overwrite and not _is_unedited(path):
        raise InputError(f"{path} has been edited, so it was left alone. Pass --overwrite to replace it.")
    # Numbered ranges give their own order. Nii-C's named ones get theirs from the C source.
    named = list(ranges)[1:] and not all(re.fullmatch(r"para\d+", name) for name in ranges)
    in_doubt = named and any(each.with_name("user_prior.c").exists() for each in (path, ini.path))
    text = _prior_text(dict.fromkeys(ranges, "Uniform"), _UNCONFIRMED if in_doubt else "")
    _write({path: _stamp(text) + text})
    return path


def new_project(folder: str | Path, n_parameters: int | None = None) -> Path:
    """Write a line fit, or a template of so many parameters, and return the path of its input.ini."""
    folder = Path(folder)
    if n_parameters is None:
        ranges, model, data = _LINE_RANGES, _LINE, "# A table of numbers, here x and y.\nData_file: data.dat"
        prior = _prior_text(dict.fromkeys(ranges, "Uniform") | {"noise": "LogUniform"})
        extras = {folder / "data.dat": _line_data()}
    elif 1 <= n_parameters <= MAX_PARAMETERS:
        ranges, model = {f"para{i}": (-10, 10) for i in range(n_parameters)}, _TEMPLATE
        data = "# To give the model a table of numbers, name its file:\n# Data_file: data.dat"
        prior = _prior_text(dict.fromkeys(ranges, "Uniform"))
        prior, extras = _stamp(prior) + prior, {}
    else:
        raise InputError(f"A project takes from 1 to {MAX_PARAMETERS:,} parameters, not {n_parameters}.")
    lines = "\n".join(f"{name}_min: {lower}\n{name}_max: {upper}" for name, (lower, upper) in ranges.items())
    files = {
        folder / "input.ini": _INI.format(data=data, ranges=lines),
        folder / "models" / "user_logll.py": model,
        folder / "models" / "user_prior.py": prior,
        **extras,
    }
    # A model of another kind, or in the folder itself, would be hidden by the new one.
    present = [path for path in files if path.exists() or path.is_symlink()]
    present += [*folder.glob("user_logll.*"), *folder.glob("models/user_logll.*")]
    if present:
        raise InputError(f"{present[0]} is there already, so nothing was written. Name another folder.")
    _write(files)
    return folder / "input.ini"


def _prior_folder(ini: Ini) -> Path:
    """Return the model's folder; models/ if there is no model yet and no folder was named."""
    folder = ini.settings.model_dir
    assert folder is not None
    settled = "model_dir" in ini.settings.given or folder != ini.path.parent
    has_model = any(folder.glob("user_logll.*")) or any(folder.glob("user_prior.*"))
    return folder if settled or has_model else folder / "models"


def _prior_text(shapes: dict[str, str], guard: str = "") -> str:
    quoted = {json.dumps(name, ensure_ascii=False): shape for name, shape in shapes.items()}
    entries = "\n".join(f"        {name}: {shape}(*ini.range({name}))," for name, shape in quoted.items())
    imported = sorted({*shapes.values(), *["InputError"] * bool(guard)})
    return _PRIOR.format(shapes=", ".join(imported), entries=entries, guard=guard)


def _stamp(text: str) -> str:
    return _STAMP.format(hashlib.sha256(text.encode()).hexdigest()[:12])


def _is_unedited(path: Path) -> bool:
    try:
        first, rest = re.split(r"(?<=\n)|\Z", path.read_text(encoding="utf-8", errors="replace"), maxsplit=1)
    except OSError:
        return False
    return first == _stamp(rest)


def _line_data() -> str:
    rng = np.random.default_rng(1)
    x = np.sort(rng.uniform(0.0, 10.0, 50))
    y = 2.0 * x + 1.0 + rng.normal(0.0, 1.5, x.size)
    rows = "".join(f"{a:.4f} {b:.4f}\n" for a, b in zip(x, y))
    return f"# Simulated: y = 2 x + 1, with Gaussian noise of standard deviation 1.5.\n# x y\n{rows}"


def _write(files: dict[Path, str]) -> None:
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be written: {error.strerror}.") from None
