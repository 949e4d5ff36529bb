"""Compiled code on machines, and with versions of numba, unlike the usual."""

import os
import subprocess
import sys

# Reaches the kernel's primitives, a nest of tuples and a model, yet compiles in a moment.
SCRIPT = """
import numpy as np
from niic.compile.jit import compiled
from niic.compile.primitives import call_model
from niic.model.load import from_functions

@compiled
def twice(callback, theta, value) -> float:
    return call_model(callback[0], theta, callback[1], value) * 2.0 * value[0]

model = from_functions(lambda theta: 0.25 + theta[0], {"a": (0, 1)})
print(model.kind, twice((model.likelihood, model.data), np.ones(1), np.zeros(1)), *model.notes)
"""


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_code_links_however_far_apart_the_system_maps_its_sections():
    # Before each link, this leaves one free page above 3 GiB that is mapped but never touched.
    spread = """
import ctypes, mmap, llvmlite.binding as llvm
link, held = llvm.JITLibraryBuilder.link, []

def reserve(size):
    held.append(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))
    return ctypes.addressof(ctypes.c_char.from_buffer(held[-1]))

def far_apart(*args):
    reserve(mmap.PAGESIZE)
    page, large = held[-1], reserve(3 << 30)
    while reserve(mmap.PAGESIZE) > large:
        pass
    page.close()
    return link(*args)

llvm.JITLibraryBuilder.link = far_apart
"""
    done = python(spread + SCRIPT)
    assert (done.stdout, done.stderr) == ("compiled 2.5\n", "")


def test_numba_disable_jit_interprets_only_the_model():
    done = python(SCRIPT, NUMBA_DISABLE_JIT="1")
    assert done.stdout.startswith("python 2.5") and "NUMBA_DISABLE_JIT" in done.stdout and not done.stderr


def test_a_change_inside_numba_costs_only_speed():
    change = "import numba.core.codegen; del numba.core.codegen.JITCodeLibrary"
    done = python(change + SCRIPT, NUMBA_AS_IF_ANOTHER_VERSION="1")  # which keeps clear of cached code
    assert done.stdout.startswith("python 2.5"), done.stderr
    assert done.stderr.count("in a slower way") == 1 and "Traceback" not in done.stderr


def test_windows_is_pointed_to_wsl():
    done = python("import sys, numpy, niic; sys.platform = 'win32'; niic.sample(sum, {'a': (0, 1)})")
    assert "MachineError" in (last := done.stderr.splitlines()[-1]) and "WSL" in last
