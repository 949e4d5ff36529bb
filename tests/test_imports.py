"""The layers of the package, as docs/architecture.md gives them."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "niic"
ANYWHERE = {"state", "errors", "limits", "version", "watchdog"}
MAY_IMPORT = {
    "__init__": "api parallel priors results",
    "api": "inputs priors parallel quadrature results runs",
    "__main__": "cli",
    "model": "compile inputs priors",
    "plots": "stats storage",
    "kernel": "compile priors",
    "parallel": "compile kernel",
    "storage": "compile inputs",
    "cli": "api inputs model parallel plots results runs storage",
    "results": "plots stats storage",
    "quadrature": "compile kernel model parallel stats",
    "runs": "algorithms inputs kernel model parallel results storage",
    "algorithms": "compile inputs kernel priors stats",
    "priors": "compile stats",
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize(
    "part", sorted(path.stem for path in PACKAGE.iterdir() if path.stem != "__pycache__")
)
def test_imports_point_down(part):
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    used = {name[1] for path in files for name in imported(path) if name[0] == "niic"}
    assert used <= {part, *ANYWHERE, *MAY_IMPORT.get(part, "").split()}


def test_only_the_compiler_imports_numba_or_llvmlite():
    users = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if any(name[0] in ("numba", "llvmlite") for name in imported(path))
    }
    assert users == {"compile"}
