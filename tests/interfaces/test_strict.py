"""Strict mode outside importing, and the close's list of what one person did alone without it."""

import shlex
import shutil
import subprocess

import pytest

from adjustments.models import Request
from ledger.accounts import Chart
from tests.books import Books, call, run, run_json, sql
from tests.databases import fill_once
from tests.pages import form_data, parsed
from veritally.closing.batches import active_batches
from veritally.closing.erp_files import export_batch
from veritally.closing.erp_setup import current_setup
from veritally.closing.invoices import document_of
from veritally.closing.reconciliation import active_invoices
from veritally.closing.review import acted_alone
from veritally.tenants.roles import COMMAND_LINE

PREP, BOSS, ADMIN = (f"{name}@example.com" for name in ("prep", "boss", "admin"))
SETTINGS_FORM = ".//input[@name='threshold']"
GUARDED = {
    "invoice void 1 --reason no": 'Void invoice "A" from openai for 2026-06, of 9,000.00 USD.',
    "invoice add --provider openai --month 2026-06 --number C --total -8000": (
        'Enter credit note "C" from openai for 2026-06, of -8,000.00 USD.'
    ),
    "erp map 6900 --code 7100": (
        "Change the ERP set-up: 6900 · Unallocated AI goes to 7100 Unallocated AI, not 6900 Unallocated AI."
    ),
    "erp setup --subsidiary Other": "Change the ERP set-up: NetSuite subsidiary from the default to Other.",
    "erp withdraw 1 --reason no": "Withdraw ERP batch 1, of 1,000.00 USD for 2026-06.",
    "account rename 6900 Sales": 'Rename 6900 · Unallocated AI, which has postings, to "Sales".',
    "tenant set --approval-threshold 1000000": "Loosen the settings: approval threshold from 100.00 to 1,000,000.00.",
    "tenant set --single-person": "Loosen the settings: approval from a second person to single person",
}


def fill(books):
    books.send(call("1000"))
    books.invoice("9000", number="A")
    export_batch(books.tenant, COMMAND_LINE, "xero", None, None)
    for role, email in (("preparer", PREP), ("approver", BOSS), ("admin", ADMIN)):
        books.member(role, email)
    books.require_approval(100_00)


@pytest.fixture
def two(books):
    return fill_once(books, fill)


@pytest.fixture
def strict(two):
    assert run("tenant", "set", "--strict").exit_code == 0
    return two


def by(email, line):
    return run(*shlex.split(line), "--as", email)


def standing(books):
    tenant = Books.existing("default").tenant
    lists = (active_invoices(tenant), active_batches(tenant))
    return tenant.state(), current_setup(tenant), Chart(tenant).label("6900"), [list(rows) for rows in lists]


def close_page(books):
    return " ".join(
        parsed(books.browser("admin", ADMIN).get(books.base + "close?month=2026-06")).text_content().split()
    )


@pytest.mark.parametrize(("line", "sentence"), GUARDED.items())
def test_under_strict_it_waits_and_a_second_person_carries_it_out(strict, line, sentence):
    before = standing(strict)
    assert "--as EMAIL" in run(*shlex.split(line)).stderr
    for _ in range(2):
        asked = by(ADMIN, line)
        assert (asked.exit_code, f"Request 1 waits for a second person: {sentence}" in asked.stdout) == (0, True)
    assert (by(ADMIN, "request approve 1").exit_code, standing(strict)) == (1, before)
    assert sentence in run("request", "show", "1").stdout
    assert sentence in parsed(strict.browser("approver", BOSS).get(strict.base + "requests/1")).text_content()
    assert by(BOSS, "request approve 1").exit_code == 0
    approval, done = strict.chain("decisions")[-2:]
    assert (approval["agent"].split()[0], done["agent"].split()[0]) == (BOSS, ADMIN)
    assert (done["outputs"]["guarded"][0]["request"], standing(strict) != before) == (1, True)
    assert (acted_alone(strict.tenant, "2026-06"), strict.verify()["valid"]) == ([], True)


