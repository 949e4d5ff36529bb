"""The cache of machine code. A warm start links it with llvmlite and never imports numba.

A file is named by a hash of all that went into it, the processor included, and starts with its own
checksum. The linker raises on a missing symbol. So code that is stale, damaged or foreign never runs.
"""

import contextlib
import functools
import gc
import hashlib
import importlib.util
import itertools
import json
import os
import platform
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from niic.compile.fingerprint import Fingerprint

MAX_BYTES = 200_000_000
MAX_FILES = 2000
MAX_LINKED = 32  # pieces of code kept in memory after their use, for a loop of fits


class ObjectCode(NamedTuple):
    image: bytes
    exports: Sequence[str]
    imports: Sequence[str] = ()  # what it needs from numba's runtime
    refusal: str | None = None  # why there is no code
    pinned: object = None  # what it holds the address of, which ties it to this process


class LinkedCode(NamedTuple):
    addresses: dict[str, int]
    refusal: str | None
    owner: object  # the code is unloaded with this
    imports: frozenset[str] = frozenset()


type Lookup = Callable[[str], int | None]  # gives the address of a symbol of numba's runtime

_lock = threading.RLock()
_linked: dict[tuple[str, Lookup], LinkedCode] = {}
_serial = itertools.count()


def folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "niic")
    return Path(os.environ.get("NIIC_CACHE_DIR") or default)


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=3,
        reloc="pic",
        codemodel="small",
    )


@functools.cache
def toolchain() -> str:
    """Describe all that shapes machine code, other than its source."""
    numba = importlib.util.find_spec("numba")
    assert numba is not None and numba.origin is not None
    sources = [Path(numba.origin).with_name("_version.py")]
    sources += sorted(Path(__file__).parent.glob("*.py"))
    parts = [sys.version, np.__version__, llvmlite.__version__, llvm.get_process_triple()]
    parts += platform.libc_ver() if sys.platform == "linux" else ()
    parts += [llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()]
    parts += sorted(f"{name}={value}" for name, value in os.environ.items() if name.startswith("NUMBA_"))
    return hashlib.sha256("".join(parts).encode() + b"".join(map(Path.read_bytes, sources))).hexdigest()


def link(
    key: Fingerprint, build: Callable[[], ObjectCode], lookup: Lookup = llvm.address_of_symbol
) -> LinkedCode:
    """Return the code cached under `key`, calling `build` if there is none.

    Under an incomplete key only a refusal is remembered. At worst that is slow, never wrong.
    """

    def reusable(code: ObjectCode) -> bool:
        return bool(code.refusal) or (key.complete and code.pinned is None)

    with _lock:
        if (key.digest, lookup) in _linked:
            return _linked[key.digest, lookup]
        path = folder() / hashlib.sha256((toolchain() + key.digest).encode()).hexdigest()
        code = _read(path)
        if code is None:
            with _turn(path):
                code = _read(path)
                if code is None:
                    code = _built(build)
                    if reusable(code):
                        _write(path, code)
        linked = LinkedCode({}, code.refusal, None) if code.refusal else _load(code, lookup)
        if reusable(code):
            _linked[key.digest, lookup] = linked
            if len(_linked) > MAX_LINKED:
                del _linked[next(iter(_linked))]
        return linked


def _built(build: Callable[[], ObjectCode]) -> ObjectCode:
    """numba makes millions of objects, and searching them for garbage would take a tenth of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        return build()
    finally:
        if was_on:
            gc.enable()


@functools.cache
def _linker() -> Any:
    # LLVM's older linker aborts the process if the system maps two sections over 2 GiB apart.
    return llvm.create_lljit_compiler(target_machine(), use_jit_link=True, suppress_errors=True)


def assemble(text: str, exports: Sequence[str], imports: Sequence[str] = ()) -> LinkedCode:
    """Link a little LLVM code into this process, without keeping it."""
    image = target_machine().emit_object(llvm.parse_assembly(text))
    return _load(ObjectCode(image, exports, imports), llvm.address_of_symbol)


def _load(code: ObjectCode, lookup: Lookup) -> LinkedCode:
    builder = llvm.JITLibraryBuilder().add_object_img(code.image).add_current_process()
    if code.imports:
        _load_runtime(code.imports)
    for name in code.imports:
        if address := lookup(name):
            builder.import_symbol(name, address)
    for name in code.exports:
        builder.export_symbol(name)
    loaded = builder.link(_linker(), f"niic{next(_serial)}")
    addresses = {name: loaded[name] for name in code.exports}
    return LinkedCode(addresses, None, (loaded, code.pinned), frozenset(code.imports))


def _load_runtime(symbols: Sequence[str]) -> None:
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys

    rtsys.initialize(cpu_target.target_context)
    if any(name.startswith(("numba_xx", "numba_ez", "numba_raw")) for name in symbols):
        # numba would import these at the first call, and abort the process if it could not.
        importlib.import_module("scipy.linalg.cython_blas")
        importlib.import_module("scipy.linalg.cython_lapack")


def _read(path: Path) -> ObjectCode | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, body = content[:32], content[32:]
    if hashlib.sha256(path.name.encode() + body).digest() != checksum:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    header, _, image = body.partition(b"\n")
    return ObjectCode(image, *json.loads(header))


def _write(path: Path, code: ObjectCode) -> None:
    body = json.dumps([code.exports, code.imports, code.refusal]).encode() + b"\n" + code.image
    # A home folder that is full or read-only costs time, not the run.
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f"{path.name}.", delete=False) as file:
            file.write(hashlib.sha256(path.name.encode() + body).digest() + body)
        os.replace(file.name, path)
        _trim(path.parent)


def _trim(cache: Path) -> None:
    """Remove the files that have gone unused longest, and only ever niic's own."""
    files = [
        (file.stat(), file) for file in cache.iterdir() if re.fullmatch(r"[0-9a-f]{64}(\.\w+)?", file.name)
    ]
    files.sort(key=lambda entry: -entry[0].st_mtime)
    sizes = itertools.accumulate(status.st_size for status, _ in files)
    for count, (size, (_, file)) in enumerate(zip(sizes, files)):
        if size > MAX_BYTES or count >= MAX_FILES:
            file.unlink(missing_ok=True)


@contextlib.contextmanager
def _turn(path: Path) -> Iterator[None]:
    """Let one process compile while the others wait. Without a lock they all compile, which is safe."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, ImportError):
            import fcntl

            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            fcntl.flock(held.enter_context(path.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
        yield
