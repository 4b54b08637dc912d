from datetime import date, timedelta

import pytest

from ledger.tenancy import change_settings
from tests.books import call, run, run_json
from tests.segments import open_departments
from veritally.allocations.standing import Allocation, add_allocation
from veritally.analysis.budget_import import import_budget
from veritally.analysis.forecast import forecast
from veritally.closing.recurring import add_recurring
from veritally.closing.run import post_run
from veritally.contracts.services import NewContract, add_contract
from veritally.reports.filters import parse_filters
from veritally.tenants.models import Tenant
from veritally.tenants.roles import COMMAND_LINE

JUNE, REST_OF_YEAR = 22 * 100 + 8 * 30, 132 * 100 + 52 * 30
MAY = 21 * 100 + 10 * 30


@pytest.fixture(autouse=True)
def mid_june(monkeypatch):
    monkeypatch.setattr(Tenant, "today", lambda self: date(2026, 6, 15))


def daily(last, first=date(2026, 5, 1), **fields):
    days = (first + timedelta(number) for number in range((last - first).days + 1))
    return [call("30" if day.weekday() > 4 else "100", str(day), **fields) for day in days]


def ahead(books, **filters):
    return forecast(books.reader, parse_filters(books.reader, filters))


def test_lagging_feeds_part_days_and_lumps_leave_the_weekday_mean_alone(books):
    books.send(*daily(date(2026, 6, 14)), call("7", "2026-06-15"))
    books.send(*daily(date(2026, 5, 31), provider="anthropic"), feed="monthly file")
    books.send(*(call("900", f"2026-{month}-03", provider="cursor") for month in ("04", "05")), feed="card")
    books.send(*daily(date(2026, 4, 20), date(2026, 4, 1), provider="mistral"), feed="old")
    books.invoice(str(MAY + 5000), month="2026-05")
    books.true_up("6000", month="2026-05")

    for provider, month, year in (
        ("openai", JUNE, MAY + 5000 + JUNE + REST_OF_YEAR),
        ("anthropic", JUNE, MAY + JUNE + REST_OF_YEAR),
        ("cursor", 900, 9 * 900),
    ):
        found = ahead(books, provider=provider)
        assert (found.month.forecast, found.year.forecast) == (month * 100, year * 100), provider
        assert found.month.low == found.month.high == found.days[-1].forecast
    shown = run_json("forecast", "--tenant", books.tenant.slug)
    assert (shown["month"]["actual"], shown["month"]["forecast"]) == ("1127.00", f"{2 * JUNE + 900}.00")
    assert [day["actual"] for day in shown["days"][13:15]] == ["1120.00", None]
    assert "anthropic is complete through 31 May" in shown["notes"][0]
    assert "mistral has had no usage since 20 Apr" in shown["notes"][2]


def test_a_total_for_a_month_or_part_of_one_is_no_spike(books):
    header = "month,provider,cost\n"
    columns = {"month": "month", "cost": "cost", "provider": "provider"}
    books.load(header + "2026-05,aws,3100\n", mapping=columns)
    assert ahead(books).month.forecast == 310000
    books.load(header + "2026-06,aws,1000\n", mapping=columns)
    found = ahead(books)
    assert (found.month.actual, found.month.forecast, found.year.forecast) == (100000, 310000, 8 * 310000)


def test_a_department_has_its_contracts_and_allocations_once_before_and_after_the_run(books):
    open_departments(books)
    tenant = books.tenant
    books.send(*daily(date(2026, 6, 14), gl="6000"))
    add_allocation(tenant, COMMAND_LINE, allocation=Allocation("Shared", "6000/-", {}, ["/ENG=75%", "/SALES=25%"]))
    seats = NewContract("Seats", "cursor", "800", "2026-05-01", "2026-12-31", "6000/ENG")
    add_contract(tenant, COMMAND_LINE, contract=seats)
    add_recurring(tenant, COMMAND_LINE, provider="github", amount="10", account="6000/ENG", first_month="2026-06")
    import_budget(tenant, COMMAND_LINE, data=b"department,2026-06\nENG,1900\nSALES,700\n")

    for month in (None, "2026-05", "2026-06"):
        if month:
            post_run(tenant, COMMAND_LINE, month=month)
        found, own = ahead(books), ahead(books, segment="department=ENG")
        assert [(line.pattern, line.month.forecast, line.month.over) for line in found.lines[:2]] == [
            ("/ENG", JUNE * 75 + 11000, True),
            ("/SALES", JUNE * 25, False),
        ]
        assert own.month == found.lines[0].month
        assert own.year.forecast == (MAY + JUNE + REST_OF_YEAR) * 75 + 87000
        assert found.year.forecast == (MAY + JUNE + REST_OF_YEAR) * 100 + 87000
    page = books.browser("viewer").get(books.base + "budgets").text
    assert page.count("Heading over") >= 1 and "<polygon" in page


def test_it_says_when_history_is_too_short_and_then_gives_a_range(books):
    books.send(*daily(date(2026, 6, 14), date(2026, 6, 9)))
    assert "too little history" in run("forecast", "--tenant", books.tenant.slug).stdout
    assert ahead(books).month.forecast is None
    books.send(call("160", "2026-06-08"))
    month = ahead(books).month
    assert month.actual < month.low < month.forecast < month.high


def test_the_years_last_day_and_a_month_that_is_already_whole_leave_nothing_to_add(books, monkeypatch):
    monkeypatch.setattr(Tenant, "today", lambda self: date(2026, 6, 30))
    change_settings(books.tenant, COMMAND_LINE, fiscal_start=7)
    books.tenant.refresh_from_db()
    books.send(*daily(date(2026, 6, 30)))
    books.send(*(call("900", f"2026-{month}-03", provider="cursor") for month in ("05", "06")), feed="card")
    found = ahead(books)
    assert found.year.forecast == found.year.actual == (MAY + JUNE + 1800) * 100
