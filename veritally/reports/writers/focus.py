"""The spend as FOCUS 1.0 cost rows, for FinOps tools."""

import json
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Any

from ledger.accounts import Chart
from ledger.metering import CREDITS, TAX
from ledger.models import USAGE_SOURCE
from veritally.core.codings import account_of
from veritally.core.days import add_months, first_day, month_of
from veritally.reports.filters import Filters
from veritally.reports.sides import Sides
from veritally.reports.table import Column, Kind, Table
from veritally.tenants.reader import Reader

_COSTS = ("BilledCost", "EffectiveCost", "ContractedCost", "ListCost")
_TEXTS = (
    "BillingAccountId", "BillingAccountName", "BillingCurrency", "BillingPeriodStart", "BillingPeriodEnd",
    "ChargePeriodStart", "ChargePeriodEnd", "ChargeCategory", "ChargeClass", "ChargeDescription", "ChargeFrequency",
    "InvoiceIssuerName", "ProviderName", "PublisherName", "PricingQuantity", "PricingUnit", "ServiceCategory",
    "ServiceName", "SkuId", "Tags", "x_Account", "x_AccountName", "x_Entry",
)  # fmt: skip


def focus_table(reader: Reader, filters: Filters) -> Table:
    """A row for each ledger entry, and a pair that nets to zero for each reclassified part of one."""
    chart, texts = Chart(reader.tenant), list(_TEXTS)
    for segment in chart.segments:
        title = "x_" + "".join(map(str.capitalize, segment.key.split("_")))
        texts.append(f"{title}{segment.place}" if title in texts else title)
    columns = [*(Column(title, Kind.MONEY) for title in _COSTS), *map(Column, texts)]
    return Table("FOCUS", columns, _rows(reader, chart, filters.of_balances))


def _rows(reader: Reader, chart: Chart, filters: Filters) -> Iterator[tuple[Any, ...]]:
    sides = Sides(reader, filters)

    @cache
    def instant(day: date) -> str:
        return f"{datetime.combine(day, time(), reader.tenant.zone).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"

    def row(of: Any, day: date, category: str, what: str, coding: str, cents: int, reference: str) -> tuple[Any, ...]:
        month, usage = month_of(of.ts), category == "Usage"
        tags = {name: value for name in ("agent", "principal") if (value := getattr(of, name))}
        tenant, account, values = reader.tenant, account_of(coding), chart.values_of(coding)
        tags |= {key: code for key, code in values.items() if code}
        sku = of.model or (of.provider if usage else None)  # Usage must have one.
        return (
            *[cents] * len(_COSTS), tenant.chain_id, tenant.name, tenant.currency, instant(first_day(month)),
            instant(first_day(add_months(month, 1))), instant(day), instant(day + timedelta(days=1)), category,
            "Correction" if month_of(day) != month else None, what, "Usage-Based" if usage else "One-Time",
            *[of.provider] * 3, *(("1.0", "Count") if usage else (None, None)), "AI and Machine Learning",
            "Generative AI", sku, json.dumps(tags, ensure_ascii=False) if tags else None, account,
            chart.accounts[account].name, reference, *values.values(),
        )  # fmt: skip

    for entry in filters.entries(reader).filter(sides.on("account")).order_by("seq").iterator():
        if entry.source == USAGE_SOURCE:
            category, what = "Usage", f"Usage of {entry.model or entry.provider}"
        else:
            category = {TAX: "Tax", CREDITS: "Credit"}.get(entry.policy or "", "Adjustment")
            what = (entry.policy or entry.source).capitalize()
        yield row(entry, entry.usage_day, category, what, entry.account, entry.amount_cents, f"L{entry.seq}")
    for move in filters.moves(reader).filter(position__isnull=False).order_by("seq").iterator():
        what = f"Reclassification of {move.month} from {move.from_account} to {move.to_account}"
        for account, cents in ((move.to_account, move.amount_cents), (move.from_account, -move.amount_cents)):
            if account in sides:
                yield row(move, move.ts, "Adjustment", what, account, cents, f"A{move.adjustment}")
