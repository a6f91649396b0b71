import threading
from functools import partial

import pytest

from uncomb.models.runtime.parallel import on_one_core, run_together


def test_each_job_runs_once_even_when_nested_and_results_keep_their_order():
    ran = []

    def job(number):
        ran.append(number)
        return sum(run_together([lambda: number, lambda: number]))

    for _ in range(200):
        assert run_together([partial(job, number) for number in range(5)]) == [0, 2, 4, 6, 8]
    assert sorted(ran) == sorted(list(range(5)) * 200)


@pytest.mark.parametrize("failing", [0, 2])
def test_a_failure_reaches_the_caller(failing):
    with pytest.raises(ZeroDivisionError):
        run_together([lambda number=number: 1 / (number - failing) for number in range(3)])


def test_one_core_means_this_thread():
    with on_one_core():
        assert set(run_together([threading.get_ident] * 8)) == {threading.get_ident()}
