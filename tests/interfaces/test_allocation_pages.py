"""The Allocations page, and reclassifying between codings."""

import json
import re

from django.core.files.uploadedfile import SimpleUploadedFile

from ledger.accounts import create_account
from tests.books import call, run
from tests.segments import open_departments
from veritally.allocations.standing import allocations
from veritally.tenants.roles import COMMAND_LINE


def test_a_driver_and_allocations_are_set_up_on_the_page(books):
    open_departments(books)
    books.send(call("100"))
    browser, page = books.browser(), books.base + "allocations?month=2026-06"

    def post(**typed):
        return browser.post(page, typed, follow=True).text

    def upload(text):
        return post(action="driver", name="heads", file=SimpleUploadedFile("heads.csv", text))

    assert "Line 2, column" in upload(b"month,department,weight\n2026-06,HR,3")
    assert "has figures for 2026-05" in upload(b"month,department,weight\n2026-05,ENG,3\n2026-05,SALES,1")
    shown = post(action="add", name="<b>Heads", source="6900", split="driver", driver="heads", driven_to="6000")
    assert ("&lt;b&gt;Heads" in shown, "6000/ENG · AI Services" in shown, "75.00" in shown) == (True, True, True)

    typed = {"action": "add", "name": "Sold", "source": "6000", "source_department": "SALES", "split": "percent"}
    typed |= {"to": ["5100", ""], "to_department": ["", "SUPPORT"]}
    assert post(**typed | {"action": "more"}, share=["80", ""]).count('name="share"') == 3
    refused = post(**typed, share=["80", "30%"])
    assert "add up to 110%" in refused
    assert all(kept in refused for kept in ('value="SALES" selected', 'value="SUPPORT" selected', 'value="30%"'))
    assert "80% to 5100, the rest to /SUPPORT" in post(**typed, share=["80", ""])
    post(action="up", name="Sold", place=2)
    assert [each.source for each in allocations(books.tenant)] == ["6000/SALES", "6900"]
    post(action="remove", name="Sold", place=1)
    assert [each.source for each in allocations(books.tenant)] == ["6900"]


def test_spend_is_reclassified_by_segment_and_to_an_asset(books):
    open_departments(books)
    create_account(books.tenant, COMMAND_LINE, code="1710", name="Capitalised Software", type="asset")
    books.send(call("100", gl="6000/ENG"), call("7", gl="6000/SALES"))
    browser = books.browser()
    queue = browser.get(books.base + "unallocated?account=6000&segment=department=ENG").text
    assert ("Reclassify all 100.00" in queue, 'name="account" value="6000/ENG"' in queue) == (True, True)
    typed = {"account": "6000/ENG", "scope": json.dumps({}), "step": "preview", "reason": "Built", "unit": "percent"}
    typed |= {"to": ["1710", ""], "to_department": ["", "SUPPORT"], "share": ["80", ""]}
    preview = browser.post(books.base + "reclassify", typed).text
    carried = dict(re.findall(r'name="(key|previewed)" value="(\w+)"', preview))
    browser.post(books.base + "reclassify", typed | carried | {"step": "submit"})
    ruled = run("reclassify", "--from", "6000", "--to", "1710", "--rule", "Built", "--reason", "Built")
    assert "A rule sends spend to an expense account" in ruled.output
    run("reclassify", "--from", "6000", "--segment", "department=sales", "--to", "5100/-", "--reason", "Sold")
    assert books.codings() == {"1710/ENG": "80.00", "6000/SUPPORT": "20.00", "5100": "7.00"}
