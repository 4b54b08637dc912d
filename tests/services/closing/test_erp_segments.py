"""Segments and vendors in the ERP's files, split files, and the routes for batches."""

import io
import json
from collections import Counter
from decimal import Decimal
from zipfile import ZipFile

from ledger.segments import add_value
from tests.books import call, run, run_json
from tests.pages import csv_rows, parsed, press
from tests.segments import open_departments, open_segment
from tests.strictness import approve, be_strict
from veritally.closing.batches import journals_of
from veritally.closing.erp_files import BatchFile
from veritally.closing.erp_setup import active_batches, current_setup
from veritally.closing.models import Batch
from veritally.core.money import cents_text
from veritally.tenants.roles import COMMAND_LINE


def exported(kind):
    return run("export", kind, "-o", "-").stdout_bytes


def cells(kind, *columns):
    return [tuple(row[column] for column in columns) for row in csv_rows(exported(kind))]


def test_segments_and_vendors_go_in_each_erps_columns_as_the_batch_stored_them(books):
    open_segment(books, "product", CHAT="Chat")
    open_departments(books)
    add_value(books.tenant, COMMAND_LINE, segment="department", code="HQ", erp_name="Group : HQ")
    books.send(call("10"), call("5", provider="cursor"))
    books.reclassify("6000/CHAT/ENG", provider="openai")
    books.reclassify("6000//SALES", provider="cursor")
    run("erp", "vendor", "OpenAI", "OpenAI, LLC")
    run("erp", "segment", "department", "--default", "hq")
    run("erp", "setup", "--netsuite-currency", "US Dollar", "--date-order", "named")
    first = exported("netsuite")
    assert cells("netsuite", "Account", "Debit", "Credit", "Department", "Class", "Name", "Currency") == [
        ("6000", "5.00", "", "Sales", "", "", "US Dollar"),
        ("6000", "10.00", "", "Engineering", "Chat", "OpenAI, LLC", "US Dollar"),
        ("2000", "", "5.00", "Group : HQ", "", "", "US Dollar"),
        ("2000", "", "10.00", "Group : HQ", "", "OpenAI, LLC", "US Dollar"),
    ]
    assert cells("intacct", "DEPT_ID", "GLENTRY_CLASSID", "GLENTRY_VENDORID")[1] == ("ENG", "CHAT", "OpenAI, LLC")
    assert cells("xero", "*Date", "TrackingName1", "TrackingOption1", "TrackingName2", "TrackingOption2")[:2] == [
        ("30 Jun 2026", "Department", "Sales", "", ""),
        ("30 Jun 2026", "Department", "Engineering", "Product", "Chat"),
    ]
    assert cells("quickbooks", "Class", "Location", "Name", "Description")[1] == (
        "Engineering", "", "OpenAI, LLC", "AI spend on AI Services, openai, Product: Chat",
    )  # fmt: skip
    assert "Product has no column in QuickBooks Online" in run("export", "quickbooks", "-o", "-").stderr

    run("erp", "segment", "product", "--quickbooks", "location", "--netsuite", "none")
    assert "takes one segment" in run("erp", "segment", "department", "--quickbooks", "Location").stderr
    assert "is one of Class, Location, none" in run("erp", "segment", "product", "--quickbooks", "Team").stderr
    assert exported("netsuite") == first
    run("erp", "withdraw", "1", "--reason", "Refused")
    assert cells("quickbooks", "Class", "Location")[1] == ("Engineering", "Chat")


def test_batches_add_up_to_the_books_by_coding(books):
    open_departments(books)
    books.send(call("10.01"), call("7", provider="cursor"))
    books.reclassify("6000/ENG=60%", "5100/SUPPORT=40%")
    exported("netsuite")
    moved = books.reclassify("6000/SALES", source="6000/ENG", amount="3")
    exported("netsuite")
    books.reverse(moved.request.seq)
    books.reclassify("/SALES", source="5100", amount="1")
    books.invoice("10.28")
    books.true_up()
    books.enter("settlement", day="2026-06-30")
    books.enter("accrual", "2", provider="github", account="6000/SALES")
    exported("netsuite")
    sent, cleared = Counter(), Counter()
    for line in (line for batch in active_batches(books.tenant) for j in journals_of(batch) for line in j.lines):
        if line.account == "2000":
            cleared[line.provider] += line.cents
        else:
            sent[line.account] += line.cents
    assert {coding: cents_text(cents) for coding, cents in sent.items() if cents} == books.codings()
    assert cleared == {"openai": -1028, "cursor": -700}


