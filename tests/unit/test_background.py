"""Background work without a broker."""

import threading

from tests.stack import until
from veritally import background


def test_background_work_takes_a_few_threads_and_a_waiting_task_is_not_queued_twice():
    started, finish = [], threading.Event()

    def task(name):
        started.append(name)
        finish.wait()

    try:
        for number in range(background.MAX_RUNNING):
            background.run_soon(task, str(number))
        until(lambda: len(started) == background.MAX_RUNNING, "the first tasks")
        before = threading.active_count()
        for _ in range(50):
            background.run_soon(task, "last")
        assert (threading.active_count() <= before + 1, "last" in started) == (True, False)
    finally:
        finish.set()
    until(lambda: "last" in started, "the last task")
    assert started.count("last") == 1
