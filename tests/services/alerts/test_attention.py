"""What needs attention: spikes, budgets at risk, quiet feeds, waiting requests and broken verification."""

from dataclasses import replace
from datetime import date, timedelta

from tests.books import call, run, run_json
from tests.pages import table_rows
from tests.segments import open_departments
from veritally.alerts.attention import needs_attention
from veritally.alerts.models import SpikeFloors
from veritally.alerts.spikes import is_spike
from veritally.analysis.budget_import import import_budget
from veritally.reports.filters import Filters
from veritally.tenants.reader import Reader
from veritally.tenants.roles import COMMAND_LINE


def days(first="2026-04-01", last="2026-06-17"):
    first, last = date.fromisoformat(first), date.fromisoformat(last)
    return [first + timedelta(number) for number in range((last - first).days + 1)]


def steady(cost="200", on=None, **fields):
    return [call(cost, str(day), **fields) for day in on or days()]


def found(books, kind, **limit):
    return needs_attention(Reader(books.tenant, replace(COMMAND_LINE, segments=limit)), Filters(), [kind])


def test_a_spike_must_pass_the_spread_the_percentage_and_the_amount():
    floors = SpikeFloors(percent=40, amount_cents=100_00)
    for before, most in (([1000_00] * 8, 1400_00), ([50_00] * 8, 150_00), ([900_00, 1100_00] * 4, 1518_91)):
        assert (is_spike(most, before, floors), is_spike(most + 1, before, floors)) == (False, True)


def test_a_spike_is_told_on_its_first_day_with_its_cause_and_a_link_to_its_entries(books, clock):
    books.send(*steady(), *(call("500", day, agent="crawler") for day in ("2026-06-15", "2026-06-16")))
    [spike] = found(books, "spike")
    assert spike.sentence == (
        "Usage cost 700.00 USD on Monday 15 June, against a usual 200.00 USD. "
        'Most of the rise is agent "crawler" and model "gpt-4o".'
    )
    [row] = table_rows(books.browser("viewer").get(spike.link))
    assert "500.00" in row
    books.send(call("50", "2026-06-15"))
    assert [each.key for each in found(books, "spike")] == [spike.key]
    assert run_json("alert", "settings", "--spike-amount", "550") == {"spike_percent": 40, "spike_amount": "550.00"}
    assert found(books, "spike") == []
    assert "not a whole percentage" in run("alert", "settings", "--spike-percent", "lots").stderr


def test_lumps_a_new_provider_and_a_feeds_return_are_no_spikes(books, clock):
    clock.now -= timedelta(10)
    books.send(*steady(on=days("2026-03-01", "2026-04-27") + days("2026-05-28", "2026-06-07")))
    books.send(*steady("900", days("2026-06-03", "2026-06-07"), provider="anthropic"), feed="new")
    books.load("Service,Bedrock($),Total costs($)\n2026-04-01,9000,9000\n2026-05-01,9000,9000\n2026-06-01,9000,9000\n")
    books.invoice("5000", month="2026-05")
    books.true_up(month="2026-05")
    assert found(books, "spike") == []
    books.send(call("300", "2026-06-05"))
    [spike] = found(books, "spike")
    assert spike.sentence.startswith('Usage with "openai" cost 500.00 USD on Friday 5 June, against a usual 200.00')


def test_a_late_feed_hides_no_spike_in_another(books, clock):
    books.send(*steady(), call("300", "2026-06-17"))
    books.send(*steady("5000", days(last="2026-06-10"), provider="anthropic"), feed="late")
    assert [each.key for each in found(books, "spike")] == ["spike:2026-06-17"]


def test_within_segment_values_there_is_no_other_name_or_amount(books, clock):
    open_departments(books)
    books.send(*steady(gl="6000/ENG"), *steady("30", gl="6000/SALES", agent="seller"))
    books.send(call("7000", "2026-06-16", gl="6000/ENG", agent="secret"), call("111", "2026-06-16", gl="6000/SALES"))
    [spike] = found(books, "spike", department=["SALES", "SUPPORT"])
    assert spike.sentence == (
        "Usage for department SALES cost 141.00 USD on Tuesday 16 June, against a usual 30.00 USD. "
        'Most of the rise is agent "bot" and model "gpt-4o".'
    )
    clock.now += timedelta(3)
    assert (len(found(books, "feed")), found(books, "feed", department=["SALES"])) == (1, [])


def test_a_feed_is_quiet_by_its_own_rhythm(books, clock):
    books.send(*steady(on=days("2026-06-01", "2026-06-18")), feed="always")
    weekdays = [day for day in days("2026-06-01", "2026-06-18") if day.weekday() < 5]
    books.send(*steady(on=weekdays, provider="google"), feed="office")
    books.load("date,provider,cost\n2026-05-01,aws,1\n2026-05-31,aws,1\n", feed="monthly")
    for day in (16, 17):
        books.load(f"id,date,provider,cost\n{day},2026-06-{day},xai,1\n", feed="daily")
    books.load("date,provider,cost\n2026-06-02,cohere,1\n", feed="once")
    first_told = {}
    for day in (19, 20, 21, 22, 41, 42):
        clock.now = clock.now.replace(month=6, day=1) + timedelta(day - 1)
        for alert in found(books, "feed"):
            first_told.setdefault(alert.key.split(":")[-1], f"{clock.now:%d %b}")
    assert first_told == {"always": "20 Jun", "daily": "21 Jun", "office": "22 Jun", "monthly": "12 Jul"}


def test_a_budget_is_at_risk_once_its_forecast_is_above_it(books, clock):
    def budget(**june):
        rows = "".join(f"{code},2026-06,{amount}\n" for code, amount in june.items())
        import_budget(books.tenant, COMMAND_LINE, data=f"department,month,amount\n{rows}".encode())

    def sentences(**limit):
        return [each.sentence for each in found(books, "budget", **limit)]

    open_departments(books)
    books.send(*steady(gl="6000/ENG"), *steady("30", gl="6000/SALES"))
    budget(ENG=6000, SALES=900)
    assert sentences() == []
    budget(ENG=3000, SALES=899)
    sales = "SALES · Sales is forecast to pass its budget of 899.00 USD for June, and reach 900.00 USD."
    assert sentences() == [
        "ENG · Engineering has passed its budget of 3,000.00 USD for June, at 3,400.00 USD. "
        "The forecast is 6,000.00 USD.",
        sales,
    ]
    assert sentences(department=["SALES"]) == [sales]
    assert books.browser("viewer").get(found(books, "budget")[0].link).status_code == 200
    budget(ENG=6000)
    assert sentences() == [
        "Total spend is forecast to pass its budget of 6,000.00 USD for June, and reach 6,900.00 USD."
    ]
    assert sentences(department=["SALES"]) == []
