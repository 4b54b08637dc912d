"""Books too large to be walked during a page view never pass for verified once there is reason to doubt them."""

from datetime import timedelta
from unittest.mock import patch

import pytest
from django.db import connection
from django.utils import timezone

from tests.books import call, run, run_json, sql
from tests.pages import form_data, parsed
from tests.rewriting import unguarded
from veritally import tasks
from veritally.audit import rounds, status
from veritally.audit.models import LastCheck
from veritally.audit.status import chain_status, verify_now
from veritally.chains import engine, guards, schema
from veritally.chains.writer import Writer, tenant_lock
from veritally.closing.batches import make_batch
from veritally.closing.models import Batch
from veritally.core.days import instant_text, minute_text
from veritally.core.errors import Refused
from veritally.decisions.models import Decision
from veritally.decisions.services import append_decision
from veritally.tenants.roles import COMMAND_LINE

JUNE = "id,date,agent,cost\na,2026-06-01,x,1\nb,2026-06-02,y,9.25\n"
EDIT = "UPDATE ledger_entry SET amount_cents = 92500 WHERE seq = 2"


def add_decisions(books, number):
    fields = dict.fromkeys(("model", "confidence", "decisionReason")) | {"inputs": {}, "outputs": {}, "sources": []}
    fields |= {"agent": "bot", "action": "answer", "decision": "allow"}
    rows = []
    with tenant_lock(books.tenant), patch.object(Decision, "save", lambda row, **_: rows.append(row)):
        write, now = Writer(books.tenant), instant_text(timezone.now())
        for _ in range(number):
            append_decision(write, fields, now)
        Decision.all_tenants.bulk_create(rows)
        write.save_heads()


@pytest.fixture
def june(books):
    books.load(books.file(JUNE, "june.csv"))
    return books


@pytest.fixture
def busy(june, monkeypatch):
    monkeypatch.setattr(status, "QUICK_RECORDS", 200)
    monkeypatch.setattr(rounds, "SLICE_RECORDS", 100)
    june.admin = june.browser()
    add_decisions(june, 10)
    assert verify_now(june.tenant).state == "verified"
    return june


def edit(statement=EDIT):
    with unguarded():
        sql(statement)


def edit_without_a_sign(statement=EDIT):
    if connection.vendor == "sqlite":
        edit(statement)
        LastCheck.all_tenants.update(guards=guards.guards_mark())
    else:
        sql(f"SET session_replication_role = replica; {statement}; RESET session_replication_role")


def state(books):
    return chain_status(books.tenant).state


def pill(browser, address):
    return parsed(browser.get(address)).xpath("//header//span[contains(@class, 'pill')]/text()")[-1]


def alarm(books):
    [box] = parsed(books.browser().get(books.base)).xpath("//*[@class='alarm']")
    return " ".join(box.text_content().split()), [link.removeprefix(books.base) for link in box.xpath(".//a/@href")]


def go_round():
    for _ in range(8):
        tasks.check_chains()


def test_with_10_000_decision_rows_an_edited_amount_is_not_shown_as_verified(june):
    browser = june.browser()
    add_decisions(june, 10_000)
    assert (run("verify").exit_code, pill(browser, june.base)) == (0, "Chains verified")
    edit()
    assert [pill(browser, june.base + page) for page in ("", "trial-balance", "close")] == ["Chains stale"] * 3
    assert june.api("viewer").get("/v1/balances").json()["verification"]["valid"] is None
    assert "Chains: Broken. Ledger entry 2 was changed" in run("balances").stdout
    assert pill(browser, june.base) == "Chains broken"


@pytest.mark.only_on("postgresql")
@pytest.mark.parametrize(
    "statement",
    [
        f"ALTER TABLE ledger_entry DISABLE TRIGGER USER; {EDIT}; ALTER TABLE ledger_entry ENABLE TRIGGER USER",
        "ALTER FUNCTION veritally_refuse() COST 101",
        "ALTER TABLE ledger_entry ALTER amount_cents TYPE bigint USING amount_cents * 100",
    ],
)
def test_other_ways_round_postgresqls_guards_leave_a_sign_too(busy, statement):
    sql(statement)
    assert state(busy) == "stale"


def test_a_missing_guard_shows_on_the_next_view_and_putting_it_back_calls_for_a_new_check(busy):
    guards.remove_guards()
    assert "guard is missing" in alarm(busy)[0]
    tasks.check_chains()
    schema.migrate(always=True)
    assert (state(busy), chain_status(busy.tenant).problems) == ("stale", [])
    tasks.check_chains()
    assert state(busy) == "verified"


def test_a_vacuum_calls_for_a_new_check_and_breaks_nothing(busy):
    sql("VACUUM" if connection.vendor == "sqlite" else "VACUUM FULL ledger_entry")
    assert state(busy) == "stale"
    tasks.check_chains()
    assert state(busy) == "verified"


def test_a_view_of_undisturbed_books_reads_no_record(busy, monkeypatch):
    monkeypatch.setattr(status, "verify", None)
    assert pill(busy.admin, busy.base) == "Chains verified"


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        (EDIT, "Ledger entry 2 was changed"),
        ("UPDATE ledger_entry SET provider = 'other'", "changed or removed (ledger 1 to 2)"),
        ("UPDATE ledger_dailybalance SET debit_cents = debit_cents * 100", "The stored balance of account 6900"),
        ("UPDATE ledger_position SET posted_cents = 7", "The stored totals of position 1"),
        ("UPDATE ledger_account SET name = 'Other' WHERE code = '6000'", "recorded account 6000"),
        ("UPDATE decisions_decision SET agent = 'other' WHERE seq = 11", "Decision row 11 was changed"),
    ],
)
def test_the_background_walk_finds_what_left_no_sign(busy, statement, named):
    edit_without_a_sign(statement)
    assert state(busy) == "verified"
    go_round()
    assert (state(busy), named in chain_status(busy.tenant).summary) == ("broken", True)


