"""Opening a tenant's books, and changing its settings."""

import functools
import re
import zoneinfo
from collections.abc import Callable
from typing import Any

from django.db import IntegrityError, transaction

from ledger.accounts import open_standard_accounts
from veritally.chains.writer import read_heads
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.text import quoted, required_text, storable
from veritally.decisions.services import Recording, recording
from veritally.membership.logins import founding_access
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

DEFAULT_SLUG = "default"
EDITABLE = (
    "name",
    "currency",
    "time_zone",
    "single_person",
    "strict",
    "approval_threshold_cents",
    "tolerance_cents",
    "fiscal_start",
    "require_second_factor",
)

_SLUG = re.compile(r"[a-z0-9][a-z0-9_-]{0,49}")


def create_tenant(actor: Actor, *, slug: str, name: str = "", is_demo: bool = False, **settings: Any) -> Tenant:
    slug = slug.strip().lower()
    if not _SLUG.fullmatch(slug):
        raise InvalidInput(f"A tenant's slug is up to 50 letters, digits or dashes, not {quoted(slug)}.")
    tenant = Tenant(slug=slug, is_demo=is_demo, **_cleaned({"name": name or slug.capitalize(), **settings}))
    with transaction.atomic():
        try:
            tenant.save()
        except IntegrityError:
            raise Refused(f"There is already a tenant {slug}.", code="tenant_exists") from None
        with recording(tenant, actor, "tenant.create") as write:
            write.inputs = founding_access()
            write.state = tenant.state()
            open_standard_accounts(write)
    return tenant


def find_tenant(actor: Actor, slug: str) -> Tenant:
    """The tenant with this slug. `default` is created on first use."""
    tenants = Tenant.objects.filter(slug=storable(slug).strip().lower())
    if tenant := tenants.first():
        return tenant
    if slug.strip().lower() != DEFAULT_SLUG:
        raise NotFound(f"There is no tenant {quoted(slug)}. Choose one that exists.", command="tenant list")
    try:
        return create_tenant(actor, slug=DEFAULT_SLUG)
    except Refused:  # Another process was first.
        return tenants.get()


def change_settings(
    tenant: Tenant, actor: Actor, check: Callable[[Recording, dict[str, Any]], None] | None = None, **settings: Any
) -> None:
    """`check` sees the changes first. Interfaces come through `adjustments.settings`, which guards them with it."""
    actor.require(Permission.MANAGE)
    settings = _cleaned(settings)
    with recording(tenant, actor, "tenant.change", only_if_written=True) as write:
        changes = {name: value for name, value in settings.items() if value != getattr(tenant, name)}
        if "currency" in changes and has_amounts(tenant):
            raise Refused("The currency is fixed once a tenant has usage, a posting or an invoice.")
        if "time_zone" in changes and has_usage(tenant):
            raise Refused("The time zone is fixed once a tenant has usage.")
        if changes:
            if check:
                check(write, changes)
            Tenant.objects.filter(pk=tenant.pk).update(**changes)
            tenant.refresh_from_db()
            write.inputs = {"changed": sorted(changes)}
            # Only what changed, so that an edit made behind our back is not adopted along with it.
            write.state = {key: value for key, value in tenant.state().items() if key.split()[1] in changes}


def has_amounts(tenant: Tenant) -> bool:
    return bool(read_heads(tenant).keys() & {"usage", "ledger", "adjustments", "invoices"})


def has_usage(tenant: Tenant) -> bool:
    return bool(read_heads(tenant).keys() & {"usage", "held", "references"})


@functools.cache
def time_zones() -> list[str]:
    return sorted(zoneinfo.available_timezones() - {"localtime"})


def _cleaned(settings: dict[str, Any]) -> dict[str, Any]:
    if unknown := settings.keys() - set(EDITABLE):
        raise TypeError(f"not a tenant setting: {unknown}")
    settings = dict(settings)
    if "name" in settings:
        settings["name"] = required_text(settings["name"], "tenant's name", 200)
    if "currency" in settings:
        settings["currency"] = settings["currency"].strip().upper()
        if not re.fullmatch("[A-Z]{3}", settings["currency"]):
            raise InvalidInput(f"{quoted(settings['currency'])} is not a currency code such as USD.")
    if "time_zone" in settings:
        zones = {zone.lower(): zone for zone in time_zones()}
        if (zone := zones.get(settings["time_zone"].strip().lower())) is None:
            raise InvalidInput(f"{quoted(settings['time_zone'])} is not a time zone such as Europe/Paris.")
        settings["time_zone"] = zone
    if settings.get("strict") and settings.setdefault("single_person", False):
        raise InvalidInput("Strict mode needs a second person, so it cannot go with single-person mode.")
    if settings.get("single_person"):
        settings["strict"] = False
    if (settings.get("approval_threshold_cents") or 0) < 0:
        raise InvalidInput("The approval threshold cannot be negative.")
    if (settings.get("tolerance_cents") or 0) < 0:
        raise InvalidInput("The tolerance cannot be negative. It applies in both directions.")
    if settings.get("fiscal_start", 1) not in range(1, 13):
        raise InvalidInput("The fiscal year starts in a month from 1 to 12.")
    return settings
