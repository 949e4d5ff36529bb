import sys

import rig

POOLED = """
import multiprocessing, time, niic

def log_likelihood(theta):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        value = pool.apply(abs, (theta[0],))
        pool.apply_async(time.sleep, (60,))  # only SIGTERM ends this child in time
        time.sleep(0.005)
        return -value

result = niic.sample(log_likelihood, {"x": (-1, 1)}, algorithm="classic", n_beta=2, n_iter=10, n_stoptune=0)
print(result.status)
"""


def test_a_model_can_end_the_processes_that_it_forks(tmp_path):
    done = rig.finish(rig.start([sys.executable, "-c", POOLED], tmp_path), 40)
    assert done.stdout == "finished\n", done.stderr