def test_a_month_past_the_line_limit_is_one_zip_of_balanced_files_everywhere(books, tmp_path):
    books.send(*(call(f"{number + 1}.01", provider=f"p{number}", gl="6000") for number in range(160)))
    said = run("export", "xero", "-o", tmp_path / "june.csv").stdout
    assert said == f"Wrote {tmp_path / 'june.zip'}: batch 1, in 2 files.\n" and not (tmp_path / "june.csv").exists()
    content, browser = (tmp_path / "june.zip").read_bytes(), books.browser("viewer")
    assert content == browser.get(books.base + "erp/1?for=xero").getvalue()
    assert content == books.api("viewer").get("/v1/batches/1/file").content
    assert "ZIP of 2 files" in browser.get(books.base + "erp").text
    files = [csv_rows(ZipFile(io.BytesIO(content)).read(f"default-batch-1-xero-{n}-of-2.csv")) for n in (1, 2)]
    assert [({row["*Narration"] for row in rows}, sum(Decimal(row["*Amount"]) for row in rows)) for rows in files] == [
        ({"AI spend VT-2026-06-01-1"}, 0), ({"AI spend VT-2026-06-01-2"}, 0),
    ]  # fmt: skip
    spent = sum(Decimal(row["*Amount"]) for rows in files for row in rows if row["*AccountCode"] == "6000")
    assert (str(spent), max(map(len, files))) == (books.balances()["6000"], 298)


def test_a_batch_stored_before_segments_keeps_its_long_memo():
    lines = [
        {"account": code, "erp_code": code, "erp_name": "AI", "amount": amount}
        for code, amount in (("6000", "1.00"), ("2000", "-1.00"))
    ]
    content = {
        "journals": [{"month": "2026-06", "date": "2026-06-30", "ranges": {}, "lines": lines}],
        "settings": {"date_order": None, "tax_rate": "None", "subsidiary": None, "netsuite_by_name": False},
        "tenant": "a",
        "currency": "USD",
        "heads": {"ledger": {"seq": 1, "hash": "ab"}},
    }
    batch = Batch(seq=1, content=json.dumps(content))
    assert BatchFile(batch, "netsuite").content().split(b"\r\n")[2] == (
        b"VT-A-2026-06-01,06/30/2026,,USD,AI spend VT-2026-06-01. Chain heads: ledger 1 ab,2000,,1.00,AI spend on AI,,,"
    )
    assert csv_rows(BatchFile(batch, "intacct").content())[0]["JOURNAL"] == "GJ"


def test_the_page_remembers_the_erp_and_under_strict_its_mappings_wait(books):
    open_departments(books)
    books.send(call("1"), call("2", "2026-07-01"))
    browser, address = books.browser(), books.base + "erp"
    press(browser, address, browser.get(address), "batch", erp="intacct")
    press(browser, address, browser.get(address), "batch")
    links = parsed(browser.get(address)).xpath("//a[contains(@class, 'primary')]/text()")
    assert links == ["Batch 2 for Sage Intacct", "Batch 1 for Sage Intacct"]

    boss = books.member("approver").user.email
    books.member("preparer")
    books.require_approval()
    assert run("tenant", "set", "--strict").exit_code == 0
    typed = {"vendor-openai": "V-1", "netsuite-department": "Class", "default-department": "ENG"}
    assert "/requests/1" in press(browser, address, browser.get(address), "setup", **typed).url
    assert not current_setup(books.tenant).vendors
    assert (
        "Department's column in NetSuite from Department to Class; Department of lines without one from none to ENG; "
        "ERP's vendor for openai from none to V-1."
    ) in run("request", "show", "1").stdout
    run("request", "approve", "1", "--as", boss)
    setup = run_json("erp", "setup")
    assert setup["segments"] == {"department": {"netsuite": "Class", "default": "ENG"}}
    assert setup["vendors"] == {"openai": {"name": "V-1"}}


def test_the_api_makes_lists_downloads_and_withdraws_batches(books):
    books.send(call("12", gl="6000"))
    api = books.api()

    def post(path, **body):
        return api.post(f"/v1/batches{path}", body, content_type="application/json")

    made, again = post("", month="2026-06"), post("", month="2026-06")
    assert (made.status_code, again.status_code) == (201, 200)
    assert made.json() == again.json() == api.get("/v1/batches/1").json()
    assert [(line["coding"], line["provider"], line["amount"]) for line in made.json()["journals"][0]["lines"]] == [
        ("6000", "openai", "12.00"), ("2000", "openai", "-12.00"),
    ]  # fmt: skip
    assert "Say which ERP" in api.get("/v1/batches/1/file").text
    assert api.get("/v1/batches/1/file?erp=xero", headers={"Accept": "text/csv"}).content == exported("xero")
    assert post("/1/withdraw", reason="Refused").json()["withdrawn"] == "Refused"
    assert [api.get(f"/v1/batches/{path}").status_code for path in ("1/file?erp=xero", "2")] == [404, 404]
    assert [(row["seq"], row["withdrawn"]) for row in api.get("/v1/batches").json()["results"]] == [(1, "Refused")]


def test_under_strict_a_new_segment_waits_if_it_would_take_the_column_of_one_with_postings(books):
    open_segment(books, "product", CHAT="Chat")
    books.send(call("10", gl="6000/CHAT"))
    be_strict(books)
    admin = ("--as", books.member("admin").user.email)
    asked = run_json("segment", "create", "class", *admin)
    assert "Product's column in NetSuite from Class to none" in asked["message"]
    assert len(run_json("segment", "create", "region", *admin)["segments"]) == 2
    approve(books, 1)
    assert [each["key"] for each in run_json("segment", "list")["segments"]] == ["product", "region", "class"]