@pytest.mark.parametrize(("line", "sentence"), GUARDED.items())
def test_without_strict_it_acts_at_once_and_the_close_lists_it(two, line, sentence):
    before = standing(two)
    assert (by(ADMIN, line).exit_code, standing(two) != before, Request.of(two.tenant).count()) == (0, True, 0)
    assert sentence in run("close", "2026-06", "--dry-run").stdout
    assert sentence in close_page(two)


def test_what_tightens_or_moves_nothing_does_not_wait(strict):
    for line in ("tenant set --approval-threshold 50 --name A", "erp setup --tax-rate None", "account rename 6000 B"):
        assert by(ADMIN, line).exit_code == 0
    assert not Request.of(strict.tenant).exists()


def test_strict_needs_two_people_and_is_checked_against_the_chain(books):
    assert run("tenant", "set", "--strict", "--single-person").exit_code == 1
    assert run_json("tenant", "set", "--strict")["tenants"][0]["single_person"] is False
    sql("UPDATE tenants_tenant SET strict = %s", False)
    assert not books.verify()["valid"]


def test_a_request_whose_effect_has_changed_cannot_post(strict):
    by(ADMIN, "tenant set --approval-threshold 200")
    by(ADMIN, "tenant set --approval-threshold 50")
    assert "Cannot post" in strict.browser("approver", BOSS).get(strict.base + "requests").text
    assert "from 50.00 to 200.00" in by(BOSS, "request approve 1").stderr
    assert run_json("request", "show", "1")["status"] == "pending"


def test_a_credit_note_keeps_its_document_while_it_waits(strict):
    path = strict.file(b"%PDF", "note.pdf")
    by(PREP, f"invoice add --provider openai --month 2026-06 --number C --total -1 --document {path}")
    by(BOSS, "request approve 1")
    assert document_of(active_invoices(strict.tenant).get(number="C")) == b"%PDF"


SLICE = "reclassify --from 6900 --to 6000 --amount 99 --reason part"


def test_under_strict_the_threshold_counts_a_persons_month_together(strict):
    strict.send(call("500", "2026-07-01"))
    for email, month in ((PREP, "06"), (PREP, "06"), (ADMIN, "06"), (PREP, "07")):
        by(email, f"{SLICE} --month 2026-{month}")
    by(PREP, f"{SLICE} --month 2026-06 --date 2026-08-01")
    statuses = [request["status"] for request in run_json("request", "list")["requests"]]
    assert statuses == ["posted", "pending", "posted", "posted", "pending"]


def test_without_strict_the_close_lists_slices_and_a_spell_of_single_person(two):
    for line in (SLICE, SLICE, "tenant set --single-person", "reclassify --from 6900 --to 5100 --reason x"):
        by(ADMIN, line)
    by(ADMIN, "tenant set --two-person")
    two.member("approver", "admin2@example.com")
    assert [
        (act["amount"], act["what"][-17:]) for act in run_json("close", "2026-06", "--waive", "x")["acted_alone"]
    ] == [
        ("99.00", " below threshold."),
        ("99.00", " below threshold."),
        ("0.00", "to single person."),
        ("802.00", "D, self-approved."),
        ("0.00", "he approver role."),
    ]
    assert [act.cents for act in acted_alone(two.tenant, "2026-07")] == [0, 0]
    by(ADMIN, "erp map 6000 --code 1")
    assert len(acted_alone(two.tenant, "2026-06")) == 5


def test_a_new_way_to_approve_is_listed_under_strict_too(strict):
    run("user", "create", "op@example.com", "--role", "viewer", "--operator")
    by(ADMIN, f"key create --role approver --owner {BOSS}")
    by(ADMIN, "key create --role approver")
    assert [act.what for act in acted_alone(strict.tenant, "2026-06")] == [
        "Make op@example.com an operator, who is an admin of every tenant.",
        f"Make a key that approves as {BOSS}.",
    ]


def test_books_that_one_person_always_kept_get_one_line(books):
    books.send(call("1"))
    assert "one person" not in close_page(books)
    books.reclassify("6000")
    assert "Done by one person: 1" in close_page(books)
    assert "1 change had no second person" in run("close", "2026-06", "--waive", "x").stdout


