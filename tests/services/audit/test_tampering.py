"""Raw SQL against real commits: the guards refuse it, and without them verification finds it."""

from contextlib import contextmanager
from datetime import date, timedelta

import pytest
from django.core.management import call_command
from django.db import DatabaseError, connection, transaction

from ledger.attribution import add_rule
from ledger.models import Entry
from tests.books import Books, call, run, sql
from tests.databases import fill_once
from tests.outside import start
from tests.segments import open_departments
from veritally.analysis.commentary import keep_commentary
from veritally.chains import guards
from veritally.chains.models import append_only_models, record_models
from veritally.closing.batches import withdraw_batch
from veritally.closing.erp_files import export_batch
from veritally.closing.erp_setup import change_setup
from veritally.core.hashing import link_hash
from veritally.ingest.held.services import dismiss_held
from veritally.ingest.overlap.finding import Choice
from veritally.policies.rules import Rule
from veritally.tenants.roles import COMMAND_LINE

TABLES = [model._meta.db_table for model in append_only_models()]
OWN = "tenant_id = (SELECT id FROM tenants_tenant WHERE slug = 'default')"

BUDGET = "account,2026-06\n6000,5\n"


def fill(books):
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Bots", "6000", {"agent": "bot"}))
    books.load("id,date,provider,agent,cost\n1,2026-06-01,x,a,1.001\n2,2026-06-02,x,b,2\n3,2026-06-03,x,c,3\n")
    books.load("date,provider,cost\n2026-06-01,x,1\n", feed="bill", overlap=Choice.CHECK)
    books.send(call("4"), call("1", currency="EUR"))
    dismiss_held(books.tenant, COMMAND_LINE, seqs=None, reason="Not ours")
    books.term("rate", "2026-01-01", currency="GBP", rate="1.25")
    books.reclassify("5100")
    books.use_gate()
    Books("other")
    assert books.verify()["valid"]


def run_month_end(books):
    open_departments(books)
    books.load("date,provider,agent,cost\n2026-06-01,x,log,1\n", feed="gateway", measure=True)
    books.invoice("7", provider="y", currency="EUR", rate="1.1")
    people, driver = books.file("agent,department\nlog,ENG\n"), books.file("month,department,weight\n2026-06,ENG,1\n")
    for line in (
        f"people import {people}",
        "feeds recode gateway 2026-06",
        f"driver import headcount {driver}",
        "allocation add Shared --from 5100 --driver headcount",
        "contract add Seats --provider z --amount 12 --start 2026-06-01 --end 2027-05-31 --to 6000",
        "recurring add --provider w --amount 1 --to 6000 --from 2026-06",
        "month-end 2026-06",
        f"plan import {books.file(BUDGET)}",
    ):
        assert (result := run(*line.split(), "--tenant", "default")).exit_code == 0, result.output
    keep_commentary(books.tenant, COMMAND_LINE, month="2026-06", text="As planned")


def fill_and_close(books):
    fill(books)
    books.invoice("7", provider="x")
    books.true_up("6000", provider="x")
    run_month_end(books)
    change_setup(books.tenant, COMMAND_LINE, subsidiary="Acme")
    export_batch(books.tenant, COMMAND_LINE, "xero", None, None)
    withdraw_batch(books.tenant, COMMAND_LINE, seq=1, reason="Refused")
    books.close()


@pytest.fixture
def full(books):
    """Books with rows in most tables, beside an empty tenant."""
    return fill_once(books, fill)


@pytest.fixture
def closed(books):
    """The same, with rows in the tables of the month's end too."""
    return fill_once(books, fill_and_close)


@contextmanager
def tampering():
    """Lift the guards, put them back after the edit, and roll it all back after the check."""

    def edit(*statements):
        guards.remove_guards()
        for statement, *parameters in ([s] if isinstance(s, str) else s for s in statements):
            sql(statement, *parameters)
        if connection.vendor == "postgresql":
            sql("SET CONSTRAINTS ALL IMMEDIATE")
        guards.install_guards()

    with transaction.atomic():
        yield edit
        transaction.set_rollback(True)


def altered(field, value):
    kind = field.get_internal_type()
    if kind == "BooleanField":
        return not value
    if kind == "DateField":
        return (value or date(2026, 1, 1)) + timedelta(days=1)
    if kind == "BigIntegerField":
        return (value or 0) + 1000
    return "x" if not value else value[:-1] + ("1" if value[-1] == "0" else "0")


