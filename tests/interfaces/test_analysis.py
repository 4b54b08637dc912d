"""The bridge, the budget, the forecast and spend by segment, through the commands, /v1, MCP and the workbook."""

import io
import random
from contextvars import copy_context
from datetime import date, timedelta
from decimal import Decimal
from itertools import accumulate, pairwise

import openpyxl
import pytest
from django.test import Client

from tests.books import call, run_json
from tests.databases import fill_once
from tests.segments import open_departments
from veritally.analysis.bridge import PARTS
from veritally.analysis.budget_import import import_budget
from veritally.analysis.commentary import keep_commentary
from veritally.mcp import analysis, tools
from veritally.membership import keys
from veritally.reports.writers.charts import Charts
from veritally.reports.writers.sheets import Workbook
from veritally.tenants.models import Tenant
from veritally.tenants.roles import COMMAND_LINE

SALES = "department=SALES"
ROUTES = {
    "explain": (analysis.explain, {"month": "2026-05"}),
    "budget": (analysis.budget_against_actual, {"month": "2026-05"}),
    "forecast": (analysis.forecast, {}),
    "spend": (analysis.spend_by_account, {"month": "2026-05"}),
}


@pytest.fixture(autouse=True)
def mid_june(monkeypatch):
    monkeypatch.setattr(Tenant, "today", lambda self: date(2026, 6, 15))


def fill(books):
    open_departments(books)
    days = [date(2026, 4, 21) + timedelta(number) for number in range(55)]
    books.send(
        *(call(f"{day.month}.01", str(day), gl="6000/SALES", input_tokens=100 + day.day) for day in days),
        *(call("20", str(day), gl="6000/ENG", model="o3", agent="coder", input_tokens=50) for day in days[20:]),
        call("-7", "2026-05-09", gl="5100"),
    )
    books.reclassify("5100/SALES", source="6000/ENG", amount="3", day="2026-05-31", months=["2026-05"])
    import_budget(books.tenant, COMMAND_LINE, data=b"department,2026-05,2026-06\nSALES,150,150\nENG,500,500\n")
    keep_commentary(books.tenant, COMMAND_LINE, month="2026-05", text="=Engineering began to use o3.")


@pytest.fixture
def company(books):
    return fill_once(books, fill)


def as_agent(books, actor, tool, **arguments):
    context = copy_context()
    context.run(tools.CALLER.set, lambda: (books.tenant, actor))
    return context.run(tool, **arguments)


def workbook_of(books, **filters):
    return openpyxl.load_workbook(io.BytesIO(books.export("xlsx", **filters)))


def figures(sheet, label):
    """Those of the first row that starts so, as the API writes them."""
    row = next(row for row in sheet.values if str(row[0]).startswith(label))
    return [f"{Decimal(str(value)):.2f}" for value in row if isinstance(value, int | float)]


@pytest.mark.parametrize(("segment", "spent"), [([], "568.31"), ([SALES], "158.31")])
def test_the_commands_the_api_mcp_and_the_workbook_agree(company, segment, spent):
    api, said = company.api("viewer"), {}
    for route, (tool, query) in ROUTES.items():
        said[route] = api.get(f"/v1/{route}", query | {"segment": segment}).json()
        assert as_agent(company, COMMAND_LINE, tool, **query, segment=segment) == said[route]
    explain, budget, forecast, spend = said.values()
    flags = [word for each in segment for word in ("--segment", each)]
    assert run_json("explain", "2026-05", *flags) == explain
    assert run_json("plan", "show", "2026-05", *flags).items() <= budget.items()
    assert run_json("forecast", *flags).items() <= forecast.items()
    assert explain["after"] == budget["month"]["actual"] == spend["total"] == spent

    workbook = workbook_of(company, month="2026-05", segment=segment)
    bridge, summary = workbook["Bridge"], workbook["Summary"]
    assert [figures(bridge, title)[0] for title in PARTS.values()] == [explain[part] for part in PARTS]
    assert figures(bridge, "Trial balance") == [explain[name] for name in ("before", "after", "change")]
    periods = [budget[name] for name in ("month", "quarter", "year_to_date")]
    assert figures(workbook["Budget against actual"], "Total") == [each for of in periods for each in of.values()]
    names = ("actual", "forecast", "budget", "variance")
    assert figures(workbook["Forecast"], "Total") == [forecast[of][name] for of in ("month", "year") for name in names]
    grid = {row[:2]: f"{row[3]:.2f}" for row in workbook["Spend by account"].values if row[1] and row[0] != "Account"}
    assert {(line["account_label"], line["value_label"]): line["total"] for line in spend["lines"]} == {
        labels: total for labels, total in grid.items() if labels[1] != "Total"
    }
    for name in ("Bridge", "Budget against actual", "Spend by account", "Forecast"):
        assert set(figures(workbook[name], "Difference")) == {"0.00"}, name
    headlines = [explain["after"], explain["change"], periods[2]["actual"], forecast["year"]["forecast"]]
    assert [f"{cell.value:.2f}" for cell in summary[5]] == headlines
    words = explain["commentary"] if segment else explain["kept_commentary"]["text"]
    assert (summary["A8"].value, summary["A8"].data_type) == (words, "s")
    assert (workbook.active, workbook.sheetnames[0], len(summary._charts)) == (summary, "About", 3)


def test_a_limited_key_gets_just_its_own_departments_figures(company):
    secret = keys.create_key(company.tenant, COMMAND_LINE, role="viewer", segments={"department": ["SALES"]})
    own, whole = Client(headers={"Authorization": f"Bearer {secret}"}), company.api()
    for route, (tool, query) in ROUTES.items():
        expected = whole.get(f"/v1/{route}", query | {"segment": SALES}).json()
        assert own.get(f"/v1/{route}", query).json() == expected
        assert as_agent(company, keys.find_key(secret).actor, tool, **query) == expected
    for query in ("forecast?month=2026-05", "budget?from=2026-05-01", "spend?by=team", "explain?against=May"):
        assert whole.get(f"/v1/{query}").status_code in (400, 404), query


def test_the_summary_says_which_days_it_covers_and_when_kept_words_are_out_of_date(company):
    summary = workbook_of(company)["Summary"]
    assert (summary["A4"].value, summary["A6"].value) == ("Spend, 1 to 15 Jun 2026", "So far, of a budget of 650.00")
    company.send(call("1", "2026-05-30"))
    words = [row[0] for row in workbook_of(company, month="2026-05")["Summary"].values][7:10]
    assert words[0].startswith("Spend for May 2026 was USD 569.31")
    assert words[2].endswith("on figures that have since changed.")
    assert not {"Forecast", "Budget against actual"} & set(workbook_of(company, month="2026-04").sheetnames)


def test_a_waterfalls_bars_span_each_step_on_either_side_of_zero():
    chance = random.Random(14)
    for _ in range(40):
        amounts = [chance.randint(-500, 500) for _ in range(chance.randint(1, 7))]
        levels = list(accumulate(amounts))
        steps = [("Step", cents * 100) for cents in (*amounts, levels[-1])]
        chart = Charts(Workbook(entity="", period="", note="")).waterfall("Bridge", steps)
        stacks = zip(*([int(point.v) for point in each.val.numRef.numCache.pt] for each in chart.series), strict=True)
        for span, (base, *seen) in zip([(0, levels[0]), *pairwise(levels), (0, levels[-1])], stacks, strict=True):
            ends = [base + sum(piece for piece in seen if piece * sign > 0) for sign in (-1, 1)]
            assert ends == sorted(span)
