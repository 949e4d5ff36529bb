"""When `classic` tunes, and what it records of that."""

import numpy as np

from niic.algorithms.choose import new_tuner
from niic.inputs.settings import Settings
from niic.kernel.loop import alone, run_leg
from niic.model.load import from_functions


def log_likelihood(theta):
    return -0.5 * (theta[0] ** 2 + theta[2] ** 2) / 0.01**2


def run(leg=10**9, **keys):
    model = from_functions(log_likelihood, {"x": (-1, 1), "fixed": 5, "y": (-2, 2)}, None, None, ())
    keys = {"n_iter": 10_050, "n_iter_a_stack": 100, "beta_values": (0.001, 0.01, 1), "n_stoptune": 0, **keys}
    settings = Settings.from_keywords(algorithm="classic", init_gp_ratio=0.1, i_save_begin=0, **keys)
    tuner = new_tuner(settings, model.priors, model.target, (), 1)
    tuner.start()
    while tuner.proceed():
        stack = tuner.stack
        tuner.absorb(
            run_leg(tuner.target, stack, alone(stack), min(leg, stack.plan.end - stack.chains.clock[0]))[0]
        )
        if leg < 100:
            tuner.restore(tuner.save())
    return tuner.report(), {name: np.array(rows) for name, rows in tuner.drain().items()}


def changes(rows):
    """Return the steps after which the rows, one for each stack, changed."""
    return 100 * (1 + np.flatnonzero(np.diff(rows.reshape(len(rows), -1), axis=0).any(axis=1)))


def test_there_is_a_row_for_each_stack_and_no_call_but_the_steps():
    report, history = run()
    assert history["ladder"].shape == (101, 3)
    np.testing.assert_array_equal(history["widths"], np.tile([0.2, 0, 0.4], (102, 3, 1)))
    assert (report["likelihood_calls"], report["tuning_end"]) == (3 * 10_051, 0)


def test_the_ladder_is_tuned_until_its_end():
    report, history = run(tune_ladder=1, n_stoptuneladder=5000, n_swap=20, beta_values=(0.1, 0.11, 1))
    assert (changes(history["ladder"])[[0, -1]].tolist(), report["tuning_end"]) == ([100, 4900], 4900)


def test_widths_are_tuned_strictly_inside_their_window():
    # No rate lies in this band, so every chain is tuned at every chance.
    report, history = run(
        n_begintune=7000, n_stoptune=7400, ar_ok_lower=0.231, ar_ok_upper=0.239, ar_best=0.235
    )
    assert changes(history["widths"][1:]).tolist() == [7100, 7200, 7300]
    assert report["tuning_end"] == 7300


def test_chosen_points_and_steps():
    _, history = run(
        loci_init=1, init_loci=(0.5, 5, -1), step_init=1, init_step=(0.1, 0, 0.01), scale_step_beta=(4, 2, 1)
    )
    np.testing.assert_array_equal(history["start"], [[0.5, 5, -1]] * 3)
    np.testing.assert_allclose(history["widths"][0], np.outer([4, 2, 1], [0.2, 0, 0.04]))


def test_saving_and_restoring_at_any_point_changes_nothing():
    keys = {"n_iter": 600, "tune_ladder": 1, "n_stoptuneladder": 300, "n_stoptune": 400, "n_iter_in_tune": 80}
    np.testing.assert_equal(run(37, **keys), run(**keys))
