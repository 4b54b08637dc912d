"""A company's September by command, from an empty tenant to NetSuite's file."""

import shlex

from tests.books import run, run_json
from tests.worked_month import COMPANY, SEPTEMBER, netsuite_totals

SET_UP = """
segment create department --required
segment add department ENG --name Engineering
segment add department SALES --name Sales
segment add department SUPPORT --name Support
account create 1710 'Capitalised Software' --type asset
people import people.csv
driver import headcount headcount.csv
rule add Cursor --account 6000 --provider cursor
rule add Support --account 5100/SUPPORT --agent support-bot
rule add Review --account 6000/ENG --agent code-review
allocation add Gateway --from 6900 --agent gateway --by-feed gateway
allocation add Capitalised --from 6000/ENG --provider openai --to 1710=80%
contract add Seats --provider openai --amount 144000 --start 2026-09-01 --end 2027-08-31 --to 6000 --driver headcount
user create preparer@example.com --role preparer
user create approver@example.com --role approver
tenant set --tolerance 1.00 --two-person
import cursor-2026-09.csv openai-2026-09.csv
import gateway-2026-09.csv --measure
invoice add --provider cursor --month 2026-09 --number CUR-0926 --total 450.27
invoice add --provider openai --month 2026-09 --number OAI-0926 --total 9700.00
"""


def balances():
    return {
        "/".join(filter(None, [row["code"], row["segments"]["department"]])): row["balance"]
        for row in run_json("balances", "--by", "department")["accounts"]
        if row["balance"] != "0.00"
    }


def test_the_worked_september_ends_with_its_figures_and_so_does_its_netsuite_file(books, monkeypatch, tmp_path):
    monkeypatch.chdir(COMPANY)
    for line in SET_UP.strip().splitlines():
        done = run(*shlex.split(line))
        assert done.exit_code == 0, done.output
    before = balances()
    assert (before["6000/ENG"], before["6000/SALES"], before["6900"]) == ("350.00", "100.00", "9700.00")

    request = run_json("month-end", "2026-09", "--as", "preparer@example.com")["request"]
    assert run("request", "approve", request, "--as", "preparer@example.com").exit_code == 1
    assert "Allocation: Capitalised: 3,104.00" in run("request", "show", request).stdout
    assert balances() == before
    run("request", "approve", request, "--as", "approver@example.com")
    assert balances() == SEPTEMBER | {"1410": "132000.00", "2000": "-10150.27", "2200": "-144000.00"}

    assert run("close", "2026-09", "--as", "approver@example.com").exit_code == 0
    run("export", "netsuite", "--month", "2026-09", "-o", file := tmp_path / "september.csv")
    assert netsuite_totals(file.read_bytes()) == SEPTEMBER | {"1410": "-12000.00", "2000": "-10150.27"}