def test_the_database_refuses_every_way_to_change_or_delete_a_row(closed):
    for table in TABLES:
        attempts = [
            f"UPDATE {table} SET seq = seq + 100",
            f"UPDATE {table} SET tenant_id = 2 WHERE {OWN}",
            f"DELETE FROM {table}",
        ]
        columns = [c.name for c in connection.introspection.get_table_description(connection.cursor(), table)]
        rest = ", ".join(f'"{column}"' for column in columns if column not in ("id", "seq"))
        if connection.vendor == "sqlite":
            copy = f"INSERT OR REPLACE INTO {table} (id, seq, {rest}) SELECT"
            attempts += [f"{copy} id, seq + 100, {rest} FROM {table}", f"{copy} NULL, seq, {rest} FROM {table}"]
            attempts += [f"UPDATE OR REPLACE {table} SET rowid = rowid + 1"]
        else:
            attempts += [
                f"TRUNCATE {table} CASCADE",
                f"INSERT INTO {table} SELECT * FROM {table} ON CONFLICT (id) DO UPDATE SET seq = 0",
            ]
        for attempt in attempts:
            with pytest.raises(DatabaseError, match=r"never changed or deleted|month is closed"):
                sql(attempt)
    assert closed.verify()["valid"]


@pytest.mark.parametrize("model", append_only_models(), ids=lambda model: model.book)
def test_changing_any_column_fails_verification_and_names_the_row_or_its_decision(closed, model):
    row = model.of(closed.tenant).order_by("seq").first()
    assert row, "Give this book a row in fill_and_close"
    for field in (field for field in model._meta.fields if field.name not in ("id", "tenant")):
        with tampering() as edit:
            value = altered(field, getattr(row, field.name))
            edit((f'UPDATE {model._meta.db_table} SET "{field.column}" = %s WHERE id = %s', value, row.id))
            report = closed.verify()
        named = [(problem["chain"], problem["seq"]) for problem in report["problems"]]
        if field.name in model.running:
            assert f"decision row {row.decision}" in report["problems"][0]["message"]
        elif field.name == "seq" and model.book in ("ledger", "adjustments", "decisions"):
            assert named[0] == (model.book, 2)
        elif model.book == "decisions" or field.name in (*getattr(model, "BODY", ()), "hash", "prev_hash"):
            assert named == [(model.book, 1)], field.name
        else:
            assert named == [("decisions", row.decision)], field.name
        assert not report["valid"]


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("DELETE FROM ledger_entry WHERE seq = 2", ("ledger", 3)),
        ("DELETE FROM ledger_entry WHERE seq > 2", ("ledger", 3)),
        ("DELETE FROM ledger_entry", ("ledger", 1)),
        ("UPDATE ledger_entry SET tenant_id = 2 WHERE seq = 4", ("ledger", 4)),
        ("UPDATE ledger_entry SET seq = 0 WHERE seq = 1", ("ledger", 0)),
        ("DELETE FROM adjustments_adjustment WHERE seq = 2", ("adjustments", 3)),
        ("DELETE FROM adjustments_adjustment WHERE seq = 3", ("adjustments", 3)),
        ("DELETE FROM decisions_decision WHERE seq = 3", ("decisions", 4)),
        ("DELETE FROM decisions_decision WHERE seq >= 7", ("decisions", 7)),
        ("DELETE FROM ingest_usage WHERE seq = 2", ("decisions", 3)),
        ("DELETE FROM ingest_usage WHERE seq = 4", ("decisions", 5)),
        ("UPDATE tenants_tenant SET chain_id = 'another' WHERE slug = 'default'", ("decisions", 1)),
        ("UPDATE tenants_tenant SET currency = 'EUR'", ("decisions", 1)),
        ("UPDATE tenants_tenant SET single_person = NOT single_person", ("decisions", 1)),
        ("UPDATE ledger_account SET name = 'Lunch' WHERE code = '6000'", ("decisions", 1)),
        ("DELETE FROM ledger_account WHERE code = '6000'", ("decisions", 1)),
        ("UPDATE ledger_dailybalance SET debit_cents = 9223372036854775807", (None, None)),
        ("DELETE FROM ledger_dailybalance WHERE account = '5100'", (None, None)),
        ("DELETE FROM chains_heads", (None, None)),
    ],
)
def test_removing_moving_or_editing_anything_reported_fails_verification(full, statement, named):
    with tampering() as edit:
        edit(statement)
        report = full.verify()
    assert (report["valid"], report["problems"][0]["chain"], report["problems"][0]["seq"]) == (False, *named)
    assert report["first_broken_seq"] == (named[1] if named[0] == "ledger" else None)


def test_a_record_moved_to_another_tenant_fails_both(closed):
    other = Books("third")
    for model in record_models():
        with tampering() as edit:
            edit((f"UPDATE {model._meta.db_table} SET tenant_id = %s WHERE seq = 1", other.tenant.pk))
            assert (closed.verify()["valid"], other.verify()["valid"]) == (False, False), model.book


