"""Names the month end's kinds of request."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.apps import AppConfig

if TYPE_CHECKING:
    from veritally.tenants.models import Tenant

RECORD_PARTS: dict[str, Callable[["Tenant", str], dict[str, Any] | None]] = {}
"""What the apps above this one add to the record of a month's close, by key."""


class ClosingConfig(AppConfig):
    name = "veritally.closing"
    request_kinds = ("batches", "entries", "erp_setup", "invoices", "reopening", "run_kind", "true_up")
