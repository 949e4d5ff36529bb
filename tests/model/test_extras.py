from collections import namedtuple

import numpy as np
import pytest

import niic
from niic.errors import InputError
from niic.model import extras, observed
from niic.priors.prior_set import Priors

X, Y = np.arange(30.0), np.arange(30.0) ** 2


@pytest.mark.parametrize(
    "data",
    [
        (X, Y),
        (X, Y, 0.5),
        np.column_stack([X, Y]),
        np.array([X, Y]),
        {"x": X, "name": "a star", "y": Y},
        namedtuple("Data", "x y")(X, Y),
        np.rec.fromarrays([X, Y], names="x,y"),
    ],
)
def test_x_and_y_are_found_in_each_form_of_data(data):
    found = observed.arrays(data)
    assert list(found) == ["x", "y"] and np.array_equal(observed.table(found), np.column_stack([X, Y]))


def test_a_design_matrix_is_observed_but_is_no_axis():
    found = observed.arrays((np.ones((30, 4)), Y))
    assert found["x"].shape == (30, 4) and observed.table(found) is None and observed.arrays(None) == {}


def test_a_vector_shares_its_label_and_unit():
    priors = Priors({"z": niic.Vector((0, 1), 2)})
    assert extras.by_name("labels", {"z[1]": "last", "z": "$z$"}, priors, ()) == {
        "z[0]": "$z$[0]",
        "z[1]": "last",
    }
    assert extras.by_name("units", {"z": "m"}, priors, ()) == {"z[0]": "m", "z[1]": "m"}


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (["$a$"], "dictionary"),
        ({"a": "$\tau$"}, "Write LaTeX"),
        ({"a": "$a"}, "dollar"),
        ({"b": "b"}, "not among a"),
    ],
)
def test_a_label_that_cannot_be_meant_is_refused(labels, words):
    with pytest.raises(InputError, match=words):
        extras.by_name("labels", labels, Priors({"a": (0, 1)}), ())


def test_a_file_may_use_the_new_names_for_things_of_its_own(files):
    model = files.load("""
        LABELS = ["first", "second"]
        UNITS = {"a": "m"}

        def pointwise(x, y, a, b, weight):
            return -weight * (y - a * x - b) ** 2

        def log_likelihood(theta, data):
            return pointwise(data[:, 0], data[:, 1], theta[0], theta[1], 1.0).sum()
    """)
    assert model.units == {"a": "m"} and not model.labels and model.pointwise is None
    assert sum("is NOT used" in note for note in model.notes) == 2
