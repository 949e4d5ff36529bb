"""Nii-C's user_logll.c, compiled by the system's C compiler. It is built afresh for every run."""

import ctypes
import hashlib
import math
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from niic.errors import InputError, MachineError, ModelError
from niic.model import errors, tempering
from niic.model.callbacks import Callback
from niic.model.checked import Draws, Routine, differ
from niic.state import OK, RAISED, Matrix, Vector

SIGNATURE = (
    "double logll_beta(double *ptr_one_chain, int nline_data, double *data_NlineNdim, double beta_one)"
)

# Doubles of filler on each side of theta and of the data. C checks no index, so a stray read lands in these.
THETA_MARGIN, DATA_MARGIN = 32, 4096

# The globals are those of Nii-C's that a model may declare extern. Being weak, they yield to the model's own.
_GLUE = """\
#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <string.h>

__attribute__((weak)) int ndim_data = {columns}, N_parm = {n_parm};
{signature};

struct arguments {{ double *data; double beta; double filler; const struct arguments *control; }};
static _Thread_local jmp_buf escape;

void niic_exit(int status) {{ longjmp(escape, 1); }}

static double niic_call(const double *theta, const struct arguments *given)
{{
    double room[{margin} + {n_parm} + {margin}];
    for (int i = 0; i < {margin}; i++)
        room[i] = room[{margin} + {n_parm} + i] = given->filler;
    memcpy(room + {margin}, theta, {n_parm} * sizeof(double));
    return logll_beta(room + {margin}, {lines}, given->data, given->beta);
}}

int64_t niic_callback(const double *theta, const struct arguments *given, double *value)
{{
    if (setjmp(escape))
        return {raised};
    *value = niic_call(theta, given);
    /* A NaN that goes away with the filler came from it. */
    if (isnan(*value) && given->control && !isnan(niic_call(theta, given->control)))
        return {raised};
    return {ok};
}}
"""


class _Arguments(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("beta", ctypes.c_double),
        ("filler", ctypes.c_double),
        ("control", ctypes.c_void_p),
    )


