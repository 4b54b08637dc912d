"""Why spend changed: the parts, their tie to the trial balance, and the words on them."""

import random
from datetime import date
from decimal import Decimal

import pytest
from django.core.cache import cache

from ledger.accounts import Chart
from tests.books import Books, call, run, run_json
from tests.pages import csv_rows, parsed, press, refusal
from veritally.analysis.bridge import PARTS, bridge
from veritally.analysis.comparison import Period, comparison, parse_period
from veritally.analysis.model_names import joined_names
from veritally.closing.close import record_of
from veritally.reports.filters import Filters, parse_filters
from veritally.reports.queries.balances import trial_balance

MAY, JUNE, JULY = "2026-05-10", "2026-06-10", "2026-07-10"


def used(cost, day, model, millions, **fields):
    tokens = {"input_tokens": millions * 750_000, "output_tokens": millions * 250_000}
    return call(cost, day, model=model, **tokens | fields)


def send_the_example(books):
    books.send(
        used("1000", MAY, "A", 100), used("1600", JUNE, "A", 200),
        used("300", MAY, "B", 300, agent="steady"), used("300", JUNE, "B", 300, agent="steady"),
        used("200", MAY, "C", 50, agent="old"), used("240", JUNE, "D", 40, agent="young"),
        call("400", MAY, model="seats", agent="team"), call("500", JUNE, model="seats", agent="team"),
    )  # fmt: skip


def explained(books, month="2026-06", **filters):
    return bridge(books.reader, parse_filters(books.reader, {"month": month} | filters))


def parts(books, month="2026-06", **filters):
    return {name: Decimal(cents) / 100 for name, cents in explained(books, month, **filters).parts.items() if cents}


def test_the_worked_example_to_the_cent(books):
    send_the_example(books)
    answer = run_json("explain", "2026-06")
    assert [answer[name] for name in ("change", *PARTS)] == [
        "740.00", "325.00", "675.00", "-400.00", "240.00", "-200.00", "100.00",
    ]  # fmt: skip
    assert [(each["name"], each["change"]) for each in answer["movers"]] == [
        ("bot", "600.00"), ("young", "240.00"), ("old", "-200.00"), ("team", "100.00"),
    ]  # fmt: skip
    assert answer["commentary"] == (
        "Spend for Jun 2026 was USD 2,640.00, up 740.00 (38.9%) on May 2026, led by bot (up 600.00). "
        "A shift to dearer models added 675.00 and higher usage added 325.00, "
        "while a lower cost per token took off 400.00 and no longer using C took off 200.00."
    )
    assert run_json("explain", "2026-05", "--against", "2026-06", "--agent", "young")["vanished"] == "-240.00"
    assert "-400.00" in run("explain", "2026-06").stdout
    assert "is not a period" in run("explain", "June").stderr


@pytest.mark.parametrize(("title", "zeros"), [("tokens", "000000"), ("Total tokens (millions)", "")])
def test_the_example_typed_with_one_column_of_tokens(books, title, zeros):
    rows = [(MAY, "A", 100, 1000), (MAY, "B", 300, 300), (MAY, "C", 50, 200)]
    rows += [(JUNE, "A", 200, 1600), (JUNE, "B", 300, 300), (JUNE, "D", 40, 240)]
    lines = "".join(f"{day},{model},{millions}{zeros},{cost}\n" for day, model, millions, cost in rows)
    books.load(f"date,model,{title},cost\n{lines}{MAY},seats,,400\n{JUNE},seats,flat fee,500\n")
    assert parts(books) == {"volume": 325, "mix": 675, "price": -400, "new": 240, "vanished": -200, "other": 100}


def test_tokens_follow_their_cost_and_what_has_none_is_other(books):
    books.send(used("100", MAY, "A", 10, gl="6000"), used("400", JUNE, "A", 40, id="1"))
    books.reclassify("6000", months=["2026-06"], amount="300")
    assert parts(books, account="6000") == {"volume": 200}
    assert parts(books, account="6900") == {"new": 100}

    books.send(call("-7", JUNE, model="A"), used("-3", JUNE, "A", 1), used("440", JUNE, "A", 40, id="1"))
    assert parts(books) == {"volume": 300, "price": 40, "other": -10}
    books.send(call("50", MAY, model="B"), used("80", JUNE, "B", 8))
    june = parts(books)
    assert june == {"volume": 300, "price": 40, "other": 20}

    books.close("2026-05")
    books.close("2026-06")
    books.send(used("90", JUNE, "A", 5), used("440", JULY, "A", 40))
    assert parts(books) == june
    assert explained(books, "2026-07").other == {"late": 9000, "no_tokens": 1000}
    books.reopen("2026-06")
    assert parts(books) == june