def test_a_ledger_rehashed_from_an_edit_onwards_is_caught_by_its_decision_row(full):
    statements, previous = [], "GENESIS"
    for entry in Entry.of(full.tenant).order_by("seq"):
        entry.agent = "someone else"
        digest = link_hash(previous, entry.body)
        statements.append(
            (
                "UPDATE ledger_entry SET agent = %s, prev_hash = %s, hash = %s WHERE id = %s",
                entry.agent,
                previous,
                digest,
                entry.id,
            )
        )
        previous = digest
    with tampering() as edit:
        edit(*statements)
        report = full.verify()
    assert (report["valid"], report["first_broken_seq"], report["decisions"]["first_broken_seq"]) == (False, None, 3)


def test_a_value_of_the_wrong_type_is_reported_and_does_not_crash(full):
    statements = [
        "UPDATE decisions_decision SET body = '[1]' WHERE seq = 2",
        "UPDATE decisions_decision SET body = '{' WHERE seq = 2",
    ]
    if connection.vendor == "sqlite":
        statements += [
            f"UPDATE ledger_entry SET {change} WHERE seq = 2"
            for change in (
                "amount_cents = 'x'",
                "amount_cents = 2.5",
                "agent = x'00'",
                "ts = 'soon'",
                "seq = 'x'",
                "attributed = 2",
            )
        ]
        statements += [
            "UPDATE ingest_usage SET feed = x'00'",
            "UPDATE ledger_dailybalance SET day = 'soon' WHERE id = 1",
        ]
    for statement in statements:
        with tampering() as edit:
            edit(statement)
            assert not full.verify()["valid"], statement


def test_a_missing_guard_is_reported_until_migrate_puts_it_back(full):
    sql(
        "DROP TRIGGER veritally_guard_ledger_entry_delete"
        if connection.vendor == "sqlite"
        else "ALTER TABLE ledger_entry DISABLE TRIGGER USER"
    )
    result = run("verify")
    assert (result.exit_code, "guard is missing on ledger_entry" in result.stdout) == (1, True)
    assert [run(verb).exit_code for verb in ("verify", "migrate", "verify")] == [1, 0, 0]


def test_the_guards_survive_migrations_and_the_models_need_none(books):
    call_command("migrate", "ingest", "zero", verbosity=0)
    call_command("migrate", verbosity=0)
    assert guards.unguarded_tables() == []
    call_command("makemigrations", check=True, dry_run=True, verbosity=0)


@pytest.mark.parametrize("kind", ["ledger", "adjustments", "decisions", "csv", "xlsx"])
def test_exporting_books_that_fail_verification_warns_on_the_terminal(full, tmp_path, kind):
    assert run("export", kind, "-o", tmp_path / "intact").stderr == ""
    with tampering() as edit:
        edit("UPDATE ledger_entry SET amount_cents = 1 WHERE seq = 2")
        result = run("export", kind, "-o", tmp_path / "altered")
    assert (result.exit_code, (tmp_path / "altered").exists()) == (0, True)
    assert "fail verification" in result.stderr
    assert "Ledger entry 2 was changed" in result.stderr


def test_exporting_a_row_that_cannot_be_read_names_it_and_leaves_no_file(full, tmp_path):
    cases = [("decisions", "decisions_decision SET body = '{'", "Decision row 2")]
    if connection.vendor == "sqlite":
        cases += [
            (kind, f"{table} SET {change}", row)
            for chain, table, row in (
                ("ledger", "ledger_entry", "Ledger entry 2"),
                ("adjustments", "adjustments_adjustment", "Adjustment 2"),
            )
            for kind in (chain, "csv", "xlsx")
            for change in ("amount_cents = 'x'", "amount_cents = 2.5", "agent = x'00'")
        ]
    for kind, change, row in cases:
        with tampering() as edit:
            edit(f"UPDATE {change} WHERE seq = 2")
            result = run("export", kind, "-o", tmp_path / "export")
        assert (result.exit_code, f"cannot be read. {row}" in result.stderr) == (1, True), (kind, change)
        assert list(tmp_path.glob("*export*")) == []

    browser, (kind, change, row) = full.browser(), cases[-1]
    guards.remove_guards()
    sql(f"UPDATE {change} WHERE seq = 2")
    _, printed = start("export", kind, "-o", tmp_path / "export").communicate()
    assert [line.partition(":")[0] for line in printed.splitlines()] == ["Warning", "Error"]
    assert browser.get(full.base + "workbook").status_code == (409 if kind == "xlsx" else 200)
