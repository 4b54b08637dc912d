"""New spend gets its segment values from its own row, the rules and the people list."""

import json
import random

import pytest

from ledger.attribution import add_rule
from ledger.people_lists import import_people, people
from ledger.segments import add_value
from tests.books import call, counts, everything_stored
from tests.segments import open_departments, open_segment
from veritally.core.errors import InvalidInput, Refused
from veritally.formats.own_values import folded, unfolded
from veritally.gate.calls import parse_call
from veritally.gate.policy import set_budget
from veritally.gate.services import ask
from veritally.ingest.held.services import retry_held
from veritally.ingest.overlap.choices import Choice
from veritally.policies.rules import Rule, current_rules
from veritally.tenants.roles import COMMAND_LINE


def rule(books, account, **match):
    add_rule(books.tenant, COMMAND_LINE, rule=Rule(f"To {account}", account, match))


def listed(books, text):
    return import_people(books.tenant, COMMAND_LINE, data=text.encode())


def cursor(*rows, column=",Department"):
    header = f"Date,User,Kind,Model,Max Mode,Input (w/ Cache Write),Output Tokens,Total Tokens,Cost{column}\n"
    return header + "".join(f"2026-06-01T10:00:00.000Z,ann,On-Demand,auto,No,1,1,2,{row}\n" for row in rows)


def test_each_value_comes_from_the_row_then_the_rule_then_the_people_list(books):
    open_departments(books, required=True)
    open_segment(books, "region", US="United States", NA="North America")
    rule(books, "5100/SUPPORT", agent="helpdesk")
    rule(books, "6000")
    listed(books, "principal,agent,department,region,from\nBob,,ENG,,2026-06-16\nbob,,Sales,,\n,bot,SUPPORT,US,\n")
    result = books.load(
        "date,cost,agent,principal,gl,Department,region\n"
        "2026-06-15,1,bot,BOB,,,\n"
        "2026-06-16,2,bot,BOB,,n/a,\n"
        "2026-06-16,4,helpdesk,bob,,,\n"
        "2026-06-16,8,helpdesk,bob,6000 · AI Services,engineering,NA\n"
        "2026-06-16,16,other,eve,,,US\n"
        "2026-06-16,32,bot,eve,/SALES/-,,\n"
    )
    assert result["notes"] == []
    assert books.codings() == {
        "6000/SALES/US": "1.00", "6000/ENG/US": "2.00", "5100/SUPPORT": "4.00", "6000/ENG/NA": "8.00",
        "6900//US": "16.00", "6000/SALES": "32.00",
    }  # fmt: skip
    assert books.verify()["valid"]


def test_an_unknown_value_holds_its_row_until_it_is_added(books):
    open_departments(books)
    open_segment(books, "region", US="United States")
    sheet = "date,cost,department\n2026-06-01,5,ENG/US\n2026-06-01,7,ENG\n"
    assert 'Department has no value "ENG/US"' in books.load(sheet, dry_run=True)["notes"][0]
    assert counts(books.load(sheet)) == {"accepted": 1, "held": 1}
    add_value(books.tenant, COMMAND_LINE, segment="department", code="EU", name="ENG/US")
    assert retry_held(books.tenant, COMMAND_LINE).accepted == 1
    books.send(call("1", department="Sales"))
    assert books.codings() == {"6900/ENG": "7.00", "6900/EU": "5.00", "6900/SALES": "1.00"}


def test_any_text_survives_being_folded_into_a_gl():
    chance = random.Random(13)
    for _ in range(2000):
        gl, *values = ("".join(chance.choices("a/+%2F· ", k=chance.randint(1, 5))) for _ in range(3))
        gl = gl.replace("+", "")
        assert unfolded(folded(gl, tuple(values))) == (gl, values)


def test_vendors_tags_teams_and_attributes_give_values(books):
    open_departments(books)
    open_segment(books, "product", APP="The app")

    def request(id, cost, **more):
        return {"request_id": id, "startTime": "2026-06-01T10:00:00Z", "spend": cost, "model": "gpt-4o"} | more

    def span(id, parent, **facts):
        attributes = [{"key": key, "value": {"stringValue": value}} for key, value in facts.items()]
        ids = {"traceId": "ab", "spanId": id, "parentSpanId": parent}
        return ids | {"startTimeUnixNano": "1780567200000000000", "attributes": attributes}

    requests = [
        request("a", 1, request_tags=["department:ENG"], metadata={"user_api_key_team_alias": "Sales"}),
        request("b", 2, metadata={"user_api_key_team_alias": "Sales"}),
        request("c", 4, metadata={"user_api_key_team_alias": "skunkworks"}),
    ]
    books.load(books.file(json.dumps(requests), "logs.json"))
    books.load(
        "date,product,sku,username,net_amount,total_monthly_quota,cost_center_name\n"
        "2026-06-02,copilot,premium,ann,8,300,Support\n"
    )
    observation = {"id": "o", "startTime": "2026-06-03T10:00:00Z", "traceId": "t", "totalCost": 16}
    books.load(books.file(json.dumps([observation | {"metadata": {"Product": "app"}}]), "langfuse.json"))
    usage = {"gen_ai.usage.input_tokens": "1", "gen_ai.usage.cost": "32"}
    spans = [span("01", "", department="ENG", product="APP"), span("02", "01", department="SALES", **usage)]
    books.load(books.file(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}), "spans.json"))
    books.load(
        "ChargePeriodStart,BilledCost,BillingCurrency,ServiceName,ProviderName,Tags\n"
        '2026-06-05,64,USD,Amazon Bedrock,AWS,"{""department"": ""ENG""}"\n'
        '2026-06-05,128,USD,Amazon Bedrock,AWS,"{""department"": ""SALES""}"\n'
    )
    assert books.codings() == {
        "6900/ENG": "65.00", "6900/SALES": "130.00", "6900": "4.00", "6900/SUPPORT": "8.00", "6900//APP": "16.00",
        "6900/SALES/APP": "32.00",
    }  # fmt: skip


