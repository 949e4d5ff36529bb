"""One run that counts its blocks, against exact sums."""

import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
from counts import problem
from scipy import special, stats

import niic
from niic.algorithms.auto.blocks import searching
from niic.errors import InputError

BUMPS = {"n": niic.Integer(0, 2), "x": niic.Vector((-10, 10), 2)}
COUNTED = {"exchangeable": [("x",)], "count": "n"}


def bumps(n, x):
    """Each block in use gains a factor whose mean over its prior is 3."""
    total = 0.0
    for k in range(n):
        total += math.log(2 + 20 / math.sqrt(2 * math.pi) / 0.3 * math.exp(-0.5 * ((x[k] - 4) / 0.3) ** 2))
    return total


def assert_counts(result, log_z, prior):
    """Four errors each, which correct code exceeds about 1 time in 3,000."""
    exact, counts = special.softmax(log_z + np.log(prior)), result.summary()["counts"]
    assert result.converged and [each["count"] for each in counts] == list(range(len(log_z)))
    for each, value, probability in zip(counts, log_z, exact):
        assert abs(each["log_evidence"]["value"] - value) < 4 * each["log_evidence"]["error"] < 0.3
        assert abs(each["probability"] - probability) < 4 * each["error"] < 0.04
        assert np.mean(result["n"] == each["count"]) == pytest.approx(each["probability"], abs=0.002)
    assert abs(result.log_evidence - special.logsumexp(log_z, b=prior)) < 4 * result.log_evidence_error


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    arguments, log_z = problem(6)
    folder = tmp_path_factory.mktemp("lines") / "results"
    niic.sample(
        **arguments, seed=1, results_dir=folder, derived=lambda theta: [theta[1]], derived_names=["first"]
    )
    return niic.load(folder), log_z


def test_the_counts_of_spectral_lines_are_the_exact_ones(lines):
    assert_counts(*lines, np.full(3, 1 / 3))


def test_a_low_bump_that_no_trial_reaches_does_not_keep_the_search_going():
    arguments, log_z = problem(2010)  # pure noise, in which one climb stalls on a slope
    assert_counts(
        niic.sample(**arguments, seed=2010, max_calls=1e6, target_ess=4000), log_z, np.full(3, 1 / 3)
    )


def test_the_same_check_sees_a_wrong_evidence(lines):
    with pytest.raises(AssertionError):
        assert_counts(lines[0], lines[1] + [0, 0, 0.3], np.full(3, 1 / 3))


def test_a_spare_line_does_not_scramble_the_real_one(lines):
    result = lines[0]
    real = max(result.summary()["signals"], key=lambda signal: signal["probability"])
    alone = result.given(1)["centre1"]
    assert real["probability"] > 0.95 and list(real["parameters"]) == ["height", "centre"]
    assert real["parameters"]["centre"]["q50"] == pytest.approx(np.median(alone), abs=0.1)
    assert real["parameters"]["centre"]["sd"] < 2 * alone.std() < result["centre1"].std()
    assert "Signals" in str(result) and "centre2" not in str(result)


def test_every_count_has_draws_of_its_own_however_improbable(lines):
    result, log_z = lines
    assert (result["n"] == 0).sum() < 10  # its probability is 0.0001
    for n in range(3):
        given = result.given(n)
        assert (given["n"] == n).all() and len(given.samples) > 400 and given.converged
        assert given.log_evidence == pytest.approx(log_z[n], abs=0.15)
        assert np.array_equal(given["first"], given["height1"]) and given.log_likelihood.size == len(
            given.samples
        )
        assert ("height1" in str(given), "height2" in str(given)) == (n > 0, n > 1)
    with pytest.raises(InputError, match="no draws with n = 3"):
        result.given(3)


def test_tables_and_figures_show_the_counts(lines, tmp_path):
    result = lines[0]
    result.export(tmp_path / "table.md")
    assert (
        "Signal 0" in (table := (tmp_path / "table.md").read_text()) and "with these probabilities" in table
    )
    assert json.dumps(result.summary()) and "counts" in result.figures()
    heights = [bar.get_height() for bar in result.plot_counts().axes[0].patches]
    assert heights == [each["probability"] for each in result.summary()["counts"]]