def test_a_bill_takes_its_tokens_from_one_measuring_feed(books):
    books.load(
        "date,provider,model,agent,cost\n2026-05-10,anthropic,Claude Sonnet 4.5,a,100\n"
        "2026-06-10,anthropic,Claude Sonnet 4.5,a,120\n2026-06-10,anthropic,Claude Sonnet 4.5,b,40\n"
    )
    assert parts(books) == {"other": 60}
    for feed in ("gateway", "traces"):
        rows = (f"{day},anthropic,claude-sonnet-4-5-20250929,1,{n},0,{feed}\n" for day, n in ((MAY, 100), (JUNE, 200)))
        books.load(
            "date,provider,model,cost,input_tokens,output_tokens,agent\n" + "".join(rows), feed=feed, measure=True
        )
    assert parts(books) == {"volume": 100, "price": -40}
    assert parts(books, agent="a") == {"volume": 50, "price": -30}
    assert explained(books).models[0].tokens_after == 200


def test_spellings_of_one_model_are_joined_and_other_models_are_not():
    models = [
        ["Claude Sonnet 4.5", "claude-sonnet-4-5-20250929", "anthropic/claude-sonnet-4.5", "claude-4.5-sonnet",
         "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5@20250929"],
        ["claude-sonnet-4"], ["claude-opus-4-5"], ["gpt-4.1", "openai/GPT-4.1"], ["gpt-41"], ["gpt-4o-mini"],
        ["gpt-4o"], ["gpt-4o-2024-05-13"], ["gpt-4o-2024-08-06", "azure/gpt-4o-2024-08-06"], ["command-r"],
        ["command-r+"], ["acme/ranker"], ["globex/ranker"], ["qwen3"], ["qwen3:free"], ["?"], ["!"],
    ]  # fmt: skip
    joined = joined_names(name for names in models for name in names)
    assert [len({joined[name] for name in names}) for names in models] == [1] * len(models)
    assert len(set(joined.values())) == len(models)


@pytest.mark.parametrize(
    ("asked", "against", "expected"),
    [
        ("2026-03", None, ("1 to 30 Mar 2026", "Feb 2026", True)),
        ("2026-03", "2025-03", ("1 to 30 Mar 2026", "1 to 30 Mar 2025", True)),
        ("2026-01..2026-03", None, ("1 Jan to 30 Mar 2026", "1 Oct to 30 Dec 2025", True)),
        ("2026-02", None, ("Feb 2026", "Jan 2026", False)),
        ("2026-02-01..2026-02-15", None, ("1 to 15 Feb 2026", "1 to 15 Jan 2026", False)),
        ("2026-01-30..2026-02-01", None, ("30 Jan to 1 Feb 2026", "27 to 29 Jan 2026", False)),
    ],
)
def test_like_is_compared_with_like(asked, against, expected):
    found = comparison(parse_period(asked).narrowing(Filters()), against and parse_period(against), date(2026, 3, 30))
    assert (found.period.name, found.against.name, found.part_month) == expected


