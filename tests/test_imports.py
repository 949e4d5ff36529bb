"""The layers of the package, as docs/architecture.md gives them."""

import ast
import functools
import graphlib
from pathlib import Path

import niic

ROOT = Path(__file__).parents[1]
# From the top down. A part imports only from itself and from the layers below its own.
LAYERS = [
    "__main__",
    "cli __init__",
    "api",
    "runs",
    "results quadrature algorithms",
    "model parallel plots",
    "kernel storage",
    "priors inputs kepler",
    "compile stats",
    "state",
    "errors limits version watchdog",
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer.split()}
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.glob("niic/**/*.py")}


@functools.cache
def imported(path):
    """Return every dotted name that a file imports, also inside a function or only for annotations."""
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names += [prefix + alias.name for alias in node.names]
    return names


def own_imports(module):
    for name in imported(MODULES[module]):
        if name.split(".")[0] == "niic":
            parent = name.rpartition(".")[0]
            yield next(
                each for each in (name, f"{name}.__init__", parent, f"{parent}.__init__") if each in MODULES
            )


def part(module):
    return module.split(".")[1]


def test_imports_point_down():
    assert set(map(part, MODULES)) == set(DEPTH)
    pairs = ((module, other) for module in MODULES for other in own_imports(module))
    assert not [(a, b) for a, b in pairs if part(a) != part(b) and DEPTH[part(b)] <= DEPTH[part(a)]]


def test_no_files_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter({module: set(own_imports(module)) for module in MODULES})
    assert set(order.static_order()) == set(MODULES)  # a circle raises an error that lists it


def test_only_the_compiler_imports_numba_or_llvmlite():
    users = {
        part(module)
        for module, path in MODULES.items()
        if any(name.split(".")[0] in ("numba", "llvmlite") for name in imported(path))
    }
    assert users == {"compile"}


def test_the_examples_import_only_public_names():
    paths = [*ROOT.glob("examples/**/*.py"), *ROOT.glob("models/*.py")]
    used = {name for path in paths for name in imported(path) if name.startswith("niic.")}
    assert used and used <= {f"niic.{name}" for name in [*niic.__all__, "kepler"]}
