"""Azure's Cost Analysis downloads, whose columns vary with the grouping, and its usage details and cost exports."""

import re
from collections.abc import Set
from contextlib import suppress
from functools import lru_cache
from typing import Any

from veritally.core.errors import InvalidInput
from veritally.core.hashing import fingerprint
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import Cells, Columns, Reader
from veritally.formats.format import RowReader, TableFormat, priced, required_moment
from veritally.formats.json_text import load_json
from veritally.formats.services import is_generative, names_a_model
from veritally.formats.vendors import bills, periods
from veritally.formats.vendors.bills import Bill, Line
from veritally.formats.vendors.periods import Period

_COST = ("CostInBillingCurrency", "PreTaxCost", "Cost")
_COST_USD = ("CostUSD", "CostInUsd", "PreTaxCostUSD")
_CURRENCY = ("BillingCurrency", "BillingCurrencyCode", "Currency")
_SERVICE = ("MeterCategory", "ServiceName")
_FAMILY = ("MeterSubCategory", "ServiceTier", "ServiceType")
_METER = ("Meter", "MeterName", "ServiceResource", "ProductName", "Product")
_RESOURCE = ("ResourceId", "InstanceId", "Resource", "ResourceName")
_KIND = ("ResourceType", "ConsumedService")

_DATE_KEYS = {"usagedate", "usagedatetime", "billingmonth"}
_GROUPING_KEYS = {
    "servicename", "servicetier", "servicefamily", "meter", "metercategory", "metersubcategory", "resourceid",
    "resourcetype", "resourcelocation", "resourcegroup", "resourcegroupname", "subscriptionid", "subscriptionname",
}  # fmt: skip
_OTHER_TABLES = {"model", "agent", "vendor", "billedcost", "effectivecost"}

# These hold models beside speech, vision or other makers' software.
_MIXED = re.compile(r"cognitive ?services|foundry|azure ai services|machine ?learning|\bsaas\b", re.I)
_OPENAI_OR_NOT = re.compile(r"cognitive ?services|azure ai services", re.I)
_KIND_IN_ID = re.compile(r"/providers/([^/]+/[^/]+)", re.I)
_BEFORE_TOKEN_KIND = re.compile(
    r"(.+?)[ -]+(?:inp|inpt|input|outp|outpt|output|opt|out|in|cached|cchd|cd|batch|prompt|completion|glbl|global|"
    r"regnl|regional|1m|tokens)\b",
    re.I,
)
_TOTAL = re.compile(r"(grand )?total:?", re.I)


def _claims(keys: Set[str]) -> bool:
    if keys & {"costinbillingcurrency", "pretaxcost"}:
        return bool(keys & (_DATE_KEYS | _GROUPING_KEYS)) and "billedcost" not in keys
    if keys & _OTHER_TABLES or not keys & {"cost", "costusd"}:
        return False
    if "metercategory" in keys or {"subscriptionguid", "servicename"} <= keys:
        return "provider" not in keys
    if {"cost", "costusd", "currency"} <= keys:
        return bool(keys & (_DATE_KEYS | _GROUPING_KEYS)) and "provider" not in keys
    others = keys - _DATE_KEYS - _GROUPING_KEYS - {"cost", "costusd", "forecastcost"}
    return bool(keys & _DATE_KEYS) and others == {"currency"}


def _reader(columns: Columns) -> RowReader:
    columns.require(*_COST, *_COST_USD)
    line_of, period_of = _line_reader(columns), _period_reader(columns)
    read_texts = columns.texts(
        _METER, _FAMILY, _RESOURCE, ("ResourceGroupName", "ResourceGroup"), ("SubscriptionName",),
        ("SubscriptionId", "SubscriptionGuid"), ("CostCenter", "DepartmentName"), ("TagKey",), ("TagValue",),
    )  # fmt: skip
    tags_at = columns.find("Tags")
    bill = Bill(columns)
    dated_at = columns.find("UsageDate", "UsageDateTime", "Date", "BillingMonth", "Month")

    def read(number: int, cells: Cells) -> Charge | Skipped:
        if (dated_at is None or not cells[dated_at][:1].isdigit()) and _is_total(cells):
            return bills.TOTAL
        period, line = period_of(cells), line_of(cells)
        if line is None:
            return bills.FORECAST
        if reason := bill.why_skipped(line):
            return Skipped(reason, period.day)
        meter, family, resource, group, subscription, subscription_id, department, key, value = read_texts(cells)
        tags = _tags("" if tags_at is None else cells[tags_at]) | bills.plain_tags({key: value} if key else None)
        # Azure changes the letter case of these from one row to the next.
        resource, group = resource and resource.lower(), group and group.lower()
        account = subscription or subscription_id
        agent = bills.tagged_agent(tags) or (resource and resource.rpartition("/")[2]) or group or account
        owner = bills.tagged_principal(tags) or department or account or group
        item = meter or family
        identity = fingerprint(period.when, line.service, item, resource, group, subscription_id, agent, owner)
        model = _model(meter) or (None if line.service == bills.ALL_SERVICES else line.service)
        return Charge(
            number, period.day, None, identity, True, "azure", model, agent, owner, None, line.currency, line.nanos,
            item=item, detail=period.detail(department=department),
        )  # fmt: skip

    return read


