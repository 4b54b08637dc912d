"""Codings as people type them, and reclassifications between them."""

import pytest

from ledger.accounts import Chart, create_account
from ledger.models import SegmentValue
from tests.books import call
from tests.segments import open_departments, open_segment
from veritally.core.errors import InvalidInput, Refused
from veritally.tenants.roles import COMMAND_LINE


@pytest.fixture
def company(books):
    open_departments(books)
    open_segment(books, "location", US="United States", UK="United Kingdom")
    create_account(books.tenant, COMMAND_LINE, code="1710", name="R/D Software", type="asset")
    return books


def test_a_coding_is_read_as_people_type_it(company):
    typed = {
        "6000/sales/us": "6000/SALES/US",
        " 6000 / Engineering ": "6000/ENG",
        "AI Services//United Kingdom": "6000//UK",
        "6000/ENG · AI Services": "6000/ENG",
        "/ENG/": "/ENG",
        "6000/-": "6000/-",
        "1710 R/D Software": "1710",
        "1710/ENG · R/D Software": "1710/ENG",
    }
    assert {text: Chart(company.tenant).pattern(text, assets=True) for text in typed} == typed


def test_a_coding_that_cannot_be_used_names_the_cause(company):
    causes = {
        "6000/HR": 'Department has no value "HR"',
        "6000/ENG/US/X": "account/department/location",
        "1710/ENG": "not an expense account",
        "/ENG": "names no account",
        "/": "no account",
    }
    for text, cause in causes.items():
        with pytest.raises(InvalidInput, match=cause):
            Chart(company.tenant).coding(text)


def test_a_target_keeps_what_it_leaves_out_and_a_dash_clears_it(company):
    company.send(call("100"))
    company.reclassify("6000/ENG/US=60%", "6000/SALES/UK=40%")
    company.reclassify("1710", source="6000/ENG", amount="10")
    last = company.reclassify("//-", source="6000").request.seq
    assert company.codings() == {"1710/ENG/US": "10.00", "6000/ENG": "50.00", "6000/SALES": "40.00"}
    assert "6000/ENG/US · AI Services" in company.export("adjustments").decode()
    with pytest.raises(Refused, match="Nothing remains"):
        company.reclassify("//-", source="6000")
    company.reverse(last)
    assert company.codings() == {"1710/ENG/US": "10.00", "6000/ENG/US": "50.00", "6000/SALES/UK": "40.00"}
    assert company.verify()["valid"]


def test_spend_leaves_unallocated_only_with_its_required_segments(books):
    open_departments(books, required=True)
    books.send(call("100"))
    with pytest.raises(InvalidInput, match="needs a value for Department"):
        books.reclassify("6000")


def test_a_value_that_was_renamed_in_the_database_fails_verification(company):
    SegmentValue.of(company.tenant).filter(code="ENG").update(name="Sales")
    assert not company.verify()["valid"]