class CModel:
    def __init__(self, path: Path, table: Matrix, n_parm: int) -> None:
        self.path, self.table = path, table
        _check_signature(path)
        sizes = {"lines": len(table), "columns": table.shape[1], "n_parm": n_parm}
        glue = _GLUE.format(**sizes, signature=SIGNATURE, margin=THETA_MARGIN, ok=OK, raised=RAISED)
        with tempfile.TemporaryDirectory(prefix="niic") as scratch:
            shared, rule = Path(scratch, "model.so"), Path(scratch, "model.d")
            # A helper named like a function of the C library must stay the model's own.
            linking = ["-Wl,-Bsymbolic"] if os.uname().sysname == "Linux" else []
            options = ["-O3", "-fno-math-errno", "-fPIC", "-shared", "-Dexit=niic_exit", *linking]
            done = self._compile(glue, shared, [*options, "-MMD", "-MT", "model", "-MF", str(rule)])
            if done.returncode:
                raise InputError(f"{path} does not compile:\n{done.stderr.strip():.4000}")
            words = re.findall(
                r"(?:\\.|[^\s\\])+", rule.read_text(errors="surrogateescape").replace("\\\n", " ")
            )
            included = [Path(re.sub(r"\\(.)", r"\1", word).replace("$$", "$")) for word in words[1:]]
            self.files = list(
                dict.fromkeys(
                    [path, *(file for file in included if file.is_file() and not file.samefile(path))]
                )
            )
            try:
                self._library = ctypes.CDLL(str(shared))
            except OSError as error:
                missing = str(error).removeprefix(f"{shared}: ")
                raise InputError(
                    f"{path} compiles but does not load: {missing}. Of Nii-C's own names, niic provides "
                    "ndim_data and N_parm. Define anything else in this file, or #include it."
                ) from None
        texts = (file.read_bytes().replace(b"\r\n", b"\n") for file in self.files)
        self.digest = hashlib.sha256(b"\0".join(texts)).hexdigest()

    def build(self, names: Sequence[str], draws: Draws) -> tuple[Routine, Matrix, Vector]:
        """Return the checked routine, and the points that it was tried at with their values."""
        cells = self._padded(math.nan)
        bare, control = self._callback(cells, 1.0), self._callback(self._padded(0.7), 1.0)
        routine = Routine("logll_beta", names, "c", bare)

        def audit(thetas: Matrix) -> None:
            if not np.array_equal(cells[DATA_MARGIN:-DATA_MARGIN], self.table.ravel(), equal_nan=True):
                raise ModelError(f"{self.path} changes the data, which every call shares. Work on a copy.")
            for theta in thetas[:4] if routine.repeatable else ():
                one, other = bare(theta), control(theta)
                if one is not None and other is not None and differ(one, other, lambda _: 0.0):
                    lines, columns = self.table.shape
                    raise ModelError(
                        f"{self.path} indexes outside theta ({theta.size} parameters) or the "
                        f"data ({lines} lines of {columns}), at {errors.show_point(names, theta)}."
                    )

        tried, values = routine.survey(draws)
        if len(tried):
            routine.probe(tried[0])
            audit(tried[np.unique([0, len(tried) // 2, len(tried) - 1])])
        tempering.check(
            self.path, routine, lambda theta, beta: self._callback(cells, beta)(theta), tried, values
        )
        routine.audit = audit
        if routine.repeatable:
            routine.callback = self._callback(cells, 1.0, control)
        return routine, tried, values

    def _padded(self, filler: float) -> Vector:
        return np.pad(self.table.ravel(), DATA_MARGIN, constant_values=filler)

    def _callback(self, cells: Vector, beta: float, control: Callback | None = None) -> Callback:
        arguments = _Arguments(cells[DATA_MARGIN:].ctypes.data, beta, cells[0], control and control.data)
        address = ctypes.cast(self._library.niic_callback, ctypes.c_void_p).value or 0
        return Callback(address, ctypes.addressof(arguments), (self._library, arguments, cells, control))

    def _compile(self, glue: str, output: Path, options: list[str]) -> subprocess.CompletedProcess[str]:
        named = shlex.split(os.environ.get("CC", ""))
        compiler = named or [name for name in ("cc", "gcc", "clang") if shutil.which(name)][:1]
        if not compiler or not shutil.which(compiler[0]):
            raise MachineError(f"{self.path} needs a C compiler. Install one, or name it in the variable CC.")
        output.with_name("glue.c").write_text(glue)
        sources = [str(output.with_name("glue.c")), str(self.path.absolute())]
        command = [
            *compiler,
            *options,
            *sources,
            "-o",
            str(output),
            *shlex.split(os.environ.get("CFLAGS", "")),
            "-lm",
        ]
        return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def _check_signature(path: Path) -> None:
    """The linker would accept any signature, and the call would then crash or return nonsense."""
    code = re.sub(r"(?s)/\*.*?\*/|//[^\n]*", " ", path.read_text(encoding="latin-1"))
    for found in re.finditer(r"\b(?:double|float|int)\s+logll_beta\s*\(([^)]*)\)", code):
        kinds = [
            (re.findall(r"\b(?:double|float|int|long)\b", part), part.count("*") + part.count("["))
            for part in found[1].split(",")
        ]
        if kinds[2:] == [(["double"], 2), (["int"], 0)]:
            raise InputError(
                f"{path} is written for Nii-C 1.0. It needs two edits, in the prototype and the definition:\n"
                "  1. double **data_NlineNdim becomes double *data_NlineNdim, and data_NlineNdim[i][j] "
                "becomes data_NlineNdim[i * ndim_data + j], with extern int ndim_data;\n"
                "  2. int i_rank becomes double beta_one, and Beta_Values[i_rank] becomes beta_one."
            )
        if kinds != [(["double"], 1), (["int"], 0), (["double"], 1), (["double"], 0)] or found[0][0] != "d":
            raise InputError(f"{path}: the likelihood must be declared as\n  {SIGNATURE}")
