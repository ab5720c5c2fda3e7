import os
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from quappy import arrays


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(("asked", "cores"), [("", 4), ("2", 2), ("3,1", 3), ("64", 4), ("0", 4), ("many", 4)])
def test_the_count_of_threads(four_cores, monkeypatch, asked, cores):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert arrays.usable_cores() == cores


def test_work_is_shared_and_comes_back_in_order(four_cores):
    meeting = threading.Barrier(4, timeout=20)
    assert list(arrays.in_parallel(lambda item: (meeting.wait(), item)[1], range(8))) == list(range(8))


def test_the_first_error_is_the_one_raised(four_cores):
    with pytest.raises(KeyError, match="5"):
        list(arrays.in_parallel(dict.fromkeys(range(5)).__getitem__, range(50)))


def test_work_is_done_where_no_thread_can_start(four_cores, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert list(arrays.in_parallel(abs, range(-9, 0))) == list(range(9, 0, -1))


def test_the_last_of_overlapping_limits_lifts_it():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = threads()
        arrays.one_blas_thread.__enter__()
        with arrays.one_blas_thread:
            arrays.one_blas_thread.__exit__()
            assert threads() <= {1}
        assert threads() == before