def test_a_bucket_booked_before_its_segment_existed_is_not_booked_again(books):
    books.load(cursor("1,ENG", "2,SALES"))
    open_departments(books)
    assert counts(books.load(cursor("2,SALES", "1,ENG"), dry_run=True)) == {"duplicates": 2}
    books.load(cursor("2,SALES", "1,ENG", "0,ENG"), replaces=1)
    assert books.codings() == {"6900/ENG": "1.00", "6900/SALES": "2.00"}
    open_segment(books, "region", US="United States", EU="Europe")
    again = cursor("1,ENG,US", "1.5,SALES,US", "0.5,SALES,EU", column=",Department,Region")
    assert counts(books.load(again)) == {"duplicates": 3}


def test_a_held_part_of_a_bucket_goes_when_a_corrected_file_replaces_it(books):
    open_departments(books)
    assert counts(books.load(cursor("1,ENG", "2,SALSE"))) == {"accepted": 1, "held": 1}
    with pytest.raises(Refused, match="may count spend twice"):
        books.load(cursor("1,ENG", "2,SALES"))
    books.load(cursor("1,ENG", "2,SALES"), overlap=Choice.REPLACE)
    assert (books.held(), books.codings()) == ([], {"6900/ENG": "1.00", "6900/SALES": "2.00"})


def test_a_later_people_list_adds_and_corrects_and_a_bad_one_stores_nothing(books):
    open_departments(books)
    listed(books, "principal,department,from\nann,ENG,\nbob,SALES,\nbob,ENG,2026-06-16\n")
    done = listed(books, "Staff\n\nEmail;Department;From\nANN;Engineering;\nbob;SALES;\nbob;ENG;18.06.2026\ncy;-;\n")
    assert (done.added, done.changed, done.unchanged) == (1, 1, 1)
    assert [(each.name, each.starts, each.segments["department"]) for each in people(books.reader)] == [
        ("ann", None, "ENG"), ("bob", None, "SALES"), ("bob", "2026-06-18", "ENG"), ("cy", None, None),
    ]  # fmt: skip
    before = everything_stored()
    for text, cause in {
        "principal,department\ndi,ENG\ned,LEGAL": 'Line 3, column "department": Department has no value "LEGAL"',
        "principal,department\ndi,ENG\nDI,SALES": "Line 3.*line 2 gives",
        "principal,department\n,ENG": "Line 2: it names nobody",
        "principal,department\ndi,": "Line 2.*no value",
        "principal,department,from\ndi,ENG,soon": 'Line 2, column "from"',
        "principal,dept\ndi,ENG": "Line 1.*no column for a segment",
    }.items():
        with pytest.raises(InvalidInput, match=cause):
            listed(books, text)
    assert everything_stored() == before


def test_a_people_list_may_have_the_titles_that_hr_gives_it(books):
    open_departments(books)
    listed(books, "Work Email,Department,Transfer date\nann,ENG,2026-06-16\n")
    assert [(each.name, each.starts) for each in people(books.reader)] == [("ann", "2026-06-16")]


def test_a_long_people_list_codes_each_day_of_a_month(books):
    open_departments(books)
    moves = "".join(f"p{n},SALES,\np{n},ENG,2026-06-{n:02}\n" for n in range(1, 31))
    listed(books, f"principal,department,from\n{moves}")
    books.send(*(call("1", f"2026-06-{day}", principal=f"P{n}") for n in range(1, 31) for day in (10, 20)))
    assert books.codings() == {"6900/ENG": "30.00", "6900/SALES": "30.00"}


def test_a_rule_from_a_reclassification_keeps_values_and_can_supply_a_required_one(books):
    open_departments(books, required=True)
    rule(books, "6000/ENG", agent="coder")
    rule(books, "6000")
    books.send(call("1"), call("2", agent="coder"), call("4", agent="seller", department="SALES"))
    books.reclassify("6000/SUPPORT", agent="bot", rule_name="Bot")
    books.reclassify("5100", source="6000", agent="coder", rule_name="Coder")
    with pytest.raises(Refused, match="cannot take only what is on 6000/SALES"):
        books.reclassify("5100", source="6000/SALES", agent="seller", rule_name="Seller")
    assert [each.account for each in current_rules(books.tenant)] == ["5100/ENG", "6000/ENG", "6000/SUPPORT", "6000"]
    books.send(call("8"), call("16", agent="coder"))
    assert books.codings() == {"6000/SUPPORT": "9.00", "5100/ENG": "18.00", "6000/SALES": "4.00"}


def test_a_budget_on_an_account_covers_its_codings(books):
    open_departments(books)
    rule(books, "6000")
    listed(books, "agent,department\nbot,ENG\nseller,SALES")
    for name, amount in {"6000": "10", "/sales": "2"}.items():
        set_budget(books.tenant, COMMAND_LINE, scope="account", name=name, amount=amount)
    books.send(call("6", str(books.tenant.today())))

    def verdict(agent, estimate):
        asked = parse_call(agent=agent, model="gpt-4o", estimate=estimate)
        return ask(books.tenant, COMMAND_LINE, call=asked).answer.verdict

    asked = [("seller", "3"), ("seller", "2"), ("bot", "3"), ("bot", "2")]
    assert [verdict(*each) for each in asked] == ["deny", "allow", "deny", "allow"]
