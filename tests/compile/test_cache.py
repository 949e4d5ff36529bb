"""The cache of machine code is never stale, and nothing in it can crash a run."""

import collections
import os
import subprocess
import sys
import tracemalloc
import types

import numpy as np
import pytest

from niic.compile import cache, model_compiler
from niic.compile.fingerprint import Fingerprint, fingerprint
from niic.model.load import from_functions

SCRIPT = """
import math, sys
import numpy as np
from niic.model.load import from_functions

BIG = np.full(200_000, 2.0)

def loop(theta):
    total = 0.0
    for i in range(100):
        total += math.exp(-theta[0] * i) + 0.0 * math.lgamma(theta[0] + i + 1)
    return total

def refused(theta):
    return float(format(theta[0], ".3f"))

def allocating(theta):
    return np.ones(int(3 + theta[0])) @ np.ones(int(3 + theta[0]))

def embedding(theta):
    return BIG[int(1000 * theta[0])]

for name in sys.argv[1:]:
    model = from_functions(globals()[name], {"a": (0, 1)})
    print(model.kind, model.log_likelihood.value(np.zeros(1)), "numba" in sys.modules)
"""


def start(folder, *names):
    environment = {**os.environ, "NIIC_CACHE_DIR": str(folder)}
    command = [sys.executable, "-c", SCRIPT, *names]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout


def test_a_second_process_needs_numba_only_for_its_runtime(tmp_path):
    names = ["loop", "refused", "allocating", "embedding"]
    expected = "compiled 100.0 {0}\npython 0.0 {0}\ncompiled 3.0 True\ncompiled 2.0 True\n"
    assert start(tmp_path, *names) == expected.format(True)
    assert start(tmp_path, *names) == expected.format(False)
    kept = [path for path in tmp_path.iterdir() if not path.suffix]
    assert len(kept) == 3  # not the code that holds an address
    for path in kept:
        content = path.read_bytes()
        path.write_bytes(content[:-9] + bytes([content[-9] ^ 1]) + content[-8:])
    assert start(tmp_path, "loop") == "compiled 100.0 True\n"


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NIIC_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert from_functions(lambda theta: 0.375 * theta[0], {"a": (0, 1)}).kind == "compiled"


def test_new_data_of_the_same_shape_needs_no_compiling(monkeypatch):
    def model(theta, data):
        return theta[0] * data[0][-1] * data[1]

    from_functions(model, {"a": (0, 1)}, (np.ones(3), 1.0))
    with monkeypatch.context() as patch:
        patch.delattr(model_compiler, "compile_model")
        again = from_functions(model, {"a": (0, 1)}, (np.arange(3.0), 5.0))
    longer = from_functions(model, {"a": (0, 1)}, (np.arange(4.0), 5.0))
    assert [each.log_likelihood.value(np.ones(1)) for each in (again, longer)] == [10.0, 15.0]


def test_an_array_changed_in_place_is_seen_and_an_earlier_model_keeps_its_values():
    table = np.zeros(200_000)
    models = []
    for value in (1.0, 2.0, 1.0):
        table[:] = value
        models.append(from_functions(lambda theta: table[int(1000 * theta[0])], {"a": (0, 1)}))
    table[:] = 9.0
    assert [(m.kind, m.log_likelihood.value(np.ones(1))) for m in models] == [
        ("compiled", v) for v in (1, 2, 1)
    ]


def test_a_value_that_cannot_be_hashed_is_compiled_afresh():
    import numba

    for scale in (2.0, 3.0):
        times = numba.vectorize(["f8(f8)"])(eval(f"lambda x: x * {scale}"))
        model = from_functions(lambda theta: times(theta[0]), {"a": (0, 1)})  # noqa: B023
        assert (model.kind, model.log_likelihood.value(np.ones(1))) == ("compiled", scale)


def module(**members):
    made = types.ModuleType("helper")
    vars(made).update(members)
    return made


def with_default(value):
    return lambda x=value: x


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (0.0, -0.0),
        (1, 1.0),
        ([1.0], [2.0]),
        (np.float32(1), np.float64(1)),
        (np.zeros((2, 3)), np.zeros((3, 2))),
        (np.sin, np.cos),
        (module(x=1), module(x=2)),
        (module(y=module(x=1)), module(y=module(x=2))),
        (with_default(1), with_default(2)),
        (lambda x, y: x, lambda y, x: y),
        (collections.namedtuple("P", "x y")(1, 2), collections.namedtuple("P", "y x")(1, 2)),
    ],
)
def test_whatever_could_change_the_code_changes_its_key(one, other):
    def reaching(value):
        return fingerprint(lambda: (value.x, value.y))

    assert reaching(one) == reaching(one) and reaching(one).digest != reaching(other).digest


def test_the_cache_is_bounded_and_spares_other_files(tmp_path, monkeypatch):
    monkeypatch.setenv("NIIC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_FILES", 6)
    (tmp_path / "thesis.tex").touch()
    for n in range(10):
        cache.link(
            Fingerprint(f"{tmp_path}{n}", True, False), lambda: cache.ObjectCode(b"", (), refusal="no")
        )
    assert len(list(tmp_path.iterdir())) == 7 and (tmp_path / "thesis.tex").exists()


def test_a_loop_of_models_that_enclose_large_arrays_keeps_few_of_them():
    def fit(value):
        table = np.full(500_000, value)
        from_functions(lambda theta: table[int(1000 * theta[0])], {"a": (0, 1)})
        return table.nbytes

    fit(-1.0)
    tracemalloc.start()
    try:
        size = max(fit(float(value)) for value in range(5))
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(False, 0)])
    finally:
        tracemalloc.stop()
    assert sum(trace.size for trace in arrays.traces) < 3 * size  # the last one, and niic's copy of it


def test_a_model_has_the_same_last_digits_whatever_numba_compiled_before_it(tmp_path):
    script = """
import sys, numba, numpy as np
from samplers import as_loaded
from targets import shells
if sys.argv[1] == "after":
    numba.njit(lambda x: (x**2).sum() + x[0] ** 2)(np.ones(3))
loaded, _ = as_loaded(shells(14).log_likelihood, shells(14).priors)
print([loaded(theta) for theta in np.random.default_rng(0).normal(size=(200, 14))])
"""
    said = []
    for order in ("first", "after"):
        env = os.environ | {"NIIC_CACHE_DIR": str(tmp_path / order), "PYTHONPATH": os.pathsep.join(sys.path)}
        said.append(subprocess.check_output([sys.executable, "-c", script, order], env=env))
    assert said[0] == said[1] and len(said[0]) > 1000
