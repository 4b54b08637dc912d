"""The fields that a form for held rows asks for."""

from collections.abc import Mapping
from typing import Any

from django import template

from veritally.ingest.held.missing_prices import missing_prices
from veritally.pricing.terms import PRICE_KINDS
from veritally.tenants.models import Tenant

register = template.Library()


@register.simple_tag
def prices_missing(tenant: Tenant, group: Mapping[str, Any], typed: Mapping[str, str]) -> dict[str, Any]:
    kinds, currency = missing_prices(tenant, group["provider"], group["model"], group["lacks"])
    return {"fields": [(kind, PRICE_KINDS[kind], typed.get(kind, "")) for kind in kinds], "currency": currency}
