"""Loading user_logll.py and user_prior.py."""

import shutil
import sys
import types

import numpy as np
import pytest

import niic
from niic.errors import InputError, ModelError

THETA = np.array([0.3, 1.5])
PLAIN = """
def log_likelihood(theta, data):
    total = 0.0
    for i in range(len(data)):
        total -= (data[i, 1] - theta[0] * data[i, 0] - theta[1]) ** 2
    return total
"""
TEMPERED = """
import math

def logll_beta(chain, nline, data, beta_one):
    total = 0.0
    for i in range(nline):
        total -= (data[2 * i + 1] - chain[0] * data[2 * i] - chain[1]) ** 2
    return {}
"""
PREPARED = """
def prepare(table):
    table[:, 0] *= 2
    return table[:, 0], table[:, 1], 0.5, len(table)

def log_likelihood(theta, data):
    x, y, half, n = data
    total = 0.0
    for i in range(n):
        total -= (y[i] - theta[0] * x[i] * half - theta[1]) ** 2
    return total
"""


@pytest.mark.parametrize("text", [PLAIN, TEMPERED.format("beta_one * total"), PREPARED])
def test_each_form_gives_the_same_value(files, text):
    model = files.load(text)
    assert (model.kind, model.notes, model.priors.names) == ("compiled", [], ["a", "b"])
    assert model.log_likelihood.value(THETA) == pytest.approx(files.exact(THETA))
    assert np.array_equal(model.table, files.table)


def test_forgetting_beta_gives_the_same_chains_and_one_line(files):
    chains = []
    for name, value in [("right", "beta_one * total"), ("forgetful", "total")]:
        model = files.load(TEMPERED.format(value))
        niic.run(files.ini, results_dir=files.folder / name, progress=False)
        chains.append([path.read_bytes() for path in sorted((files.folder / name).glob("chain*.dat"))])
    assert len(chains[0]) == 2 and chains[0] == chains[1]
    assert len(model.notes) == 1 and "applies β itself" in model.notes[0]


@pytest.mark.parametrize("value", ["math.exp(total / 100) ** beta_one", "math.exp(total - 1e4) ** beta_one"])
def test_a_likelihood_without_its_logarithm_is_refused(files, value):
    with pytest.raises(InputError, match="Take the logarithm"):
        files.load(TEMPERED.format(value))


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (None, InputError, "no user_logll.py or user_logll.c"),
        ("def f(:\n", InputError, "line 1"),
        ("x = 1\n", InputError, "must define log_likelihood"),
        ("def logll_beta(theta): return 0\n", InputError, "must take"),
        ("\nimport math\nmath.log(0)\n", ModelError, r"user_logll.py\", line 2"),
        ("import sys\nsys.exit(0)\n", ModelError, "sys.exit"),
        (PLAIN + "def prepare(table): return table[99]\n", ModelError, "prepare raised IndexError"),
        (PLAIN + "def prepare(table): pass\n", InputError, "returned None"),
        (PLAIN + "def derived(theta, data): return [1]\n", InputError, "DERIVED"),
        (PLAIN + "DERIVED = ['c']\ndef derived(theta, data): return 1, 2\n", ModelError, "returned 2 values"),
    ],
)
def test_a_faulty_file_is_named(files, text, error, message):
    with pytest.raises(error, match=message):
        files.load(text)


def test_derived_and_predict(files):
    extras = "DERIVED = ['sum', 'rows']\ndef derived(theta, data): return theta.sum(), len(data)\n"
    model = files.load(PLAIN + extras + "import math\ndef predict(theta, x): return theta[0] * math.exp(x)\n")
    assert model.derived(THETA[None]).tolist() == [[1.8, 20.0]]
    assert model.predict(THETA[None], np.arange(3.0))[0] == pytest.approx(0.3 * np.exp(np.arange(3.0)))


@pytest.mark.parametrize(
    ("head", "call"),
    [
        ("import helper", "helper.scale() * helper.TABLE[0]"),
        ("from helper import TABLE, scale", "scale() * TABLE[0]"),
        ("import parts.inner", "parts.inner.scale() * parts.inner.TABLE[0]"),
        ("", "__import__('helper').scale() * __import__('helper').TABLE[0]"),
    ],
)
def test_an_edit_to_a_helper_or_to_a_file_that_it_reads_takes_effect(files, monkeypatch, head, call):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    files.write("parts/inner.py", "from helper import *\n")
    files.write("user_logll.py", f"{head}\ndef log_likelihood(theta, data):\n    return {call} * theta[1]\n")
    helper = "import numpy\nTABLE = numpy.loadtxt({!r})\ndef scale():\n    return {}\n"
    models = []
    for scale, entry in [(2, 5), (3, 5), (3, 7)]:  # within a second, and with no change of size
        files.write("helper.py", helper.format(str(files.folder / "table.txt"), scale))
        files.write("table.txt", f"{entry} 1\n")
        models.append(files.load())
        assert models[-1].kind == ("compiled" if head else "python")
        assert models[-1].log_likelihood.value(THETA) == scale * entry * 1.5
    assert models[0].hashes["model"] != models[1].hashes["model"]
    assert files.folder / "helper.py" in models[0].files
    assert [bool(m.log_likelihood.changed(THETA[None], np.array([31.5]))) for m in models] == [1, 1, 0]
    assert not list(files.folder.rglob("*.pyc"))