def test_the_walk_goes_round_in_slices_while_rows_arrive_and_is_dated_by_its_start(busy):
    before, places = LastCheck.of(busy.tenant).get().walked_at, []
    tasks.check_chains()
    after_first_slice = timezone.now()
    while (last := LastCheck.of(busy.tenant).get()).progress:
        assert (last.walked_at, state(busy)) == (before, "verified")
        places.append(last.progress["place"]["books"]["decisions"]["seq"])
        busy.send(call("1"))
        tasks.check_chains()
    assert (len(places) > 2, places == sorted(set(places))) == (True, True)
    assert before < last.walked_at < after_first_slice
    assert last.report == busy.verify()


def test_a_page_that_finds_a_bad_hash_breaks_the_status_until_a_whole_round_passes(busy):
    for _ in range(2):
        tasks.check_chains()
    edit_without_a_sign()
    assert pill(busy.admin, busy.base + "journal/L2") == "Chains broken"
    go_round()
    assert alarm(busy)[1] == ["journal/L2", "import/1"]
    edit_without_a_sign("UPDATE ledger_entry SET amount_cents = 925 WHERE seq = 2")
    go_round()
    assert state(busy) == "verified"
    edit_without_a_sign("UPDATE decisions_decision SET row_hash = 'x' WHERE seq = 5")
    assert (pill(busy.admin, busy.base + "compliance/log/5"), state(busy)) == ("Chains broken", "broken")


def test_a_walk_that_began_before_a_failure_was_found_does_not_hide_it(busy):
    passed = LastCheck.of(busy.tenant).get()
    edit_without_a_sign()
    verify_now(busy.tenant)
    status.keep(passed)
    assert state(busy) == "broken"


def test_the_status_leads_with_when_every_record_was_checked(busy):
    walked = timezone.now() - timedelta(hours=2)
    LastCheck.of(busy.tenant).update(walked_at=walked)
    run("account", "create", "6100", "X")
    said = f"Verified. Every record was last checked {minute_text(walked)}, and only newer rows "
    assert said in run("balances").stdout


def test_the_warning_names_the_entry_and_its_file(june):
    edit()
    text, links = alarm(june)
    assert "Ledger entry 2 was changed: its contents do not match its hash. It came from import 1, june.csv." in text
    assert links == ["journal/L2", "import/1"]
    assert run_json("verify")["problems"][0]["origin"] == {
        "decision": 2,
        "import": 1,
        "file": "june.csv",
        "entry": None,
    }


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("nanos = nanos * 100 WHERE seq = 7", "Usage row 7, of 2026-07-05, no longer comes to what entry L7 posted."),
        ("nanos = 0 WHERE seq = 13", "The 2 usage rows of 2026-07-11 between 13 and 14 no longer come to what entry"),
        ("nanos = 9223372036854775807 WHERE seq > 2", "(usage 3 to 14)."),
        ("item = 'other' WHERE seq = 7", "(usage 3 to 14). It came"),
    ],
)
def test_the_warning_narrows_down_changed_usage(june, change, named):
    rows = "".join(f"j{n},2026-07-{min(n, 11):02},x,1.005\n" for n in range(1, 13))
    june.load(june.file("id,date,agent,cost\n" + rows, "july.csv"))
    edit(f"UPDATE ingest_usage SET {change}")
    text, links = alarm(june)
    assert (named in text, "It came from import 2, july.csv." in text, links[-1]) == (True, True, "import/2"), text


def test_a_sum_that_an_edit_makes_overflow_names_the_edit(books):
    books.send(call("1"), call("2"))
    # SQLite overflows down the column, and PostgreSQL across the row.
    edit(f"UPDATE ingest_usage SET input_tokens = {2**63 - 2}, output_tokens = {2 - engine.is_sqlite()}")
    assert "hold a value that cannot be read" in books.browser().get(f"{books.base}explain?month=2026-06").text


def test_no_batch_is_made_from_entries_that_were_not_checked_just_then(busy, tmp_path):
    edit_without_a_sign()
    form = form_data(busy.admin.get(busy.base + "erp"), ".//*[@value='batch']", action="batch")
    passed = LastCheck.of(busy.tenant).get()
    assert "not sent to the ERP" in busy.admin.post(busy.base + "erp", form).text
    passed.save()
    result = run("export", "xero", "-o", tmp_path / "x.csv", "--month", "2026-06")
    assert (result.exit_code, "Ledger entry 2" in result.stderr, Batch.of(busy.tenant).count()) == (1, True, 0)


def test_an_edit_between_the_check_and_the_batch_is_noticed(busy):
    checked = verify_now(busy.tenant)
    edit()
    with pytest.raises(Refused, match="Ledger entry 2"):
        make_batch(busy.tenant, COMMAND_LINE, month=None, status=checked)


def test_an_earlier_batch_is_not_written_again_from_broken_books(busy, tmp_path):
    assert run("export", "xero", "-o", tmp_path / "x.csv").exit_code == 0
    edit()
    assert "not sent to the ERP" in busy.admin.get(busy.base + "erp/1?for=xero").text
    for which in (["--batch", "1"], []):
        result = run("export", "xero", "-o", tmp_path / "y.csv", *which)
        assert (result.exit_code, "not sent to the ERP" in result.stderr) == (1, True)
    assert not (tmp_path / "y.csv").exists()
