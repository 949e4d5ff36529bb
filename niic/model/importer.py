"""Running the user's files without a trace: no change to sys.path or sys.modules, and no .pyc."""

import builtins
import contextlib
import hashlib
import importlib.machinery
import importlib.util
import linecache
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from niic.errors import InputError, NiicError, user_traceback
from niic.model import errors

_lock = threading.RLock()


class _Loader(importlib.machinery.SourceFileLoader):
    """Always reads the source. Python trusts a .pyc after an edit that keeps the size and the second."""

    def __init__(self, name: str, path: str, project: Project) -> None:
        super().__init__(name, path)
        self.project = project

    def get_code(self, fullname: str) -> CodeType:
        text = self.project.sources[Path(self.path)] = self.get_data(self.path)
        linecache.checkcache(self.path)
        return compile(text, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self.project.import_}
        super().exec_module(module)


class Project:
    """The modules in one model folder, and in any folder that they add to the path."""

    def __init__(self, folder: Path) -> None:
        self.folders = [str(folder.resolve())]
        self.modules: dict[str, ModuleType] = {}
        self.sources: dict[Path, bytes] = {}
        self._names: set[str] = set()
        self._imported: dict[Any, ModuleType] = {}
        self._outer_path: list[str] | None = None

    def load(self, name: str) -> ModuleType:
        path = Path(self.folders[0], f"{name}.py")
        try:
            with self.importable():
                return importlib.import_module(name)
        except SyntaxError as error:
            raise InputError(f"{path} is not valid Python.\n{user_traceback(error)}") from None
        except NiicError:
            raise
        except (Exception, SystemExit) as error:
            raise errors.raised(f"Loading {path}", error) from error

    def digest(self) -> str:
        """Return a hash of the sources, whatever their folder and their line endings."""
        texts = sorted(importlib.util.decode_source(text) for text in self.sources.values())
        return hashlib.sha256("\0".join(texts).encode()).hexdigest()

    @contextlib.contextmanager
    def importable(self) -> Iterator[None]:
        """Put the project's modules in place of any others of their names, then take them out again."""
        with _lock:
            if self._outer_path is not None:
                yield
                return
            path, self._outer_path = sys.path, list(sys.path)
            shadowed = {name for name in self._own_names() if name in sys.modules and not _installed(name)}
            hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if _top(name) in shadowed}
            sys.modules.update(self.modules)
            sys.path = self.folders + path
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                self.folders = self._search_path()
                sys.path, self._outer_path = path, None
                for name in [name for name in sys.modules if _top(name) in self._names]:
                    self.modules[name] = sys.modules.pop(name)
                sys.modules.update(hidden)

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if path is None and (name in sys.stdlib_module_names or name == "niic"):
            return None
        if path is not None and _top(name) not in self._names:
            return None
        folders = self._search_path() if path is None else list(path)
        for folder in folders:  # its listing may be older than the file
            sys.path_importer_cache.pop(folder, None)
        spec = importlib.machinery.PathFinder.find_spec(name, folders)
        if spec is not None and spec.origin is None and path is None:
            # A bare folder is a package only if nothing else has its name.
            spec = importlib.machinery.PathFinder.find_spec(name)
            if spec is None or spec.origin is not None:
                return None
        if spec is None or not (spec.origin is None or spec.origin.endswith(".py")):
            return None
        self._names.add(_top(name))
        if spec.origin is not None:
            spec.loader = _Loader(name, spec.origin, self)
        return spec

    def import_(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """Serve an import statement in the user's code, which may run long after the file was loaded."""
        key = (name, tuple(fromlist or ()), level and (level, globals["__name__"]))
        if key not in self._imported:
            with self.importable():
                self._imported[key] = builtins.__import__(name, globals, locals, fromlist, level)
        return self._imported[key]

    def _search_path(self) -> list[str]:
        added = [str(entry) for entry in sys.path if entry not in (self._outer_path or ())]
        return list(dict.fromkeys(self.folders + added))

    def _own_names(self) -> set[str]:
        folder = Path(self.folders[0])
        files = {path.stem for path in folder.glob("*.py")}
        return self._names | files | {path.parent.name for path in folder.glob("*/__init__.py")}


def _top(name: str) -> str:
    return name.partition(".")[0]


def _installed(name: str) -> bool:
    file = getattr(sys.modules[name], "__file__", None) or ""
    return name in sys.stdlib_module_names or name in ("niic", "__main__") or "site-packages" in file