def test_the_page_ticks_strict_beforehand_and_loosening_there_waits(books):
    browser, address = books.browser(), books.base + "settings"
    browser.post(address, form_data(browser.get(address), SETTINGS_FORM))
    assert not Books.existing("default").tenant.strict
    browser.post(address, form_data(browser.get(address), SETTINGS_FORM, approval="second"))
    page = browser.post(address, form_data(browser.get(address), SETTINGS_FORM, strict=""), follow=True)
    assert "Request 1 waits for a second person: Loosen the settings: strict mode from on to off." in page.text
    assert Books.existing("default").tenant.strict


def test_a_stale_settings_page_undoes_nothing(books):
    browser, address = books.browser(), books.base + "settings"
    in_admin = f"/admin/tenants/tenant/{books.tenant.pk}/change/"
    stale = form_data(browser.get(address), SETTINGS_FORM, name="New")
    stale_in_admin = form_data(browser.get(in_admin), "@id='tenant_form'", name="New")
    books.require_approval(100_00)
    before = books.decisions()
    assert "Approval threshold: none became 100.00" in browser.post(address, stale).text
    assert "changed while this page was open" in browser.post(in_admin, stale_in_admin).text
    assert books.decisions() == before


def test_loosening_in_django_admin_waits(strict):
    browser, address = strict.browser("admin", ADMIN), f"/admin/tenants/tenant/{strict.tenant.pk}/change/"
    page = browser.post(address, form_data(browser.get(address), "@id='tenant_form'", single_person="on"), follow=True)
    assert ("Request 1 waits" in page.text, "successfully" in page.text) == (True, False)
    assert (Books.existing("default").tenant.strict, Request.of(strict.tenant).count()) == (True, 1)


@pytest.mark.parametrize(
    "line",
    [
        "accrue --provider github --month 2026-06 --amount 250 --to 6000 --reason seats",
        "prepaid top-up --provider openai --amount 100 --date 2026-06-01 --reason credits",
        "invoice add --provider openai --month 2026-06 --number A --total 5",
    ],
)
@pytest.mark.parametrize("mode", ["--single-person", "--two-person"])
def test_any_posting_or_invoice_fixes_the_currency(books, line, mode):
    books.member("admin", ADMIN)
    assert (run("tenant", "set", mode).exit_code, by(ADMIN, line).exit_code) == (0, 0)
    assert run("tenant", "set", "--currency", "JPY").exit_code == 1


@pytest.mark.needs("node")
def test_the_evidence_of_strict_books_passes_the_verifier(strict, tmp_path):
    by(PREP, "invoice void 1 --reason no")
    by(BOSS, "request approve 1")
    by(PREP, f"invoice add --provider x --month 2026-06 --number C --total -1 --document {strict.file(b'%PDF')}")
    assert run("export", "evidence", "-o", tmp_path / "pack.zip").exit_code == 0
    shutil.unpack_archive(tmp_path / "pack.zip", tmp_path / "pack")
    [verifier] = (tmp_path / "pack").rglob("*.mjs")
    checked = subprocess.run(["node", verifier, "--pack", verifier.parent], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_without_strict_the_close_lists_what_files_moved(books):
    header = "id,date,provider,gl,cost\n"
    books.load(f"{header}a,2026-06-01,openai,6000,1000\n")
    books.invoice("10000")
    books.true_up()
    books.require_approval()
    books.load(f"{header}b,2026-06-02,openai,5100,9000\n")
    books.load(f"{header}c,2026-06-03,cohere,6000,-70\nd,2026-06-03,cohere,5100,70\n")
    run("imports", "undo", "3", "--reason", "no")
    _, shifted, negative, undone = acted_alone(books.tenant, "2026-06")
    assert ("9,000.00" in shifted.what, "70.00" in negative.what, undone.reason) == (True, True, "no")
    assert (acted_alone(books.tenant, "2026-07"), shifted.what in close_page(books)) == ([], True)


def test_settings_warn_an_admin_who_has_nobody_to_approve(books):
    admin, warning = books.browser(), "Nobody else can approve yet"
    books.member("preparer")
    assert warning in admin.get(f"{books.base}settings").text
    books.member("approver")
    assert warning not in admin.get(f"{books.base}settings").text
