"""Models written in C for Nii-C."""

import re
import shutil

import numpy as np
import pytest
import rig

import niic
from niic.errors import InputError, ModelError

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

MODEL = """\
#include <math.h>
#include <stdlib.h>
#include "the scale.h"
extern int ndim_data;
double logll_beta(double *p, int nline_data, double *data, double beta_one)
{
    double total = 0.0;
    for (int i = 0; i < nline_data; i++)
        total -= SCALE * pow(data[i * ndim_data + 1] - p[0] * data[i * ndim_data] - p[1], 2);
    return beta_one * total;
}
"""


def load(files, old="", new="", scale=1):
    files.write("the scale.h", f"#define SCALE {scale}\n")
    files.write("user_logll.c", MODEL.replace(old, new))
    return files.load()


def test_it_runs_and_follows_edits_to_a_header(files):
    theta, hashes = np.array([0.3, 1.5]), set()
    for scale in (2, 1):
        model = load(files, scale=scale)
        assert (model.kind, model.thread_safe, model.notes) == ("c", False, [])
        assert model.log_likelihood.value(theta) == pytest.approx(scale * files.exact(theta))
        hashes.add(model.hashes["model"])
    assert len(hashes) == 2 and [path.name for path in model.files] == ["user_logll.c", "the scale.h"]
    best = niic.run(files.ini, progress=False).summary()["best"]
    assert best["log_likelihood"] == pytest.approx(files.exact(list(best["point"].values())))


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("total = 0.0;", "total = ;", InputError, r"(?s)does not compile.*user_logll.c:7"),
        ("*data, double beta_one", "**data, int i_rank", InputError, "(?s)1.0.*two edits.*ndim_data.*i_rank"),
        ("int nline_data, ", "", InputError, "must be declared as"),
        ("ndim_data", "n_columns", InputError, "n_columns"),
        ("beta_one * total", "pow(exp(total), beta_one)", InputError, "Take the logarithm"),
        ("p[1]", "p[2]", ModelError, r"user_logll.c indexes outside"),
        ("i < nline", "i <= nline", ModelError, r"user_logll.c indexes outside"),
        ("return", "data[0] = 4; return", ModelError, "changes the data"),
    ],
)
def test_mistakes_are_found_before_the_run(files, old, new, error, message):
    with pytest.raises(error, match=message):
        load(files, old, new)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("exit(0)", "called exit"), ("total = p[2]", "indexes outside")],
)
def test_a_fault_in_mid_run_stops_it(files, fault, message):
    load(files, "return", f"if (fabs(p[0]) < 0.02 && p[1] < 1.1) {fault};\n    return")
    with pytest.raises(ModelError, match=message):
        niic.run(files.ini, progress=False)


@pytest.mark.parametrize(
    "crash", ["*(volatile double *) 8 = 1", "abort()", "for (;;) *(volatile char *) alloca(999) = 1"]
)
def test_a_crash_names_the_point(files, crash):
    files.write("the scale.h", "#include <alloca.h>\n#define SCALE 1\n")
    files.write("user_logll.c", MODEL.replace("return", f"if (p[0] > 0) {crash};\n    return"))
    done = rig.finish(rig.start([*rig.NIIC, "check", "input.ini"], files.folder))
    found = re.search(r"user_logll.c crashed \(\w.*\) at a = (\S+), b = (\S+)\. ", done.stderr)
    assert done.returncode == 1 and 0 < float(found[1]) < 2 and 1 < float(found[2]) < 3


def test_what_a_header_declares_is_found_in_the_c_file_beside_it(files):
    files.write("alloc.h", "double *alloc_1d_double(int n);\n")
    files.write("alloc.c", "#include <stdlib.h>\ndouble *alloc_1d_double(int n) { return calloc(n, 8); }\n")
    model = load(files, "    return", '#include "alloc.h"\nfree(alloc_1d_double(3));\nreturn')
    assert model.log_likelihood.value(np.ones(2)) == pytest.approx(files.exact([1, 1]))
    assert {path.name for path in model.files} == {"user_logll.c", "the scale.h", "alloc.h", "alloc.c"}


def test_exit_can_be_rejected(files):
    load(files, "return", "if (p[0] == 0.5) exit(1);\n    return")
    assert np.isnan(files.load(None, "On_error=reject").log_likelihood.value(np.array([0.5, 2.0])))
