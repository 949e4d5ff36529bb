import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401  (it loads the BLAS)
import pytest
import threadpoolctl

from niic.parallel import blas_threads


def counts():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if "numpy" in pool["filepath"]}


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    for name in blas_threads.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    with threadpoolctl.threadpool_limits(3):
        yield


def test_limits_that_overlap_in_two_threads_hold_until_the_last_ends_and_no_longer():
    with ThreadPoolExecutor(1) as other:
        first, second = contextlib.ExitStack(), contextlib.ExitStack()
        first.enter_context(blas_threads.sharing(1))
        other.submit(lambda: second.enter_context(blas_threads.sharing(1))).result()
        first.close()
        assert other.submit(counts).result() == {1}
        other.submit(second.close).result()
    assert counts() == {3}


def test_one_thread_nests_and_overrules_the_users_choice(monkeypatch):
    with blas_threads.sharing(2):
        monkeypatch.setenv("OMP_NUM_THREADS", "3")
        with blas_threads.one_thread():
            assert counts() == {1}
        assert counts() == {2}
    assert counts() == {3}
