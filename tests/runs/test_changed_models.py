"""What a resume makes of a model that does not give the stored values."""

import itertools
import json

import numpy as np
import pytest

import niic
from niic.errors import InputError

KEYS = {"algorithm": "classic", "n_beta": 1, "n_stoptune": 0, "i_save_begin": 0, "n_iter_a_stack": 100}


def test_a_point_whose_value_varies_does_not_stop_a_resume_but_a_change_does(tmp_path):
    leftovers, offset = itertools.count(), []

    def solver(theta):
        failed = abs(theta[0]) < 0.01  # where the chain ends up, and no first check looks
        return sum(offset) + (100.0 + 1e-3 * next(leftovers) if failed else -abs(theta[0]))

    def sample(n_iter, n_beta=1):
        keys = KEYS | {"n_iter": n_iter, "n_beta": n_beta, "results_dir": tmp_path / str(n_beta)}
        return niic.sample(solver, {"x": (-20, 20)}, seed=1, resume=True, progress=False, **keys)

    assert abs(sample(3000)["x"][-1]) < 0.01
    assert sample(4000).summary()["status"] == "finished"
    sample(10, n_beta=2)
    offset.append(1.0)
    with pytest.raises(InputError, match=r"model has changed.*at x = .*ln L was"):
        sample(20, n_beta=2)


@pytest.mark.parametrize("build", ["strict", "python"])
def test_a_resume_uses_the_build_that_the_run_began_with(project, build):
    """As when the checks on another machine chose it."""
    record = project.folder / "results" / "run.json"
    niic.run(project.ini, progress=False, max_calls=2000)
    stored = json.loads(record.read_text())
    assert stored["builds"] == {"log_likelihood": "fast"}
    record.write_text(json.dumps(stored | {"builds": {"log_likelihood": build}}))
    assert np.isfinite(niic.run(project.ini, progress=False, resume=True).samples).all()
    assert json.loads(record.read_text())["builds"] == {"log_likelihood": build}