def _is_total(cells: Cells) -> bool:
    return any(_TOTAL.fullmatch(cell.strip()) for cell in cells)


def _period_reader(columns: Columns) -> Reader[Period]:
    if title := periods.title_of(columns, "UsageDate", "UsageDateTime", "Date"):
        if columns.find("Quantity", "UsageQuantity") is None:
            return periods.day_or_month_reader(columns, title)
        moment = required_moment(columns, title)  # Usage details are always by day.
        return lambda cells: periods.day_of(moment(cells))
    if title := periods.title_of(columns, "BillingMonth", "Month"):
        return periods.month_reader(columns, title)
    period = periods.period_of_file(columns)
    return lambda cells: period


def _amount_reader(columns: Columns) -> Reader[tuple[str, int] | None]:
    """The amount as billed, unless the books are in dollars and Azure has converted it. `Currency` is the former's."""
    billed, dollars, currency = columns.amount(*_COST), columns.amount(*_COST_USD), columns.text(*_CURRENCY)
    books, stated = columns.conventions.currency, columns.find(*_CURRENCY) is not None
    if not stated and columns.find(*_COST_USD) is None:
        columns.findings.note("currency_assumed", f"It has no Currency column, and was read as {books}.")

    def read(cells: Cells) -> tuple[str, int] | None:
        code, nanos = priced(billed(cells), currency(cells), books)
        usd, converted = priced(dollars(cells), "USD", "USD")
        if converted is not None and (nanos is None or not currency(cells) or (converted and code != books == usd)):
            return usd, converted
        return None if nanos is None else (code, nanos)

    return read


def _line_reader(columns: Columns) -> Reader[Line | None]:
    """Gives None for a forecast."""
    amount, read_texts = _amount_reader(columns), columns.texts(_SERVICE, _FAMILY, _METER, _KIND, _RESOURCE)
    forecast = columns.text("ForecastCost", "ForecastCostUSD")
    shows_services = columns.find(*_SERVICE, *_FAMILY, *_METER, *_KIND, "ResourceId") is not None

    def read(cells: Cells) -> Line | None:
        if (found := amount(cells)) is None:
            if forecast(cells):
                return None
            raise columns.empty(*_COST, *_COST_USD)
        service, is_ai = _service(*read_texts(cells)) if shows_services else (bills.ALL_SERVICES, None)
        return Line(service, *found, is_ai)

    return read


@lru_cache(maxsize=4096)
def _service(
    service: str | None, family: str | None, meter: str | None, kind: str | None, resource: str | None
) -> tuple[str, bool | None]:
    """Its name, and whether it is generative AI. A resource's own name proves nothing."""
    in_id = _KIND_IN_ID.search(resource or "")
    kind = (kind or (in_id[1] if in_id else "")).lower()
    name, described = service or family or kind or meter or bills.NO_SERVICE, f"{family or ''} {meter or ''}".strip()
    if is_generative(service or family or ""):
        return name, True
    if not described:
        return name, None if _OPENAI_OR_NOT.search(name) else False
    may_be = not (service or kind) or bool(_MIXED.search(service or kind))
    return name, may_be and names_a_model(described)


@lru_cache(maxsize=4096)
def _model(meter: str | None) -> str | None:
    """`gpt 4o 1120 Inp glbl Tokens` is gpt-4o-1120. The meters of GPT-5 leave out its name."""
    found = _BEFORE_TOKEN_KIND.match(meter or "")
    return re.sub(r"^(?=5\b)", "gpt-", "-".join(found[1].lower().split())) if found else None


@lru_cache(maxsize=4096)
def _tags(text: str) -> dict[str, Any]:
    """Some exports leave out the braces. The portal's list of texts is not read."""
    with suppress(InvalidInput):
        return bills.plain_tags(load_json(text if text.startswith("{") else f"{{{text}}}"))
    return {}


FORMAT = TableFormat("azure", "Azure cost analysis or export", "azure", _claims, _reader, is_bill=True)
