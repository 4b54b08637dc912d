"""Setting segments up, by page and by command."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from adjustments.services import approve
from adjustments.settings import change_segment, change_settings, change_value, rename_account
from ledger.accounts import Chart
from tests.books import call, run, run_json
from tests.segments import open_departments
from veritally.core.errors import Waiting
from veritally.membership.members import actor_in
from veritally.tenants.roles import COMMAND_LINE


def test_the_pages_set_up_a_segment_and_book_rows_held_for_a_value(books):
    browser = books.browser()

    def post(page, **data):
        return browser.post(f"{books.base}{page}", data, follow=True).content.decode()

    post("segments", action="create", name="Cost centre", required="yes")
    refused = post("segments", action="add", segment="cost_centre", pasted="ENG, Engineering\nR&D, Research")
    assert "Line 2: A value" in refused and "R&amp;D, Research</textarea>" in refused
    pasted = "Code\tName\nENG\tEngineering, core\tTech : Eng\n\nSALES\tSales"
    assert "Added 2 values" in post("segments", action="add", segment="cost_centre", pasted=pasted)
    file = SimpleUploadedFile("people.csv", b"principal,Cost Centre\n<b>ann,Tech : Eng\n")
    assert "&lt;b&gt;ann" in post("segments", action="people", file=file)
    assert "waits on Unallocated" in post("rules", action="preview", name="All", account="6000")
    post("rules", action="add", name="Sales", agent="seller", account="5100", account_cost_centre="SALES")
    books.send(call("1", agent="seller"), call("2", principal="<b>ann"), call("4", cost_centre="Legal & IP"))
    assert 'value="LEGAL-IP"' in browser.get(f"{books.base}held").content.decode()
    post("held", action="value", segment="cost_centre", written="Legal & IP", code="LEGAL", name="Legal & IP")
    assert books.codings() == {"5100/SALES": "1.00", "6900/ENG": "2.00", "6900/LEGAL": "4.00"}
    assert books.verify()["valid"]


def test_the_commands_create_change_and_list(books):
    tenant = ("--tenant", books.tenant.slug)
    run("segment", "create", "department", "--required", *tenant)
    run("segment", "add", "department", "ENG", "--name", "Engineering", *tenant)
    run("segment", "set", "department", "eng", "--erp-name", "Tech", *tenant)
    run("segment", "set", "department", "--name", "Team", "--optional", *tenant)
    values = [{"code": "ENG", "name": "Engineering", "erp_name": "Tech"}]
    assert run_json("segment", "list", *tenant)["segments"] == [
        {"key": "department", "name": "Team", "required": False, "values": values}
    ]
    assert "from now on" in run("people", "import", books.file("agent,team,from\nbot,ENG,2026-06-02"), *tenant).stdout
    assert run_json("people", "list", *tenant)["people"] == [
        {"agent": "bot", "from": "2026-06-02", "segments": {"department": "ENG"}}
    ]
    assert books.verify()["valid"]


def test_under_strict_renaming_what_has_postings_waits_for_a_second_person(books):
    open_departments(books)
    books.send(call("1", gl="6000/ENG"))
    tenant = books.tenant
    admin, approver = (actor_in(tenant, books.member(role).user) for role in ("admin", "approver"))
    change_settings(tenant, COMMAND_LINE, single_person=False, strict=True)
    change_value(tenant, admin, segment="department", code="SALES", name="Selling")
    for change in (
        lambda: change_value(tenant, admin, segment="department", code="ENG", erp_name="Sales"),
        lambda: change_segment(tenant, admin, key="department", name="Class"),
        lambda: rename_account(tenant, admin, code="6000", name="Other"),
    ):
        with pytest.raises(Waiting) as waiting:
            change()
        approve(tenant, approver, request=waiting.value.request)
    chart = Chart(tenant)
    assert chart.value(chart.segment("Class"), "ENG").erp_name == "Sales"
    assert books.verify()["valid"]
