"""The reports that finance people download from clouds and vendors."""

import io
import json
from datetime import date

import openpyxl
import pytest

from ledger.models import Position
from tests.books import Books, counts
from tests.outside import SAMPLES
from veritally.core.errors import InvalidInput

MISREAD = SAMPLES / "misread"
CLAUDE = MISREAD / "spend-report-example-2026-06-01-to-2026-06-30.csv"
EVERYTHING = {"services": {"*": True}}


def lines(*rows):
    return "\n".join(rows) + "\n"


def booked(books, *fields):
    return sorted(Position.of(books.tenant).filter(source="llm").values_list(*fields))


def details(books, name):
    return [json.loads(row.detail)[name] for row in books.usage()]


def noted(result, words):
    return any(words in note for note in result["notes"])


@pytest.mark.parametrize(
    ("name", "provider", "month", "total"),
    [
        ("openai_cost_2024.csv", "openai", "2024-08", "13.00"),
        ("azure_cost_analysis.csv", "azure", "2026-06", "60.00"),
        ("aws_cost_explorer.csv", "aws", "2026-06", "15.75"),
        ("copilot_usage.csv", "github", "2026-06", "6.04"),
        ("google_cloud_report.csv", "google", "2026-06", "15.01"),
        (CLAUDE.name, "anthropic", "2026-06", "181.45"),
        ("anthropic_analytics_cost.json", "anthropic", "2026-12", "124.45"),
    ],
)
def test_a_vendors_report_books_its_total_once(books, name, provider, month, total):
    assert not noted(books.load(MISREAD / name), "states a total")
    assert books.load(books.file((MISREAD / name).read_bytes() + b"\n", name))["exact_total"] == "0.00"
    assert books.provider_months() == {(provider, month): total}


@pytest.mark.parametrize(
    "report",
    [
        lines("UsageDate,CostUSD,Cost,Currency", "2026-06-02,10,8,GBP", "2026-06-03,2.5,2,GBP", "Total,12.5,10,"),
        lines("Linked account,a($),b($),Total costs($)", "Linked account total,10,2.5,12.5", "2026-06-02,10,2.5,12.5"),
        lines("Date,Project name,Cost ($),Unrounded subtotal ($)", "2026-06-02,Bot,13,12.5", ",,Subtotal,12.5"),
    ],
    ids=["azure", "aws", "google"],
)
def test_a_bill_that_does_not_show_services_is_booked_only_when_all_of_it_is_said_to_be_ai(books, report):
    with pytest.raises(InvalidInput, match="does not show which services") as refusal:
        books.load(report)
    assert [answer["total"] for answer in refusal.value.details["answers"]] == ["12.50 USD"]
    result = books.load(report, **EVERYTHING)
    assert result["exact_total"] == "12.50" and noted(result, "all of it is booked as AI")


def test_azure_books_the_column_that_is_in_the_books_currency(books):
    pounds = Books(currency="GBP")
    assert pounds.load(MISREAD / "azure_cost_analysis.csv")["exact_total"] == "45.00"
    assert set(booked(pounds, "model", "agent")) == {("gpt-4o-1120", "help-oai")}
    assert Books(currency="EUR").load(MISREAD / "azure_cost_analysis.csv")["held"] == 2


def test_azures_months_are_restated_and_its_forecast_is_skipped(books):
    header, may = "UsageDate,ServiceName,CostUSD,Cost,ForecastCost,Currency", "2026-05-01,Foundry Models,5,5,,USD"
    first = books.load(lines(header, may, "2026-06-01,Foundry Models,7,7,,USD", "2026-07-01,,,,90,USD"))
    assert counts(first) == {"accepted": 2, "skipped": 1}
    assert details(books, "through") == ["2026-05-31", "2026-06-30"]
    later = books.load(lines("BillingMonth,ServiceName,CostUSD,Cost,Currency", "2026-06-01,Foundry Models,9,9,USD"))
    assert (counts(later), later["exact_total"]) == ({"restated": 1}, "2.00")


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_azures_workbook_is_read_from_its_data_sheet(books):
    header = ["UsageDate", "ServiceName", "CostUSD", "Cost", "Currency"]
    rows = [header, [date(2026, 6, 2), "Foundry Models", 1.234, 1.1, "EUR"]]
    assert books.load(workbook(Summary=[["Scope", "Name:", "Prod"]], Data=rows))["exact_total"] == "1.234"


