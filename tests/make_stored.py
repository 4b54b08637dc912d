"""Write this version's data folder and backup under tests/stored, once a release: `python -m tests.make_stored`."""

import json
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import django


def fill(books):
    from ledger.attribution import add_rule
    from tests.books import call, run
    from tests.outside import SAMPLES
    from veritally.ingest.overlap.finding import Choice
    from veritally.policies.rules import Rule
    from veritally.tenants.roles import COMMAND_LINE

    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Bots", "6000", {"agent": "bot"}))
    books.term("rate", "2026-01-01", currency="GBP", rate="1.25")
    books.load(SAMPLES / "anthropic_cost.csv")
    books.send(call("10.004", id="kept"), call("2", agent="Café 研究", currency="GBP"), call("1", currency="EUR"))
    books.send(call(None, input_tokens=1000, output_tokens=50))
    books.load("date,provider,cost\n2026-06-01,openai,12\n", feed="bill", overlap=Choice.CHECK)
    books.reclassify("5100=60%", "6000", months=["2026-06"])
    books.invoice("14", number="INV-1", tax="1", document=b"An invoice")
    books.true_up()
    books.enter("accrual", "8", provider="github", account="6000")
    books.use_gate()
    for command in (
        "held dismiss --all --reason Foreign",
        "erp map 6000 --code 7100",
        "export xero -o - --month 2026-06",
        "erp withdraw 1 --reason Refused",
        "export xero -o - --month 2026-06",
        "close 2026-06",
    ):
        assert run(*command.split()).exit_code == 0, command
    books.require_approval()
    books.reclassify("6000", months=["2026-09"], by=books.member("preparer").actor)


def main():
    home, target = Path(tempfile.mkdtemp(), "home"), Path(__file__).with_name("stored") / version("veritally")
    os.environ |= {"VERITALLY_HOME": str(home), "DATABASE_URL": "", "DJANGO_SETTINGS_MODULE": "veritally.settings"}
    os.environ["VERITALLY_SECRET_KEY"] = "only for tests"
    django.setup()
    from tests.books import Books, run
    from tests.releases import facts
    from veritally.chains import schema

    target.mkdir()
    schema.migrate()
    fill(Books("default"))
    (target / "expected.json").write_text(json.dumps(facts(), indent=1) + "\n")
    assert run("backup", target / "backup.zip").exit_code == 0
    (target / "home").mkdir()
    with closing(sqlite3.connect(home / "veritally.sqlite3")) as database:
        database.execute("VACUUM INTO ?", [str(target / "home" / "veritally.sqlite3")])
    shutil.rmtree(home.parent)


if __name__ == "__main__":
    main()
