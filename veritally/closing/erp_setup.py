"""How a tenant's ERP takes our journals: from when, in what form, and under which accounts, columns and vendors."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from django.db.models import QuerySet

from adjustments.guarding import guard, may_wait
from adjustments.kinds.base import Terms, register
from adjustments.kinds.guarded import Effect
from adjustments.settings import LabellingKind
from ledger.accounts import Chart
from ledger.models import Account, Segment
from veritally.closing.erp_layouts import ANY_SEGMENT, INTACCT_JOURNAL, LAYOUTS
from veritally.closing.invoices import parse_provider
from veritally.closing.models import Batch, BatchWithdrawal, ErpSetup
from veritally.core.codings import value_at
from veritally.core.days import parse_month
from veritally.core.errors import InvalidInput, Refused
from veritally.core.text import printable, quoted, required_text
from veritally.decisions.services import recording
from veritally.reports.writers.csv_writer import runs_as_formula
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

DATE_ORDERS = {"mdy": "%m/%d/%Y", "dmy": "%d/%m/%Y", "ymd": "%Y-%m-%d", "named": "%d %b %Y"}
NO_COLUMN = "none"
SETTINGS = {
    "start": "first month",
    "date_order": "date order",
    "tax_rate": "Xero tax rate",
    "subsidiary": "NetSuite subsidiary",
    "netsuite_by_name": "NetSuite accounts by name",
    "netsuite_currency": "NetSuite currency",
    "intacct_journal": "Sage Intacct journal",
}

Mappings = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Setup:
    start: str | None = None
    """The first usage month that the ERP takes from us. What came before is expensed there already."""
    date_order: str | None = None
    """With none, each ERP's usual order."""
    tax_rate: str = "Tax Exempt"
    subsidiary: str | None = None
    netsuite_by_name: bool = False
    netsuite_currency: str | None = None
    """As the NetSuite account spells it. With none, the ISO code."""
    intacct_journal: str = INTACCT_JOURNAL
    mapping: dict[str, dict[str, str]] = field(default_factory=dict)
    """By our code, the ERP's `code` and `name` where they differ from ours."""
    segments: dict[str, dict[str, str]] = field(default_factory=dict)
    """By key: a column under an ERP's name, the `default` value's code, and the `category` that Xero calls it."""
    vendors: dict[str, dict[str, str]] = field(default_factory=dict)
    """By provider, the ERP's `name` for it."""

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SETTINGS}

    def mapped(self, account: Account) -> tuple[str, str]:
        theirs = self.mapping.get(account.code, {})
        return theirs.get("code", account.code), theirs.get("name", account.name)

    def vendor(self, provider: str) -> str:
        """It is never guessed, since an ERP refuses a name that it does not know."""
        return self.vendors.get(provider, {}).get("name", "")

    def of_segment(self, segment: Segment, part: str) -> str:
        return self.segments.get(segment.key, {}).get(part, "")

    def columns(self, erp: str, segments: Sequence[Segment]) -> dict[str, str]:
        """The key of the segment in each of the ERP's columns: as it was set, or else as its key suggests."""
        chosen = {segment.key: self.of_segment(segment, erp) for segment in segments}
        placed = {column: key for key, column in chosen.items() if column not in ("", NO_COLUMN)}
        for column, usual in LAYOUTS[erp].segment_columns.items():
            free = [key for key in chosen if not chosen[key] and key not in placed.values()]
            if fitting := [key for wanted in usual for key in free if wanted in (key, ANY_SEGMENT)]:
                placed.setdefault(column, fitting[0])
        return placed

    def column_of(self, erp: str, segment: Segment, segments: Sequence[Segment]) -> str:
        return next((column for column, key in self.columns(erp, segments).items() if key == segment.key), NO_COLUMN)


def current_setup(tenant: Tenant) -> Setup:
    latest = ErpSetup.of(tenant).order_by("-seq").first()
    return Setup(**json.loads(latest.document)) if latest else Setup()


def active_batches(tenant: Tenant) -> QuerySet[Batch]:
    return Batch.of(tenant).exclude(seq__in=BatchWithdrawal.of(tenant).values("batch")).order_by("seq")


def change_setup(
    tenant: Tenant,
    actor: Actor,
    *,
    accounts: Mappings | None = None,
    segments: Mappings | None = None,
    vendors: Mappings | None = None,
    **settings: Any,
) -> Setup:
    """Empty text puts a setting, or a part of a mapping, back to its default. Batches keep theirs."""
    actor.require(Permission.MANAGE)
    with may_wait(tenant), recording(tenant, actor, "erp.change", only_if_written=True) as write:
        before = current_setup(tenant)
        terms = {"accounts": accounts or {}, "segments": segments or {}, "vendors": vendors or {}, "settings": settings}
        after = _changed(tenant, before, terms)
        if after != before:
            if replace(after, date_order=before.date_order, tax_rate=before.tax_rate) != before:
                guard(write, ErpChangeKind, _differences(before, after))
            write.inputs = asdict(after)
            write.add(ErpSetup, [{"document": json.dumps(write.inputs, ensure_ascii=False)}])
    return after


