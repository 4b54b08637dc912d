"""A FOCUS cloud bill. Only its generative-AI rows are booked, unless the user chooses services.

A commitment, such as a reservation, is paid for at one time and used at another. Its rows cost their EffectiveCost.
What one bills beyond that is prepaid, and what it bills short of that was prepaid before. The charge's detail keeps the
difference, under a key for each commitment so that rows can be summed.
"""

import re
from collections.abc import Mapping, Set
from datetime import UTC
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from veritally.core.hashing import fingerprint
from veritally.formats.charges import CORRECTION, Charge, Findings, Skipped
from veritally.formats.columns import CellError, Cells, Columns, is_blank
from veritally.formats.dates import day_and_instant
from veritally.formats.format import RowReader, TableFormat, bucket_period, priced, required_moment
from veritally.formats.own_values import folded, tagged
from veritally.formats.providers import canonical_provider
from veritally.formats.services import ServiceChoice, is_generative
from veritally.formats.vendors import bills

PREPAID_KEY = "commitment "

_ID = "CommitmentDiscountId"
_SERVICE = ("ServiceName", "ServiceCategory", "ServiceSubcategory", "ChargeDescription")
_LITELLM_TAGS = {"model_group", "custom_llm_provider"}
_DIMENSIONS = ("SubAccountId", "BillingAccountId", "SkuId", "ResourceId", "RegionId", "ChargeCategory")
_AMORTISED = (
    "It has commitments. Their use is booked as spend at its effective cost, and the month-end run holds their "
    "purchases as prepaid."
)


class _Service(NamedTuple):
    name: str
    is_generative: bool


def prepaid_in(detail: Mapping[str, Any] | None) -> dict[tuple[str, str], int]:
    """The nanos that a charge adds to what is prepaid, by currency and commitment."""
    keys = [key for key in detail or () if key.startswith(PREPAID_KEY)]
    return {(currency, name): (detail or {})[key] for key in keys for _, currency, name in [key.split(" ", 2)]}


class _Commitments:
    def __init__(self, columns: Columns) -> None:
        self._columns, self._effective = columns, columns.amount("EffectiveCost")
        self.id, self._category, self._status = (
            columns.text(name, blank="null") for name in (_ID, "ChargeCategory", "CommitmentDiscountStatus")
        )

    def amortised(self, cells: Cells, name: str, currency: str, billed: int) -> tuple[int, dict[str, Any] | None]:
        """The row's spend, and its detail. Tax and credits are spend as billed."""
        category, status = ((read(cells) or "").lower() for read in (self._category, self._status))
        if category not in ("purchase", "usage") and status not in ("used", "unused"):
            return billed, None
        spend = priced(self._effective(cells), currency, currency)[1]
        if spend is None or spend == billed:
            return billed, None
        return spend, {f"{PREPAID_KEY}{currency} {name}": billed - spend}

    def service(self, name: str, own: _Service) -> _Service:
        """The service under which all of a commitment's rows are booked, or left out."""
        return self._services.get(name, own)

    @cached_property
    def _services(self) -> dict[str, _Service]:
        """Of those that its rows name: one chosen to be booked, else one left out by choice, else one that is AI."""
        columns = self._columns
        found = {name: columns.header[index] for name in (_ID, *_SERVICE) if (index := columns.find(name)) is not None}
        choice = ServiceChoice(Columns([], columns.conventions, Findings()))  # Its totals are not the file's.
        ranked: dict[str, tuple[tuple[bool, bool, bool], _Service]] = {}
        for cells in columns.all_rows(list(found.values())):
            if is_blank(cells[0]):
                continue
            row = {name: cell.strip() for name, cell in zip(found, cells, strict=True) if not is_blank(cell)}
            texts = [row.get(name, "") for name in _SERVICE]
            service = _Service(texts[0] or bills.NO_SERVICE, is_generative(*texts))
            booked = not choice.why_skipped(service.name, "", 0, by_default=service.is_generative)
            candidate = ((choice.is_chosen(service.name), booked, service.is_generative), service)
            ranked[row[_ID]] = max(candidate, ranked.get(row[_ID], candidate))
        return {name: service for name, (_, service) in ranked.items()}


def _claims(keys: Set[str]) -> bool:
    return bool(keys & {"billedcost", "effectivecost"} and keys & {"chargeperiodstart", "billingperiodstart"})


def _reader(columns: Columns) -> RowReader:
    columns.require("BilledCost")
    columns.require("ServiceName")
    start, end = required_moment(columns, "ChargePeriodStart"), columns.moment("ChargePeriodEnd")
    billing_start, cost = columns.moment("BillingPeriodStart"), columns.amount("BilledCost")
    read_tags, services, commitments = columns.nested("Tags"), ServiceChoice(columns), _Commitments(columns)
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
        chosen_as, spend, detail = name, nanos, None
        if commitment := commitments.id(cells):
            chosen_as, generative = commitments.service(commitment, _Service(name, generative))
            spend, detail = commitments.amortised(cells, commitment, code, nanos)
        if reason := services.why_skipped(chosen_as, code, nanos, by_default=generative):
            return Skipped(reason, day)
        if detail:
            columns.findings.note("commitments", _AMORTISED)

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
        gl = folded(None, tagged(columns.conventions.segments, tags))
        return Charge(
            line, day, at, identity, True, billed_by, model, agent, owner, gl, code, spend, item=item, detail=detail
        )

    return read


@lru_cache(maxsize=256)
def _billed_by(issuer: str | None, provider: str | None) -> str:
    """Whoever issues the invoice, but a cloud's regional company counts as the cloud."""
    cloud = re.match("amazon|aws|microsoft|google", (issuer or "").lower())
    return canonical_provider(cloud[0] if cloud else issuer or provider)


FORMAT = TableFormat("focus", "FOCUS cloud bill", "focus", _claims, _reader, is_bill=True)