def test_loading_leaves_no_trace(files, monkeypatch):
    theirs = types.ModuleType("helper")
    monkeypatch.setitem(sys.modules, "helper", theirs)
    files.write("helper.py", "VALUE = 2.0\n")
    files.write("lib/far.py", "VALUE = 3.0\n")
    path, finders, state = list(sys.path), list(sys.meta_path), np.random.get_state()
    model = files.load("""
        import dataclasses, os, sys
        import numpy as np
        sys.path.append(os.path.join(os.path.dirname(__file__), "lib"))
        import far, helper
        np.random.seed(3)

        @dataclasses.dataclass
        class Star:
            mass: "float"

        def log_likelihood(theta):
            return helper.VALUE * far.VALUE * theta[1]
    """)
    assert model.log_likelihood.value(THETA) == 9.0
    assert (sys.path, sys.meta_path) == (path, finders)
    assert sys.modules["helper"] is theirs and not {"far", "user_logll"} & set(sys.modules)
    np.testing.assert_equal(np.random.get_state(), state)


def test_the_prior_file(files):
    files.write(
        "user_prior.py",
        """
        from niic import LogUniform

        EXCHANGEABLE = [("u",), ("v",)]

        def priors(ini):
            return {"u": LogUniform(*ini.range("b")), "v": LogUniform(*ini.range("b"))}

        def log_prior_factor(theta):
            return -theta[0] * theta[1]
        """,
    )
    model = files.load("def log_likelihood(theta): return theta[0] + theta[1]\n")
    assert (model.priors.names, model.blocks) == (["u", "v"], [(0,), (1,)])
    assert model.log_prior_factor.value(np.array([2.0, 3.0])) == -6.0
    with pytest.raises(InputError, match="N_parm"):
        files.load(None, "N_parm=3")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("user_prior.c", "", "niic prior"),
        ("user_prior.py", "x = 1", r"must define priors\(ini\)"),
        ("user_prior.py", "def priors(ini): return {'a': (2, 1)}", r"user_prior.py: The prior of a"),
        ("user_prior.py", "def priors(ini): return {'a': ini.range('q')}", "q_min"),
    ],
)
def test_a_prior_that_cannot_be_used_is_refused(files, name, text, message):
    files.write(name, text)
    with pytest.raises(InputError, match=message):
        files.load(PLAIN)


def test_each_hash_follows_its_own_input_and_not_the_folder(files, tmp_path_factory):
    def changed(model):
        return [key for key, value in model.hashes.items() if value != first[key]]

    first = files.load(PLAIN).hashes
    assert changed(files.load(None, "a_max=3")) == ["prior"]
    files.folder = shutil.copytree(files.folder, tmp_path_factory.mktemp("moved") / "project")
    files.ini = files.folder / "input.ini"
    assert changed(files.load()) == []
    assert changed(files.load(PLAIN.replace("0.0", "1.0"))) == ["model"]
    np.savetxt(files.folder / "xy.dat", files.table + 1e-9)
    assert changed(files.load(PLAIN)) == ["data"]


def test_plain_python_can_call_a_decorated_helper(files):
    text = """
        import numba
        from scipy import special

        @numba.njit(cache=True)
        def double(x):
            return 2 * x

        def log_likelihood(theta):
            return double(theta[1]) + special.gammaln(1.0)
    """
    for source in (text, None):  # the second time from numba's own cache
        model = files.load(source)
        assert (model.kind, model.log_likelihood.value(THETA)) == ("python", 3.0)


def test_a_slip_in_predict_is_found_before_the_run(files):
    with pytest.raises(ModelError, match="predict raised IndexError"):
        files.load(PLAIN + "def predict(theta, x): return theta[5] * x\n")


@pytest.mark.parametrize("place", ["user_prior.py", "user_prior.c", "models/user_priors.py", None])
def test_priors_in_the_wrong_place_are_not_taken_for_uniform(files, place):
    shapes = "def priors(ini): return {'a': (0, 1), 'b': (1, 2)}\n"
    files.write("models/user_logll.py", PLAIN if place else PLAIN + shapes)
    if place:
        files.write(place, shapes)
    with pytest.raises(InputError, match="will not guess"):
        files.load()
    files.write("models/user_prior.py", shapes)
    assert files.load().priors.bounds.tolist() == [[0, 1], [1, 2]]


def test_a_log_prior_that_nothing_calls_is_pointed_out(files):
    idle = PLAIN + "def log_prior(theta): return -theta[0] ** 2\n"
    (note,) = files.load(idle).notes
    assert "log_prior, which nothing calls" in note
    assert files.load(idle + "log_prior_factor = log_prior\n").notes == []