def test_the_prior_of_the_count_and_a_factor_both_count():
    prior = stats.binom(2, 0.3)
    keys = COUNTED | {"target_ess": 8000}  # a probability near one half needs so many to be known within 0.01
    result = niic.sample(bumps, BUMPS | {"n": prior}, log_prior_factor=lambda n: -0.5 * n, seed=2, **keys)
    weights = prior.pmf(range(3)) * np.exp(-0.5 * np.arange(3))
    assert_counts(result, math.log(3) * np.arange(3), weights / weights.sum())
    assert "The prior ends at n = 2" in str(result)
    # The blocks that are not in use follow their prior.
    assert stats.kstest(result["x"][result["n"] == 0, 1], stats.uniform(-10, 20).cdf).pvalue > 1e-4


def test_a_run_that_is_stopped_anywhere_goes_on_to_the_same_bytes(tmp_path):
    def run(folder, **keys):
        return niic.sample(
            bumps, BUMPS, seed=3, results_dir=tmp_path / folder, resume=True, **COUNTED, **keys
        )

    whole = run("whole")
    for share in (0.01, 0.1, 0.3, 0.5, 0.7, 0.9):
        early = run("parts", max_calls=int(share * whole.summary()["likelihood_calls"]))
        assert not early.converged and "NOT CONVERGED" in str(early)
    assert run("parts").summary() == whole.summary()
    for name in ("chain0.dat", "rounds.dat", "extras.npz"):
        assert (tmp_path / "parts" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    with pytest.raises(InputError, match="COUNT has changed"):
        niic.sample(bumps, BUMPS, seed=3, results_dir=tmp_path / "whole", resume=True)


def test_classic_counts_by_its_draws():
    result = niic.sample(bumps, BUMPS, algorithm="classic", n_iter=200_000, seed=4, **COUNTED)
    for each, exact in zip(result.summary()["counts"], np.array([1, 3, 9]) / 13):
        assert abs(each["probability"] - exact) < 5 * each["error"] and each["log_evidence"] is None
    assert (result.given(1)["n"] == 1).all()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"count": "m"}, "must name one of the parameters"),
        ({"exchangeable": None}, "needs the blocks"),
        ({"priors": BUMPS | {"n": (0, 2)}, "log_likelihood": lambda n: 0.0}, "prior on whole numbers"),
        ({"priors": BUMPS | {"n": stats.poisson(1)}}, "only 0 to 2 blocks"),
        ({"log_likelihood": lambda n, x: -(x * x).sum()}, "must read only the first 0 blocks"),
        ({"log_prior_factor": lambda x: -(x * x).sum()}, "log_prior_factor must read only"),
        ({"log_likelihood": lambda n, x: -(x[0] ** 2) * (n > 0)}, "can trade places, but"),
    ],
)
def test_a_mistake_gets_one_message_before_the_run(changes, words):
    with pytest.raises(InputError, match=words):
        niic.sample(**{"log_likelihood": bumps, "priors": BUMPS} | COUNTED | changes)


def test_a_run_without_a_count_has_no_given():
    with pytest.raises(InputError, match="no count"):
        niic.sample(lambda x: -x * x, {"x": (-5, 5)}, seed=5, max_calls=100).given(1)


@pytest.mark.parametrize(
    ("weight", "rise", "passes", "early"),
    [(0.5, 50.0, 0.0, True), (0.5, 50.0, 0.1, False), (0.5, 0.0, 0.1, True), (1.0, 50.0, 0.1, True)],
    ids=["before its round", "after its round", "with no new signal", "with no count"],
)
def test_the_first_pass_leaves_a_size_one_round_after_its_new_signal(weight, rise, passes, early):
    peaks = SimpleNamespace(log_posterior=np.array([0.0, rise]), step=np.array([1, 5]), best=rise)
    search = SimpleNamespace(height=rise, passes=np.full((1, 2), passes))
    state = SimpleNamespace(block_search=search, blocks=None, peaks=peaks, draws=None)
    assert searching.is_early(SimpleNamespace(weight=weight), state) == early
