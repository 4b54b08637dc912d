"""What a real server or worker does in the background."""

import sys
import time

import pytest

from tests.outside import TOOLS, serving, start
from tests.pages import settled
from tests.uploads import left_for_a_worker
from veritally.pulls.models import Pull


def test_a_server_pulls_on_its_own(books, provider):
    with serving():
        for _ in range(600):
            if Pull.all_tenants.get().ran_at:
                break
            time.sleep(0.1)
    assert books.balances()["2000"] == "-65.18"


def test_a_restarted_server_resumes_an_upload(books):
    left_for_a_worker(books, "booking")
    with serving():
        assert settled().state == "done"
    assert books.balances()["2000"] == "-65.18"


@pytest.mark.needs("redis")
def test_with_a_broker_a_real_celery_worker_does_the_work(books, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", TOOLS["redis"])
    left_for_a_worker(books, "booking")
    celery = [sys.executable, "-m", "celery", "-A", "veritally.celery"]
    worker = start("worker", "--pool", "solo", "--without-mingle", "--without-gossip", command=celery)
    try:
        start("call", "veritally.tasks.resume_uploads", command=celery).communicate()
        assert settled().state == "done"
    finally:
        worker.kill()
        worker.communicate()
    assert books.balances()["2000"] == "-65.18"
