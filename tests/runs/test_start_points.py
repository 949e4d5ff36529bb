"""`Start` in each of its forms, and `Search`."""

import math
from pathlib import Path

import numpy as np
import pytest

import niic
from niic.inputs.settings import Settings
from niic.priors.prior_set import Priors
from niic.runs import start_points

PRIORS = Priors(
    {"a": (-5, 5), "fixed": 3, "z": niic.Vector((0, 1), 2), "t": niic.Uniform(0, 1, periodic=True)}
)
NAN = math.nan


def read(given, priors=PRIORS):
    notes = []
    return start_points.read(given, Settings(), priors, notes.append), " ".join(notes)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"t": 7.5, "z": [0.1, 0.2], "a": 1}, [[1, NAN, 0.1, 0.2, 7.5]]),
        (
            {"a": [1, 2], "z[1]": 0.2, "z[0]": [0.1, 0.3], "t": 0},
            [[1, NAN, 0.1, 0.2, 0], [2, NAN, 0.3, 0.2, 0]],
        ),
        ({"a": 1, "z": [[0.1, 0.2], [0.3, 0.4]], "t": 0}, [[1, NAN, 0.1, 0.2, 0], [1, NAN, 0.3, 0.4, 0]]),
        ([1, 3, 0.1, 0.2, 0.5], [[1, 3, 0.1, 0.2, 0.5]]),
        (np.full((2, 3, 5), 0.5), np.full((6, 5), 0.5)),
        (np.rec.fromarrays([[1], [0.1], [0.2], [0]], names="a,z[0],z[1],t"), [[1, NAN, 0.1, 0.2, 0]]),
    ],
)
def test_values_are_matched_by_name_or_by_place(given, expected):
    thetas, notes = read(given)
    np.testing.assert_array_equal(thetas, expected)
    assert not notes


@pytest.mark.parametrize(
    "text",
    [
        "z[1] note a\n0.2 best 1\n0.4 next 2\n",
        ",z[1],note,a\n0,0.2,best,1\n1,0.4,next,2\n",
        "\ufeffz[1];note;a\r\n0,2;best;1\r\n0,4;next;2\r\n",
        "# z[1] note a\n0.2 7 1\n0.4 8 2\n",
    ],
)
def test_a_table_is_matched_by_its_header_with_a_note_of_what_differs(tmp_path, text):
    (tmp_path / "start.txt").write_text(text)
    thetas, notes = read(tmp_path / "start.txt")
    np.testing.assert_array_equal(thetas, [[1, NAN, NAN, 0.2, NAN], [2, NAN, NAN, 0.4, NAN]])
    assert "no value for z[0], t" in notes and "also has note," in notes


def test_many_points_are_thinned_evenly_once_those_outside_the_prior_are_gone():
    thetas, notes = read({"a": np.linspace(-15, 5, 20_001)})
    np.testing.assert_allclose(thetas[:, 0], np.linspace(-5, 5, 1000), atol=0.002)
    assert "10,000 of its 20,001 points outside the prior" in notes


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"A": 1, "fixed": 3}, r"names none of .* It has A, fixed, and the model has a, z\[0\]"),
        ({"a": [1, 2], "t": [0, 0, 0]}, "2 for a, 3 for t"),
        ({"a": []}, "0 for a"),
        ({"z": [1, 2, 3]}, "z is a vector of 2"),
        ({"a": "one"}, "must be made of numbers"),
        ({"a": 6}, "no point inside the prior: a = 6 is outside -5 to 5"),
        ([1, 2], r"shape \(2,\), but a point has 5 values"),
        (Path("nowhere"), "there is no nowhere"),
        ("1 2\n3 4\n", "has no header"),
        ("a a\n1 2\n", "two columns of one name"),
        ("a t\nlow 0.5\nhigh 0.5\n", "has text"),
    ],
)
def test_a_start_that_cannot_be_used_is_refused(tmp_path, given, message):
    if isinstance(given, str):
        (tmp_path / "start.txt").write_text(given)
        given = tmp_path / "start.txt"
    with pytest.raises(niic.InputError, match=message):
        read(given)


@pytest.mark.parametrize("start", ["earlier", {"a": 2}])
def test_classic_refuses_a_start(project, start):
    with pytest.raises(niic.InputError, match=r"is for Algorithm auto.*Loci_init"):
        niic.run(project.ini, start=start)


def test_an_earlier_run_starts_a_refit_as_a_folder_a_result_or_its_export(project):
    earlier = niic.run(project.configure("auto").ini, results_dir="earlier")
    earlier.export(project.folder / "draws.csv")
    project.write_data(22)
    blind = niic.run(project.ini, results_dir="blind")
    for start in ("earlier", earlier, "draws.csv"):
        result = niic.run(project.ini, start=start, search="quick", overwrite=True)
        assert result.converged and "beyond the start" in str(result)
        assert project.calls() < project.calls("blind") / 2
        # Four errors: a false alarm in 1 run of 15,000.
        error = math.hypot(result.log_evidence_error, blind.log_evidence_error)
        assert abs(result.log_evidence - blind.log_evidence) < 4 * error


def test_a_resume_needs_no_start_and_takes_no_new_one(project):
    project.configure("auto")
    niic.run(project.ini, start={"a": 2}, results_dir="unbroken")
    niic.run(project.ini, start={"a": 2}, max_calls=20)
    niic.run(project.ini, resume=True)
    assert project.output() == project.output("unbroken")
    niic.run(project.ini, overwrite=True, max_calls=20)
    with pytest.raises(niic.InputError, match="began without a Start"):
        niic.run(project.ini, resume=True, start="unbroken")


def in_a_tiny_box(theta):
    z = (theta - 0.3) / 1e-4
    return -0.5 * np.sum(z**2) if np.abs(z).max() < 8 else -np.inf


@pytest.mark.parametrize("search", ["quick", "normal"])
def test_a_start_serves_where_hardly_any_of_the_prior_is_possible(search):
    priors = dict.fromkeys("abc", (0, 1))
    result = niic.sample(in_a_tiny_box, priors, start=[0.3002] * 3, search=search, seed=1, max_calls=200_000)
    assert result.converged
    # Four errors: a false alarm in 1 run of 15,000.
    assert (
        abs(result.log_evidence - 3 * math.log(1e-4 * math.sqrt(2 * math.pi))) < 4 * result.log_evidence_error
    )


def test_the_search_may_rise_on_a_resume_but_not_fall(project):
    project.configure("auto")
    levels = []
    for search in ("quick", "normal"):
        result = niic.run(project.ini, search=search, resume=True)
        levels.append((result.converged, result.summary()["search"]["level"], project.calls()))
    assert [level[:2] for level in levels] == [(True, "quick"), (True, "normal")] and levels[0][2] < levels[
        1
    ][2]
    with pytest.raises(niic.InputError, match="Search was normal and is now quick, but may only rise"):
        niic.run(project.ini, search="quick", resume=True)
