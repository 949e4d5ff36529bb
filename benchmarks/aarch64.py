"""Run the README's examples on 64-bit ARM, emulated by qemu-user: with an empty cache, then a warm one.

It needs qemu-user and micromamba. It puts conda-forge's ARM Python and niic's dependencies into a folder of
its own.
Emulation shows that the machine code links and is right. It says nothing of speed, or of threads.
"""

import argparse
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
QEMU = "qemu-aarch64"
WHEELS = [f"manylinux{glibc}_aarch64" for glibc in ("_2_28", "_2_27", "_2_26", "2014")]

# Follows the README's examples, whose Python block leaves `result`, `x` and `y` in `scope`.
CHECK = """
import json, platform, numpy as np
result, x, y = (scope[name] for name in ("result", "x", "y"))
demo = json.loads(subprocess.check_output(["niic", "summary", "demo/results", "--json"]))
slope, exact = result.summary()["parameters"]["a"], np.polyfit(x, y, 1)[0]
print(f"{platform.machine()}: slope {slope['mean']:.4f}, exactly {exact:.4f}; ln Z {result.log_evidence:.3f}")
assert platform.machine() == "aarch64" and result.converged and demo["converged"]
assert abs(slope["mean"] - exact) < 5 * slope["sd"] / slope["ess"] ** 0.5  # by chance, once in a million
"""


def install(folder: Path) -> None:
    """Leave `python` and `niic` in folder/bin, as commands that start the emulator."""
    root, version = folder / "root", (ROOT / ".python-version").read_text().strip()
    create = ["micromamba", "create", "--quiet", "--yes", f"--prefix={root}", "--platform=linux-aarch64"]
    packages = [f"python={version}", "sysroot_linux-aarch64>=2.28", "libstdcxx"]
    subprocess.run([*create, "--channel=conda-forge", *packages], check=True)
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"]
    target = [f"--target={folder / 'site'}", f"--python-version={version}"]
    subprocess.run([*pip, *target, *(f"--platform={tag}" for tag in WHEELS), *needs], check=True)
    # The default processor has vector extensions that few real ones have, and that are slow to emulate.
    system = root / "aarch64-conda-linux-gnu/sysroot"
    emulated = shlex.join([QEMU, "-cpu", "neoverse-n1", "-L", str(system), str(root / "bin/python")])
    (folder / "bin").mkdir()
    for name, words in (("python", ""), ("niic", "-m niic")):
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {emulated} {words} "$@"\n')
        (folder / "bin" / name).chmod(0o755)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the ARM Python for another run")
    keep = parser.parse_args().keep
    if not (shutil.which(QEMU) and shutil.which("micromamba")):
        sys.exit(f"This needs {QEMU}, from the package qemu-user, and micromamba.")
    examples = runpy.run_path(str(ROOT / "tests/test_docs.py"))["script"]((ROOT / "README.md").read_text())
    with tempfile.TemporaryDirectory(prefix="niic") as scratch:
        folder = keep.absolute() if keep else Path(scratch, "arm")
        if not (folder / "bin").is_dir():
            install(folder)
        environment = os.environ | {
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": f"{ROOT}{os.pathsep}{folder / 'site'}",
            "PYTHONWARNINGS": "error:niic compiles its sampler",  # the fallback would hide a failure
            "NIIC_CACHE_DIR": str(Path(scratch, "cache")),
            "MPLBACKEND": "Agg",
        }
        for cache in ("empty", "warm"):
            print(f"With the cache {cache}:", flush=True)
            Path(scratch, cache).mkdir()
            command = [folder / "bin/python", "-c", examples + CHECK]
            subprocess.run(command, cwd=Path(scratch, cache), env=environment, check=True)


if __name__ == "__main__":
    main()
