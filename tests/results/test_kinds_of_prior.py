"""Vectors and whole numbers in summaries, figures and exports."""

import made_up
import numpy as np
import pytest

NAMES = ["n", "pinned", "z[0]", "z[1]", "constant"]
PRIORS = {
    "n": {"whole": True},
    "pinned": {"whole": True},
    "z[0]": {"vector": "z"},
    "z[1]": {"vector": "z"},
    "constant": {"kind": "transform"},
}


def chains():
    rng = np.random.default_rng(0)
    thetas = rng.normal(size=(4, 1000, 5))
    thetas[:, :, 0] = rng.permuted(np.tile(np.repeat([2, 3, 10], [250, 700, 50]), (4, 1)), axis=1)
    thetas[:, :, 1], thetas[:, :, 4] = 7, 0.25
    return [made_up.rows(each) for each in thetas]


@pytest.fixture(scope="module")
def result():
    return made_up.in_memory(chains(), names=NAMES, priors=PRIORS)


def test_the_summary_gives_the_probability_of_each_value(result):
    found = result.summary()["parameters"]
    assert found["n"]["probabilities"] == {"2": 0.25, "3": 0.7, "10": 0.05}
    assert found["pinned"]["probabilities"] == {"7": 1.0}
    assert "probabilities" not in found["z[0]"] | found["constant"]
    assert "n  2: 0.25, 3: 0.7, 10: 0.05" in repr(result)


def test_only_a_discrete_parameter_may_stay_at_one_value(result, tmp_path):
    assert result.converged, result.reasons
    assert type(result).from_folder(made_up.write(tmp_path, chains(), names=NAMES, priors=PRIORS)).converged
    assert "pinned and constant never moved" in " ".join(made_up.in_memory(chains(), names=NAMES).reasons)


def test_a_vector_is_one_array(result):
    assert np.array_equal(result["z"], result.samples[:, 2:4])
    assert np.array_equal(result["z[1]"], result["z"][:, 1])


def test_a_vector_is_one_variable_in_arviz(result):
    pytest.importorskip("arviz")
    posterior = result.to_arviz().posterior
    assert list(posterior.data_vars) == ["n", "pinned", "z", "constant"]
    assert np.array_equal(posterior["z"].values.reshape(-1, 2), result["z"])
    assert posterior["n"].dtype == np.int64


def test_a_figure_takes_a_vector_by_its_name(result):
    axes = result.plot_corner(["z"], truths={"z": [0.125, 0.375]}).axes
    assert [each.get_xlabel() for each in axes[2:]] == ["z[0]", "z[1]"]
    assert any(line.get_xdata()[0] == 0.375 for line in axes[3].lines)
