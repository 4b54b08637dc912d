"""A FOCUS cloud bill. Only its generative-AI rows are booked, unless the user chooses services."""

import re
from collections.abc import Set
from datetime import UTC
from functools import lru_cache

from veritally.core.hashing import fingerprint
from veritally.formats.charges import CORRECTION, Charge, Skipped
from veritally.formats.columns import CellError, Cells, Columns
from veritally.formats.dates import day_and_instant
from veritally.formats.format import RowReader, TableFormat, bucket_period, priced, required_moment
from veritally.formats.providers import canonical_provider
from veritally.formats.services import ServiceChoice, is_generative
from veritally.formats.vendors import bills

_LITELLM_TAGS = {"model_group", "custom_llm_provider"}
_DIMENSIONS = ("SubAccountId", "BillingAccountId", "SkuId", "ResourceId", "RegionId", "ChargeCategory")


def _claims(keys: Set[str]) -> bool:
    return bool(keys & {"billedcost", "effectivecost"} and keys & {"chargeperiodstart", "billingperiodstart"})


def _reader(columns: Columns) -> RowReader:
    columns.require("BilledCost")
    columns.require("ServiceName")
    start, end = required_moment(columns, "ChargePeriodStart"), columns.moment("ChargePeriodEnd")
    billing_start, cost = columns.moment("BillingPeriodStart"), columns.amount("BilledCost")
    read_tags, services = columns.nested("Tags"), ServiceChoice(columns)
    currency, read_service, category, subcategory, description, charge_class, account, resource, principal = (
        columns.text(name, blank="null")
        for name in (
            "BillingCurrency", "ServiceName", "ServiceCategory", "ServiceSubcategory", "ChargeDescription",
            "ChargeClass", "SubAccountName", "ResourceName", "PrincipalId",
        )
    )  # fmt: skip
    issuer, provider = (
        columns.text(*names, blank="null")
        for names in (("InvoiceIssuerName",), ("ProviderName", "ServiceProviderName"))
    )
    dimensions = [columns.text(name, blank="null") for name in _DIMENSIONS]
    if columns.find("BillingCurrency") is None:
        columns.findings.note(
            "currency_assumed", f"It has no BillingCurrency column, and was read as {columns.conventions.currency}."
        )

    def read(line: int, cells: Cells) -> Charge | Skipped:
        day, at, when = bucket_period(start(cells), end(cells))
        code, nanos = priced(cost(cells), currency(cells), columns.conventions.currency)
        if nanos is None:
            raise columns.empty("BilledCost")
        name, item = read_service(cells) or bills.NO_SERVICE, description(cells)
        generative = is_generative(name, category(cells) or "", subcategory(cells) or "", item or "")
        if reason := services.why_skipped(name, code, nanos, by_default=generative):
            return Skipped(reason, day)

        tags = bills.plain_tags(read_tags(cells))
        agent = bills.tagged_agent(tags) or account(cells)
        owner = principal(cells) or bills.tagged_principal(tags) or account(cells)
        billed_by, billed = _billed_by(issuer(cells), provider(cells)), billing_start(cells)
        billed_from = billed and day_and_instant(billed, UTC, UTC)[0]
        identity = fingerprint(when, billed_by, name, item, agent, owner, *(each(cells) for each in dimensions))
        if (charge_class(cells) or "").lower() == "correction" or (billed_from or day) > day:
            if billed_from is None:
                raise CellError("BillingPeriodStart", "a correction needs it, to be told from the same on another bill")
            identity = f"{CORRECTION}{billed_from}:{identity}"
        # LiteLLM puts the model in ResourceName, and its own alias for a group of models in ServiceName.
        by_litellm = principal(cells) or tags.keys() & _LITELLM_TAGS or (item and item == resource(cells))
        model = bills.bedrock_model(name) or (resource(cells) if by_litellm else None) or name
        return Charge(line, day, at, identity, True, billed_by, model, agent, owner, None, code, nanos, item=item)

    return read


@lru_cache(maxsize=256)
def _billed_by(issuer: str | None, provider: str | None) -> str:
    """Whoever issues the invoice, but a cloud's regional company counts as the cloud."""
    cloud = re.match("amazon|aws|microsoft|google", (issuer or "").lower())
    return canonical_provider(cloud[0] if cloud else issuer or provider)


FORMAT = TableFormat("focus", "FOCUS cloud bill", "focus", _claims, _reader, is_bill=True)
