"""Booking the demo tenant, through the same services as real books."""

from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings
from django.db import transaction

from adjustments.planning import parse_reclassification
from adjustments.services import reclassify
from ledger.accounts import create_account
from ledger.attribution import add_rule
from ledger.tenancy import create_tenant
from veritally.core.days import add_months, first_day, last_day, month_of
from veritally.core.errors import Refused
from veritally.demo.gate import add_gate_samples
from veritally.demo.month_ends import seed_month_ends
from veritally.demo.sample_files import write_sample_files
from veritally.ingest.files.services import import_files
from veritally.membership import members
from veritally.policies.rules import Rule
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Channel, Role

SLUG = "demo"
EMAIL = "demo@veritally.example"

_SEEDER = Actor("sample data", Role.ADMIN, Channel.COMMAND)
_RULES = (
    Rule("Customer-facing", "5100", {"agent": "Support assistant"}),
    Rule("Customer-facing", "5100", {"agent": "Search indexing"}),
    Rule("Engineering", "6100", {"principal": "Engineering"}),
    Rule("R&D", "6100", {"agent": "research-*"}),
    Rule("Sales", "6200", {"agent": "Sales copilot"}),
)


@transaction.atomic
def seed_demo() -> Tenant:
    """The demo tenant. The first call books this month so far and the two before it."""
    if existing := Tenant.objects.filter(slug=SLUG).first():
        if not existing.is_demo:
            raise Refused(f"The tenant {SLUG} holds real books. Run the demo with another VERITALLY_HOME.")
        return existing
    tenant = create_tenant(_SEEDER, slug=SLUG, name="Sample Company", is_demo=True)
    create_account(tenant, _SEEDER, code="6100", name="AI Research and Development")
    create_account(tenant, _SEEDER, code="6200", name="AI Sales and Marketing")
    for rule in _RULES:
        add_rule(tenant, _SEEDER, rule=rule)

    yesterday = tenant.today() - timedelta(days=1)
    months = [add_months(month_of(yesterday), back) for back in (-2, -1, 0)]
    with TemporaryDirectory(dir=settings.DATA_FOLDER) as folder:
        for month in months:
            days = [first_day(month).replace(day=day + 1) for day in range(min(last_day(month), yesterday).day)]
            import_files(tenant, _SEEDER, files=[(p.name, p) for p in write_sample_files(Path(folder), days)])

    for agent, targets, reason in (
        ("Marketing drafts", ["6200"], "Campaign copy belongs to marketing"),
        ("contract-summaries", ["6000=70%", "6200=30%"], "Shared by legal and sales, by document count"),
        ("eval-harness", ["6100"], "Model evaluation is research"),
    ):
        asked = parse_reclassification("6900", targets, months=months[:2], scopes=[{"agent": agent}])
        reclassify(tenant, _SEEDER, asked=asked, reason=reason)
    seed_month_ends(tenant, _SEEDER, closed=months[0], ready=months[1])
    add_gate_samples(tenant, _SEEDER)
    return tenant


@transaction.atomic
def demo_login(tenant: Tenant) -> tuple[str, str]:
    """A login that is an admin of the demo alone. Each call gives it a new password."""
    password = members.new_password()
    if user := members.find_user(EMAIL):
        members.set_password(user, password)
    else:
        user = members.create_user(email=EMAIL, password=password)
    if members.actor_in(tenant, user) != Actor.on_page(EMAIL, Role.ADMIN):
        members.set_role(tenant, _SEEDER, user=user, role=Role.ADMIN)
    return EMAIL, password