def test_an_empty_day_in_a_workbook_does_not_turn_the_next_into_a_forecast(books):
    rows = [["Service", "Bedrock($)", "Total costs($)"], [date(2026, 6, 2)], [date(2026, 6, 3), 3, 3]]
    assert books.load(workbook(costs=rows))["exact_total"] == "3.00"


def test_azures_usage_details_book_models_but_not_speech(books):
    report = lines(
        "Date,MeterCategory,MeterSubCategory,MeterName,Quantity,CostInBillingCurrency,BillingCurrency,CostCenter,Tags",
        '06/13/2026,Cognitive Services,Azure OpenAI,gpt-4o-0806-Inp-glbl Tokens,9,3,USD,R&D,"""app"": ""bot"""',
        "06/13/2026,Cognitive Services,Speech,S1 Speech To Text,1,20,USD,,",
        "06/13/2026,Key Vault,,Standard Tokens,1,40,USD,,",
    )
    assert books.load(report)["exact_total"] == "3.00"
    assert booked(books, "model", "agent", "principal") == [("gpt-4o-0806", "bot", "R&D")]


def test_azure_by_resource_asks_about_what_may_be_ai(books):
    report = lines(
        "ResourceId,CostUSD,Cost,Currency",
        "/subscriptions/s/providers/Microsoft.CognitiveServices/accounts/a,4,4,USD",
        "/subscriptions/s/providers/Microsoft.Web/sites/openai-chat,30,30,USD",
    )
    with pytest.raises(InvalidInput, match=r'how much of "microsoft.cognitiveservices/accounts"'):
        books.load(report, month="2026-06")
    assert books.load(report, month="2026-06", services={"*cognitive*": True})["exact_total"] == "4.00"


@pytest.mark.parametrize(
    "rows",
    [
        ["Service,Bedrock ($),Tax ($),Total cost ($)", "Service Total,3,1,4", "2026-06-02,3,1,4"],
        ["サービス,Q($),S3($),合計コスト($)", "サービス の合計,3,1,4", "2026-05-01,,1,1", "2026-06-01,3,,3"],
        ["Service,Bedrock($),Total costs($)", "2026-06-02T00:00:00Z,1,1", "2026-06-02T01:00:00Z,2,2"],
        ["Service,Bedrock($),Total costs($),Bedrock(Units),Total usage(Units)", "2026-06-02,3,3,70,70"],
        ["Service,Bedrock($),Bedrock forecast($),Total costs($)", "2026-06-02*,3,8,3", "2026-06-03**,9,,9"],
        ["Service,Bedrock($),Total costs($)", "2026-06-02,3,3", "2099-01-01,9,9"],
    ],
    ids=["older", "translated", "hourly", "with usage", "marked forecast", "future"],
)
def test_cost_explorer_is_read_in_each_of_its_shapes(books, rows):
    assert not noted(books.load(lines(*rows)), "states a total")
    assert books.provider_months() == {("aws", "2026-06"): "3.00"}


def test_cost_explorers_forecast_is_told_by_its_totals(books):
    header, accrued = "Region,global($),Total costs($)", "Accrued total,3,3"
    rows = ["2026-06-01,3,3", "2026-06-01,20,20", "2026-07-01,30,30", "Forecast total,50,50"]
    with pytest.raises(InvalidInput, match="forecast cannot be told"):
        books.load(lines(header, *rows), **EVERYTHING)
    assert books.load(lines(header, accrued, *rows), **EVERYTHING)["exact_total"] == "3.00"


@pytest.mark.parametrize(("name", "removed"), [("aws_cost_explorer.csv", 2), ("google_cloud_report.csv", 2)])
def test_a_stated_total_that_the_rows_miss_is_pointed_out(books, name, removed):
    rows = (MISREAD / name).read_text(encoding="utf-8").splitlines()
    assert noted(books.load(lines(*rows[:removed], *rows[removed + 1 :])), "states a total")


def test_googles_cost_table_is_booked_in_the_month_that_has_most_of_each_line(books):
    report = lines(
        "Invoice number,1,",
        "Project name,Service description,SKU description,Cost type,Usage start date,Usage end date,"
        "Unrounded Cost ($),Cost ($)",
        "Bot,Vertex AI,Gemini 2.5 Flash Lite Text Input,Usage,2026-05-31,2026-06-30,10.004,10.00",
        "Bot,Vertex AI,Gemini 2.5 Flash Lite Text Input,Usage,2026-05-31,2026-06-30,-4,-4.00",
        "Bot,,VAT (20%),Tax,,,1.2,1.20",
        ",,,Rounding error,,,-0.004,-0.00",
        ",,,Total,,,7.2,7.20",
    )
    assert not noted(books.load(report), "states a total")
    assert books.provider_months() == {("google", "2026-06"): "6.00"}
    assert booked(books, "model", "agent") == [("gemini-2.5-flash-lite", "Bot")]