@register
class ErpChangeKind(LabellingKind):
    """Its terms hold only what differs, so an approval leaves alone whatever else has changed since."""

    name = "erp-change"
    label = "ERP Change"

    def effect(self, tenant: Tenant, terms: Terms) -> Effect:
        before, chart = current_setup(tenant), Chart(tenant)
        after = _changed(tenant, before, terms)
        changes = [
            f"{account.label} goes to {' '.join(after.mapped(account))}, not {' '.join(before.mapped(account))}"
            for account in map(chart.get, terms["accounts"])
        ] + [
            f"{SETTINGS[name]} from {_worded(getattr(before, name))} to {_worded(getattr(after, name))}"
            for name in terms["settings"]
        ]
        was, now = described(before, chart), described(after, chart)
        changes += [
            f"{label} from {was.get(label, 'none')} to {now.get(label, 'none')}"
            for label in was | now
            if was.get(label) != now.get(label)
        ]
        return Effect(f"Change the ERP set-up: {'; '.join(changes) or 'what is the default now is fixed'}.")

    def lost_to(self, tenant: Tenant, new: Segment) -> list[str]:
        """A key may have a better claim to a usual column than the segment that is in it."""
        setup, chart = current_setup(tenant), Chart(tenant)
        codings = chart.codings()
        return [
            f"{segment.name}'s column in {layout.title} from {was} to {now}"
            for segment in chart.segments
            if setup.of_segment(segment, "default") or any(value_at(coding, segment.place) for coding in codings)
            for erp, layout in LAYOUTS.items()
            if (was := setup.column_of(erp, segment, chart.segments))
            != (now := setup.column_of(erp, segment, [*chart.segments, new]))
        ]

    def stand_in(self, tenant: Tenant, segment: Segment) -> str:
        return current_setup(tenant).of_segment(segment, "default")

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        mappings = {name: terms.get(name) for name in ("accounts", "segments", "vendors")}
        change_setup(tenant, actor, **mappings, **terms["settings"])


def described(setup: Setup, chart: Chart) -> dict[str, str]:
    """Where segments and vendors go, in words. A column that one segment takes from another shows under both."""
    facts = {}
    for segment in chart.segments:
        for erp, layout in LAYOUTS.items():
            facts[f"{segment.name}'s column in {layout.title}"] = setup.column_of(erp, segment, chart.segments)
        facts[f"{segment.name}'s tracking category in Xero"] = setup.of_segment(segment, "category") or segment.name
        facts[f"{segment.name} of lines without one"] = setup.of_segment(segment, "default") or "none"
    return facts | {f"ERP's vendor for {provider}": setup.vendor(provider) for provider in setup.vendors}


def _changed(tenant: Tenant, before: Setup, terms: Terms) -> Setup:
    chart = Chart(tenant)
    accounts = {
        chart.get(account).code: {part: _text(text, f"ERP's account {part}") for part, text in given.items()}
        for account, given in terms["accounts"].items()
    }
    segments = {
        segment.key: {part: _segment_part(chart, segment, part, text) for part, text in given.items()}
        for name, given in terms.get("segments", {}).items()
        for segment in [chart.segment(name)]
    }
    vendors = {
        parse_provider(tenant, provider): {"name": _text(given["name"], "vendor's name")}
        for provider, given in terms.get("vendors", {}).items()
    }
    after = replace(
        before,
        **{name: _setting(name, value) for name, value in terms["settings"].items()},
        mapping=_merged(before.mapping, accounts),
        segments=_merged(before.segments, segments),
        vendors=_merged(before.vendors, vendors),
    )
    if after.start != before.start and active_batches(tenant).exists():
        raise Refused("The first month is fixed once a batch is made. Withdraw the batches to change it.")
    for erp, layout in LAYOUTS.items():
        for column in layout.segment_columns:
            if len(names := [each.name for each in chart.segments if after.of_segment(each, erp) == column]) > 1:
                raise InvalidInput(f"{layout.title}'s {column} takes one segment, not {' and '.join(names)}.")
    return after


def _merged(stored: Mappings, given: Mappings) -> dict[str, dict[str, str]]:
    merged = {key: {**stored.get(key, {}), **given.get(key, {})} for key in {**stored, **given}}
    kept = {key: {part: text for part, text in parts.items() if text} for key, parts in merged.items()}
    return {key: parts for key, parts in kept.items() if parts}


def _segment_part(chart: Chart, segment: Segment, part: str, text: str) -> str:
    if part == "category" or not text.strip():
        return _text(text, "tracking category")
    if part == "default":
        return chart.value(segment, text).code
    columns = [*LAYOUTS[part].segment_columns, NO_COLUMN]
    if column := next((each for each in columns if each.casefold() == text.strip().casefold()), None):
        return column
    raise InvalidInput(
        f"A segment's column in {LAYOUTS[part].title} is one of {', '.join(columns)}, not {quoted(text)}."
    )


def _differences(before: Setup, after: Setup) -> Terms:
    """As `change_setup` takes them."""
    return {
        "accounts": _differing(before.mapping, after.mapping),
        "segments": _differing(before.segments, after.segments),
        "vendors": _differing(before.vendors, after.vendors),
        "settings": {name: value or "" for name, value in after.settings.items() if value != getattr(before, name)},
    }


def _differing(before: Mappings, after: Mappings) -> dict[str, dict[str, str]]:
    return {
        key: {part: now.get(part, "") for part in {**was, **now} if was.get(part) != now.get(part)}
        for key in sorted({**before, **after})
        for was, now in [(before.get(key, {}), after.get(key, {}))]
        if was != now
    }


def _worded(value: str | bool | None) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else value or "the default"


def _setting(name: str, value: Any) -> Any:
    if name == "netsuite_by_name":
        return bool(value)
    if not value.strip():
        return getattr(Setup(), name)
    if name == "date_order" and value not in DATE_ORDERS:
        raise InvalidInput(f"The date order is one of {', '.join(DATE_ORDERS)}.")
    return parse_month(value) if name == "start" else _text(value, name.replace("_", " "))


def _text(text: str, what: str) -> str:
    text = required_text(text, what, 200) if text.strip() else ""
    if runs_as_formula(text) or printable(text) != text:
        raise InvalidInput(f"The {what} {quoted(text)} cannot start with =, +, - or @, or hold a control character.")
    return text
