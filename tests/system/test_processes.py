"""Real processes: many at once, a real server, and the command as it is installed."""

import json
import re
import stat
import subprocess
import sys
import sysconfig
import venv
from decimal import Decimal
from pathlib import Path

import pytest

from tests.books import at_once, call, run, run_json
from tests.outside import ROOT, SAMPLES, http, serving, start
from veritally.api.wire import MAX_BODY_BYTES


def test_eight_processes_on_first_use_leave_one_dense_valid_chain(first_use, tmp_path):
    processes = []
    for number in range(8):
        path = tmp_path / f"{number}.csv"
        own = "".join(f"{number}-{day},2026-06-{day:02},agent {day % 3},0.337\n" for day in range(1, 26))
        path.write_text(f"id,date,agent,cost\nin-every-file,2026-06-01,shared,5\n{own}")
        processes.append(start("import", path, "--json"))
    results = [json.loads(process.communicate()[0]) for process in processes]
    assert (sum(r["accepted"] for r in results), sum(r["duplicates"] for r in results)) == (201, 7)
    assert sum(Decimal(result["posted_total"]) for result in results) == Decimal("72.40")
    seqs = [json.loads(line)["seq"] for line in run("export", "ledger", "-o", "-").stdout.splitlines()]
    assert seqs == list(range(1, sum(result["entries"] for result in results) + 1))
    assert run_json("verify")["valid"]
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [first_use, *first_use.iterdir()]}
    assert modes["secret_key"] == 0o600
    assert not any(mode & 0o077 for mode in modes.values()), modes


def test_every_acknowledged_call_is_there_once_after_the_server_is_killed(books):
    key = books.key("ingest")
    with serving() as server:

        def send(sender):
            return [http(f"{server.url}/v1/usage", call("0.25", id=f"{sender % 4}-{n}"), key)[0] for n in range(10)]

        statuses = at_once(*(lambda sender=sender: send(sender) for sender in range(8)))
    assert statuses == [[200] * 10] * 8
    assert (books.balances()["6900"], books.verify()["valid"]) == ("10.00", True)


def test_an_oversized_body_is_refused_before_it_is_read(books):
    with serving() as server:
        status, body = http(f"{server.url}/v1/usage", b"[]", books.key(), {"Content-Length": str(MAX_BODY_BYTES + 1)})
        assert (status, body["error"]["code"]) == (413, "too_large")
        assert http(f"{server.url}/v1/verify")[0] == 401
        assert http(f"{server.url}/healthz") == (200, {"status": "ok"})
        taken = start("serve", "--port", server.url.rpartition(":")[2])
        assert ("Choose another with --port" in taken.communicate()[1], taken.returncode) == (True, 1)


def test_the_demo_books_five_months_once_and_verifies_without_a_key(demo):
    with serving("demo") as server:  # For the second time.
        status, report = http(f"{server.url}/v1/verify")
        assert http(f"{server.url}/v1/balances")[0] == 401
    assert (status, report["valid"], report["adjustments"]["entries_checked"] > 50) == (200, True, True)
    assert re.search(r"sample data.*Email: +\S+@.*Password: \S{20}", server.printed, re.DOTALL)
    imports = run_json("imports", "list", "--tenant", "demo")["imports"]
    months = sorted({record["name"][-11:-4] for record in imports if record["name"].startswith("sample_")})
    assert (len(months), len(imports)) == (5, 26)
    assert "already closed" in run("close", months[2], "--tenant", "demo").stderr
    assert "left to post" in run("close", months[3], "--tenant", "demo").stderr
    steps = run_json("month-end", months[3], "--tenant", "demo")["steps"]
    kinds = {step["title"].partition(":")[0] for step in steps}
    assert kinds == {"Allocation", "Contract", "Accrual", "True-up", "Drawdown"}
    assert run("close", months[3], "--tenant", "demo").exit_code == 0


@pytest.mark.only_on("sqlite")
def test_a_built_wheel_works_outside_the_checkout(first_use, tmp_path):
    def quietly(*command):
        subprocess.run(command, check=True, capture_output=True, cwd=tmp_path)

    quietly(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    venv.create(tmp_path / "venv")
    python, [wheel] = tmp_path / "venv/bin/python", tmp_path.glob("*.whl")
    quietly(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    # Borrow this environment's dependencies. Its link to the checkout is a .pth file, which is not followed.
    [site_packages] = tmp_path.glob("venv/lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    located = start("-c", "import veritally; print(veritally.__file__)", command=[python], cwd=tmp_path)
    assert Path(located.communicate()[0].strip()).is_relative_to(site_packages)

    installed = {"command": [tmp_path / "venv/bin/veritally"], "cwd": tmp_path}
    imported = start("import", SAMPLES / "anthropic_cost.csv", "--json", **installed)
    assert json.loads(imported.communicate()[0])["posted_total"] == "199.06"
    with serving(**installed) as server:
        status, page = http(re.search(r"\S+/setup/\S+", server.printed)[0])
        assert (status, "Create the first admin" in page) == (200, True)
        for path in ("veritally/veritally.css", "admin/css/base.css"):
            assert http(f"{server.url}/static/{path}")[0] == 200


def test_a_database_that_cannot_be_reached_is_a_message_not_a_traceback(first_use, monkeypatch, tmp_path):
    monkeypatch.setenv("DATABASE_URL", f"postgresql:///veritally?host={tmp_path}")
    process = start("balances")
    error = process.communicate()[1]
    assert (process.returncode, error.startswith("Error: The database failed"), "Traceback" in error) == (
        1,
        True,
        False,
    )