def test_googles_report_without_dates_takes_its_period_from_its_name_and_its_currency_from_its_titles(books):
    report = lines("Service description,Service ID,Cost (£),Other savings (£)", "Vertex\xa0AI,A,9.00,-2.00")
    pounds = Books(currency="GBP")
    pounds.load(books.file(report, "Acme_Reports, 2026-06-01 — 2026-06-30 (1).csv"))
    assert pounds.provider_months() == {("google", "2026-06"): "7.00"}
    assert books.load(report, month="2026-06")["held"] == 1
    with pytest.raises(InvalidInput, match="currency is not clear"):
        books.load(report.replace("£", "kr"), month="2026-06")


def test_githubs_general_report_books_copilot_alone(books):
    report = lines(
        "date,product,sku,applied_cost_per_quantity,net_amount,username,cost_center_name",
        "2026-06-01,actions,actions_linux,0.006,50,ann,",
        "2026-06-01,copilot,copilot_for_business,19,0.63,ann,Platform",
    )
    assert books.load(report)["exact_total"] == "0.63"
    assert booked(books, "agent", "principal") == [("ann", "Platform")]
    assert details(books, "department") == ["Platform"]


def test_claudes_spend_report_needs_a_period_and_a_later_one_restates_it(books):
    report = CLAUDE.read_text()
    with pytest.raises(InvalidInput) as refusal:
        books.load(report)
    assert refusal.value.option == "month"
    early = books.file(report.replace("180.25", "80.25"), "spend-report-x-2026-06-01-to-2026-06-14.csv")
    assert noted(books.load(early), "the file's name")
    assert counts(books.load(report + "Total,,,,,,,181.45,\n", month="2026-06")) == {
        "duplicates": 1, "restated": 1, "skipped": 1,
    }  # fmt: skip
    assert books.provider_months() == {("anthropic", "2026-06"): "181.45"}


def test_the_month_given_wins_over_the_files_name(books):
    books.load(CLAUDE, month="2026-05")
    assert books.provider_months() == {("anthropic", "2026-05"): "181.45"}


def test_anthropics_analytics_name_the_user_and_may_span_days(books):
    period = {"starting_at": "2026-06-01T00:00:00Z", "ending_at": "2026-06-08T00:00:00Z"}
    rows = [
        period | {"group": {"actor": {"email_address": email}, "product": "claude_code"}, "cost": {"amount": "250"}}
        for email in ("ann@example.com", "ben@example.com")
    ]
    assert books.load(json.dumps({"data": rows}))["exact_total"] == "5.00"
    assert booked(books, "principal", "agent")[0] == ("ann@example.com", "claude_code")
    assert details(books, "through") == ["2026-06-07"] * 2


def test_anthropics_analytics_of_usage_are_priced(books):
    row = {
        "starting_at": "2026-06-01T00:00:00Z", "ending_at": "2026-06-02T00:00:00Z",
        "group": {"model": "claude-haiku-4-5"}, "usage": {"uncached_input_tokens": 1_000_000, "output_tokens": 0},
    }  # fmt: skip
    assert books.load(json.dumps({"data": [row]}))["estimated_total"] == "1.00"


def test_openais_2024_export_is_in_cents_with_or_without_its_dollars(books):
    report = lines("timestamp,currency,name,cost,project_id,date", "1722902400.0,usd,GPT-4o,250.5,p,2024-08-06")
    result = books.load(report)
    assert result["exact_total"] == "2.505" and noted(result, "read as cents")
    with pytest.raises(InvalidInput, match="not a hundredth"):
        books.load(lines("date,name,cost,cost_in_major", "2024-08-07,o1,250,250"))


def test_focus_reads_awss_prefixed_tags_and_litellms_models(books):
    books.load(MISREAD / "focus_aws_tag_prefix.csv")
    assert booked(books, "agent", "principal") == [("bot", "ml")]
    books.load(MISREAD / "litellm_focus_export.csv")
    assert {"gpt-4o", "claude-sonnet-4-5"} < {model for (model,) in booked(books, "model")}
