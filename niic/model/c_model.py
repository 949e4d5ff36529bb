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
from niic.model import c_glue, errors, tempering
from niic.model.c_glue import DATA_MARGIN, SIGNATURE
from niic.model.callbacks import Callback
from niic.model.checked import Draws, Routine, differ
from niic.state import Matrix, Vector


class _Arguments(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("beta", ctypes.c_double),
        ("filler", ctypes.c_double),
        ("control", ctypes.c_void_p),
    )


class CModel:
    def __init__(self, path: Path, table: Matrix, names: Sequence[str], reject: bool) -> None:
        self.path, self.table, self.names = path, table, names
        _check_signature(path)
        glue, sources = c_glue.source(str(path), names, table.shape, reject), [path]
        while True:
            self.files = self._with_headers(sources)
            try:
                self._library = self._load(glue, sources)
                break
            except InputError:
                # What a header declares may be defined beside it, as with Nii-C's alloc.h and alloc.c.
                beside = [file.with_suffix(".c") for file in self.files if file.suffix == ".h"]
                known = {file.resolve() for file in self.files}
                more = [file for file in beside if file.is_file() and file.resolve() not in known]
                if not more:
                    raise
                sources += more
        texts = (file.read_bytes().replace(b"\r\n", b"\n") for file in self.files)
        self.digest = hashlib.sha256(b"\0".join(texts)).hexdigest()

    def build(self, draws: Draws) -> tuple[Routine, Matrix, Vector]:
        """Return the checked routine, and the points that it was tried at with their values."""
        names, cells = self.names, self._padded(math.nan)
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

    def _with_headers(self, sources: list[Path]) -> list[Path]:
        """Return these files and the user's own that they include."""
        rules = self._compile(["-MM", "-MT", "model", *(str(file.absolute()) for file in sources)])
        words = re.findall(r"(?:\\.|[^\s\\])+", rules.replace("\\\n", " "))
        included = (Path(re.sub(r"\\(.)", r"\1", word).replace("$$", "$")) for word in words)
        headers = [file for file in included if file.is_file() and not any(map(file.samefile, sources))]
        return list(dict.fromkeys([*sources, *headers]))

    def _load(self, glue: str, sources: list[Path]) -> ctypes.CDLL:
        with tempfile.TemporaryDirectory(prefix="niic") as scratch:
            shared, ours = Path(scratch, "model.so"), Path(scratch, "glue.c")
            ours.write_text(glue)
            # A helper named like a function of the C library must stay the model's own.
            linking = ["-Wl,-Bsymbolic"] if os.uname().sysname == "Linux" else []
            files = [str(file.absolute()) for file in (ours, *sources)]
            self._compile(["-shared", *linking, *files, "-o", str(shared)])
            try:
                return ctypes.CDLL(str(shared))
            except OSError as error:
                missing = str(error).removeprefix(f"{shared}: ")
                raise InputError(
                    f"{self.path} compiles but does not load: {missing}. Of Nii-C's own names, niic provides "
                    "ndim_data and N_parm. Define anything else in this file, or in a C file beside the "
                    "header that declares it, such as alloc.c beside alloc.h."
                ) from None

    def _compile(self, arguments: list[str]) -> str:
        """Run the compiler, and return what it prints."""
        named = shlex.split(os.environ.get("CC", ""))
        compiler = named or [name for name in ("cc", "gcc", "clang") if shutil.which(name)][:1]
        if not compiler or not shutil.which(compiler[0]):
            raise MachineError(f"{self.path} needs a C compiler. Install one, or name it in the variable CC.")
        options = ["-O3", "-fno-math-errno", "-fPIC", "-Dexit=niic_exit"]
        command = [*compiler, *options, *arguments, *shlex.split(os.environ.get("CFLAGS", "")), "-lm"]
        done = subprocess.run(command, capture_output=True, check=False)
        if done.returncode:
            report = done.stderr.decode(errors="replace").strip()
            raise InputError(f"{self.path} does not compile:\n{report:.4000}")
        return os.fsdecode(done.stdout)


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
                "  2. int i_rank becomes double beta_one, and Beta_Values[i_rank] becomes beta_one.\n"
                'If it includes "alloc.h", copy Nii-C\'s alloc.h and alloc.c beside it.'
            )
        if kinds != [(["double"], 1), (["int"], 0), (["double"], 1), (["double"], 0)] or found[0][0] != "d":
            raise InputError(f"{path}: the likelihood must be declared as\n  {SIGNATURE}")
