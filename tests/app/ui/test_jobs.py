import threading
from functools import partial

import pytest
from PySide6.QtCore import QObject

from uncomb.app.ui.jobs import Jobs
from uncomb.models.errors import UncombError


@pytest.fixture
def failures():
    return []


@pytest.fixture
def jobs(no_leaks, failures):
    owner = QObject()
    yield Jobs(failures.append, owner)
    owner.deleteLater()


def finish(jobs, qtbot):
    qtbot.waitUntil(lambda: not jobs.is_busy(), timeout=60_000)


def test_work_runs_elsewhere_and_its_result_comes_back_here(jobs, qtbot):
    threads = []
    jobs.run(threading.current_thread, lambda worker: threads.extend([worker, threading.current_thread()]))
    finish(jobs, qtbot)
    assert [thread is threading.main_thread() for thread in threads] == [False, True]


def test_a_mistake_is_told_as_it_is_and_a_bug_is_logged(jobs, qtbot, failures, caplog):
    def refuse():
        raise UncombError("No cable: plug it in.")

    for work in (refuse, lambda: 1 / 0):
        jobs.run(work)
        finish(jobs, qtbot)
    assert failures[0] == "No cable: plug it in."
    assert "ZeroDivisionError" in failures[1]
    assert caplog.text.count("Traceback") == 1


def test_of_jobs_that_wait_on_one_key_only_the_newest_runs(jobs, qtbot):
    gate, ran = threading.Event(), []
    jobs.run(partial(gate.wait, 60), key="level")
    for level in range(5):
        jobs.run(partial(ran.append, level), key="level")
    jobs.run(partial(ran.append, "off"))
    qtbot.waitUntil(lambda: ran == ["off"], timeout=60_000)
    gate.set()
    finish(jobs, qtbot)
    assert ran == ["off", 4]


def test_an_abandoned_job_calls_nobody(jobs, qtbot):
    results = []
    jobs.run(int, results.append).abandon()
    finish(jobs, qtbot)
    assert results == []
