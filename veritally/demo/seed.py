"""Booking the demo tenant, through the same services as real books."""

from datetime import timedelta

from django.db import transaction

from ledger.tenancy import create_tenant
from veritally import scratch
from veritally.core.errors import Refused
from veritally.demo.budget import add_budget
from veritally.demo.company import MEASURING_FEED, set_up_company
from veritally.demo.gate import add_gate_samples
from veritally.demo.month_ends import seed_month_ends
from veritally.demo.sample_files import SOURCES, Story, write_sample_files
from veritally.ingest.files.options import ImportOptions
from veritally.ingest.files.services import import_files
from veritally.membership import members
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Channel, Role

SLUG = "demo"
EMAIL = "demo@veritally.example"

_SEEDER = Actor("sample data", Role.ADMIN, Channel.COMMAND)


@transaction.atomic
def seed_demo() -> Tenant:
    """The demo tenant. The first call books this month so far and the four before it."""
    if existing := Tenant.objects.filter(slug=SLUG).first():
        if not existing.is_demo:
            raise Refused(f"The tenant {SLUG} holds real books. Run the demo with another VERITALLY_HOME.")
        return existing
    tenant = create_tenant(_SEEDER, slug=SLUG, name="Sample Company", is_demo=True, tolerance_cents=500)
    story = Story(last=tenant.today() - timedelta(days=1))
    set_up_company(tenant, _SEEDER, story.months)
    with scratch.folder() as folder:
        for source in SOURCES:
            files = [(path.name, path) for path in write_sample_files(folder, story, source)]
            options = ImportOptions(feed=source, measure=source == MEASURING_FEED)
            import_files(tenant, _SEEDER, files=files, options=options)
    seed_month_ends(tenant, _SEEDER, closed=story.months[:-2], ready=story.months[-2])
    add_budget(tenant, _SEEDER, last_run=story.months[-3])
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
