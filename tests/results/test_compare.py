import json

import made_up
import numpy as np
import pytest

from niic.errors import InputError
from niic.model.arguments import digest
from niic.results import report
from niic.results.compare import compare


def run(value, error=0.02, reasons=(), algorithm="auto", **options):
    report = {"log_evidence": {"value": value, "error": error}, "reasons": reasons}
    return made_up.in_memory(made_up.gaussian(chains=4), algorithm=algorithm, report=report, **options)


def test_bayes_factors_and_probabilities_carry_their_errors():
    values, errors = np.array([-5001.0, -5000.0, -5004.0]), np.array([0.03, 0.04, 0.01])
    models = compare(map(run, values, errors))["models"]
    assert models[0]["log_bayes_factor"] == pytest.approx({"value": -1.0, "error": 0.05})
    odds = np.exp(np.random.default_rng(0).normal(values + 5000, errors, (100_000, 3)))
    chances = odds / odds.sum(axis=1, keepdims=True)
    # The simulated spread is good to 0.2%, and the linearisation to less.
    assert [model["probability"]["value"] for model in models] == pytest.approx(
        chances.mean(axis=0), rel=0.01
    )
    assert [model["probability"]["error"] for model in models] == pytest.approx(chances.std(axis=0), rel=0.02)


@pytest.mark.parametrize(
    ("lead", "error", "words"),
    [
        (900.0, 0.02, "very strongly favour b"),
        (2.0, 0.02, "moderately"),
        (0.5, 0.02, "do not"),
        (2.0, 1.0, "do not"),
    ],
)
def test_the_conclusion_is_no_stronger_than_the_errors_allow(lead, error, words):
    found = compare({"a": run(0.0, error), "b": run(lead, error)})
    assert words in report.comparison(found) and found["best"] == (None if words == "do not" else "b")
    json.dumps(found, allow_nan=False)


def test_one_converged_run_has_nothing_to_be_compared_with():
    found = compare({"a": run(0.0), "b": run(-30.0, reasons=["A mode may be missing."])})
    assert not found["reliable"] and found["best"] is None
    assert all(model["probability"] is model["log_bayes_factor"] is None for model in found["models"])
    assert "NO COMPARISON" in report.comparison(found) and "b has not converged" in report.comparison(found)


def test_what_cannot_be_compared_is_refused():
    one = run(0.0)
    for runs, words in [
        ([one], "at least two"),
        ([one, one], "twice"),
        ([one, run(1.0, hashes={"data": "other"})], "same data"),
        ([one, run(1.0, algorithm="classic")], "Algorithm: auto"),
    ]:
        with pytest.raises(InputError, match=words):
            compare(runs)


def test_data_that_differ_only_in_their_trappings_can_be_vouched_for():
    found = compare([run(0.0), run(9.0, hashes={"data": "other"})], same_data=True)
    assert found["best"] == "model 2" and "data differ" in report.comparison(found)


def test_converged_runs_are_compared_and_the_other_is_marked():
    found = compare({"a": run(0.0), "b": run(9.0), "c": run(1.0), "d": run(50.0, reasons=["Too few."])})
    assert [
        model["log_bayes_factor"] and model["log_bayes_factor"]["value"] for model in found["models"]
    ] == [-9, 0, -8, None]
    assert found["best"] == "b" and not found["reliable"]
    assert "leaves out d" in found["conclusion"] and "NOT CONVERGED" in report.comparison(found)


@pytest.mark.parametrize("nothing", [None, np.empty((0, 0))], ids=["in closures", "no data file"])
def test_it_says_when_it_saw_no_data(nothing):
    runs = [run(value, hashes={"data": digest(nothing)}) for value in (0.0, 9.0)]
    assert not compare(runs)["reliable"] and "saw no data" in report.comparison(compare(runs))
    assert compare(runs, same_data=True)["reliable"]
