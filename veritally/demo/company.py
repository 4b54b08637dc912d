"""The demo's set-up: accounts, departments, people, rules, allocations and contracts."""

from collections.abc import Sequence

from ledger.accounts import create_account
from ledger.attribution import add_rule
from ledger.people_lists import import_people
from ledger.segments import NewValue, add_values, create_segment
from veritally.allocations.drivers import import_driver
from veritally.allocations.standing import Allocation, add_allocation
from veritally.closing.recurring import add_recurring
from veritally.contracts.services import NewContract, add_contract
from veritally.core.days import add_months, first_day, last_day
from veritally.policies.rules import Rule
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor

MEASURING_FEED, UNMETERED = "gateway", "github"

_ACCOUNTS = (
    ("1710", "Capitalised Software", "asset"),
    ("6100", "AI Research and Development", "expense"),
    ("6200", "AI Sales and Marketing", "expense"),
)
# Each has its headcount in the first month, and how many join a month.
_DEPARTMENTS = (
    ("ENG", "Engineering", 52, 2),
    ("PLATFORM", "Platform", 9, 0),
    ("RESEARCH", "Research", 11, 1),
    ("SALES", "Sales", 24, 1),
    ("SUPPORT", "Support", 16, 0),
)
_RULES = (
    Rule("The gateway's bill", "5100/PLATFORM", {"agent": "gateway"}),
    Rule("Customer support", "5100/SUPPORT", {"agent": "Support assistant"}),
    Rule("Search in the product", "5100/ENG", {"agent": "Product search"}),
    Rule("Engineering", "6100/ENG", {"principal": "Engineering"}),
    Rule("Research", "6100/RESEARCH", {"agent": "research-*"}),
    Rule("Sales", "6200/SALES", {"agent": "Sales copilot"}),
    Rule("Used by everyone", "6000/PLATFORM", {"agent": "Company assistant"}),
    Rule("Cursor, by person", "6000", {"provider": "cursor"}),
)
_ALLOCATIONS = (
    Allocation("The gateway's bill", "5100/PLATFORM", {"agent": "gateway"}, feed=MEASURING_FEED),
    Allocation("Company assistant", "6000/PLATFORM", {"agent": "Company assistant"}, driver="headcount"),
    Allocation("Capitalised development", "6100/ENG", {"agent": "test-writer"}, ["1710=60%"]),
)


def set_up_company(tenant: Tenant, actor: Actor, months: Sequence[str]) -> None:
    for code, name, kind in _ACCOUNTS:
        create_account(tenant, actor, code=code, name=name, type=kind)
    create_segment(tenant, actor, key="department", required=True)
    add_values(tenant, actor, segment="department", values=[NewValue(*each[:2], "") for each in _DEPARTMENTS])
    import_people(tenant, actor, data=_people(moving_month=months[-2]))
    import_driver(tenant, actor, name="headcount", data=_headcount(months))
    for rule in _RULES:
        add_rule(tenant, actor, rule=rule)
    for allocation in _ALLOCATIONS:
        add_allocation(tenant, actor, allocation=allocation)
    start, end = str(first_day(months[0])), str(last_day(add_months(months[0], 11)))
    seats = NewContract("ChatGPT seats", "openai", "43200", start, end, "6000", driver="headcount", seats="120")
    add_contract(tenant, actor, contract=seats, reason="A year of seats, paid ahead")
    add_recurring(tenant, actor, provider=UNMETERED, amount="380", account="6100/ENG", first_month=months[0])


def _people(moving_month: str) -> bytes:
    return (
        "principal,department,from\n"
        "ana@example.com,ENG,\n"
        "ben@example.com,ENG,\n"
        "chloe@example.com,RESEARCH,\n"
        "dev@example.com,SUPPORT,\n"
        f"dev@example.com,ENG,{moving_month}-16\n"
    ).encode()


def _headcount(months: Sequence[str]) -> bytes:
    rows = (
        f"{month},{code},{people + joining * number}\n"
        for number, month in enumerate(months)
        for code, _, people, joining in _DEPARTMENTS
    )
    return "".join(["month,department,weight\n", *rows]).encode()