@pytest.mark.parametrize(("seed", "currency", "smallest"), [(1, "USD", 1), (2, "JPY", 100)])
def test_the_parts_add_up_to_the_trial_balances_movement_under_any_filter(database, seed, currency, smallest):
    rng, books = random.Random(seed), Books("default", currency=currency)
    assert run("segment", "create", "department").exit_code == 0
    for code in ("ENG", "OPS"):
        assert run("segment", "add", "department", code).exit_code == 0
    names = {"agent": ["a", "b", ""], "model": ["GPT 4o", "gpt-4o", "o3", "o4", ""], "provider": ["openai", "azure"]}

    def day():
        return f"2026-{rng.randint(5, 7):02}-{rng.randint(1, 28):02}"

    def send():
        rows = []
        for _ in range(50):
            row = call(f"{rng.randint(-9000, 90000) / Decimal(rng.choice([100, 10**7])):f}", day(), currency=currency)
            row |= {name: rng.choice(values) for name, values in names.items()}
            row |= {"gl": rng.choice(["6000/ENG", "5100/OPS", "6000", ""])}
            rows.append(row | ({"input_tokens": rng.randint(1, 10**9)} if rng.random() < 0.8 else {}))
        books.send(*rows)

    def check():
        asked = {name: rng.choice(values) for name, values in names.items() if rng.random() < 0.25}
        asked |= {"account": rng.choice([None, None, None, "6000", "6900", "2000"])}
        asked |= {"segment": rng.choice([None, None, "department=ENG", "department=-"])}
        filters = parse_filters(books.reader, asked)
        months = [Period.of_month(month) for month in ("2026-05", "2026-06", "2026-07")]
        periods = rng.sample([*months, parse_period("..".join(sorted([day(), day()])))], 2)
        found = bridge(books.reader, periods[1].narrowing(filters), periods[0])
        before, after = (
            sum(each.movement for each in trial_balance(books.reader, period.narrowing(filters)) if each.code in spend)
            for period in periods
        )
        assert (found.before, found.after, sum(found.parts.values())) == (before, after, after - before), asked
        assert {sum(mover.change for mover in movers) for movers in found.movers.values()} == {after - before}
        assert all(type(cents) is int and cents % smallest == 0 for cents in found.parts.values())
        return found, periods[1].narrowing(filters), periods[0]

    spend = {account.code for account in Chart(books.tenant).expenses()}
    send()
    books.reclassify("6000/ENG=35%", "5100/OPS=65%", months=["2026-06"])
    books.enter("accrual", "123", account="6000/ENG")
    books.invoice("99999", month="2026-05")
    books.true_up("6000", month="2026-05")
    for _ in range(10):
        check()
    books.close("2026-05")
    send()
    books.reclassify("5100/ENG", source="6000", months=["2026-05"])
    for found, filters, against in [check() for _ in range(15)][:5]:
        cache.clear()
        assert bridge(books.reader, filters, against) == found


def test_commentary_is_kept_with_the_close_and_flagged_when_figures_change(books):
    send_the_example(books)
    browser, address = books.browser("preparer"), books.base + "explain"
    page = browser.get(address)
    books.send(used("10", JUNE, "A", 1))
    assert "2,640.00 became 2,650.00" in refusal(press(browser, address, page, "comment", text="Stale"))
    assert press(browser, address, browser.get(address), "comment", text="The <b>launch</b>.").status_code == 302
    assert books.browser("viewer").post(address, {"action": "comment", "text": "Mine"}).status_code == 403
    assert not run_json("explain", "2026-06")["kept_commentary"]["figures_changed"]
    assert run_json("explain", "2026-06", "--agent", "bot")["kept_commentary"] is None

    books.send(used("5", JUNE, "A", 1))
    books.close("2026-05")
    books.close("2026-06")
    kept = record_of(books.tenant, "2026-06").as_json()["commentary"]
    assert (kept["text"], kept["figures"]["after"]) == ("The <b>launch</b>.", "2650.00")
    shown = parsed(browser.get(books.base + "close?month=2026-06")).xpath("string(//*[@id='commentary'])")
    assert "The <b>launch</b>." in shown
    assert "Spend: 2,650.00 then, 2,655.00 now" in shown
    assert books.verify()["valid"]


def test_a_mover_leads_to_the_calls_of_its_spike(books):
    books.send(*(used("10", f"2026-06-{day:02}", "A", 1) for day in range(1, 9)), used("900", JUNE, "A", 90, id="big"))
    browser, address = books.browser("viewer"), books.base + "explain?month=2026-06"
    journal = parsed(browser.get(address)).xpath("//a[contains(., '10 Jun')]/@href")[0]
    [entry] = parsed(browser.get(journal)).xpath("//tbody//a[starts-with(., 'L')]/@href")
    assert "big" in parsed(browser.get(entry)).xpath("string(//main)")
    rows = csv_rows(b"".join(browser.get(address + "&download=csv").streaming_content))
    assert [row["Change"] for row in rows if row["Name"] in ("New models", "bot")] == ["980.00", "980.00"]
    for query in ("", "?month=2020-01", "?month=2026-06&against=2026-01..2026-03&account=2000"):
        assert browser.get(books.base + "explain" + query).status_code == 200
    assert "is not a period" in refusal(browser.get(address + "&against=soon"))
