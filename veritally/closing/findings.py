"""The items of a checklist, what each found, and the waiving of one finding at its amounts."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from adjustments.splits import parse_cents
from ledger.models import PeriodChange
from ledger.periods import Periods
from veritally.core.errors import Refused
from veritally.core.money import cents_from_text, cents_text
from veritally.core.text import quoted
from veritally.tenants.models import Tenant

CHAINS = "chains"
TITLES = {
    CHAINS: "Chains verify",
    "rounding": "Rounding swept",
    "approvals": "No approvals waiting",
    "held": "Nothing held",
    "unallocated": "Unallocated cleared",
    "invoices": "Invoices reconciled",
    "run": "Month-end run posted",
    "contracts": "Contracts tie to their schedules",
    "silent": "No vendor gone silent",
    "accruals": "Accruals invoiced",
}


@dataclass(frozen=True)
class Finding:
    """One thing that can be waived. A close stores these, so the fields are part of the stored format."""

    key: str
    detail: str
    amounts: dict[str, str]
    """By what they are called."""
    provider: str | None = None
    month: str | None = None
    waiver: str | None = None

    @classmethod
    def of(cls, key: str, detail: str, cents: Mapping[str, int]) -> Self:
        return cls(key, detail, {name: cents_text(amount) for name, amount in cents.items()})

    @classmethod
    def about(cls, item: str, provider: str, month: str, fault: str, cents: Mapping[str, int]) -> Self:
        finding = cls.of(f"{item}:{provider}:{month}", f"{provider}, {month}: {fault}.", cents)
        return replace(finding, provider=provider, month=month)


@dataclass(frozen=True)
class Item:
    name: str
    done: bool
    detail: str
    waiver: str | None = None
    """The reasons, once all of it is waived."""
    findings: list[Finding] = field(default_factory=list)
    """A close that was stored without them has only the item's own `detail` and `waiver`."""
    blocks: bool = True

    @classmethod
    def of(cls, name: str, findings: list[Finding], *, blocks: bool = True) -> Self:
        waiver = reasons_of(findings) if all(each.waiver for each in findings) else None
        return cls(name, False, details_of(findings), waiver, findings, blocks)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), findings=[Finding(**each) for each in stored.get("findings", ())])

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def title(self) -> str:
        return TITLES[self.name]

    @property
    def state(self) -> str:
        return "done" if self.done else self.state_of(self)

    def state_of(self, part: "Finding | Item") -> str:
        return "waived" if part.waiver else "open" if self.blocks else "review"

    @property
    def unwaived(self) -> list[Finding]:
        return [each for each in self.findings if not each.waiver]


def details_of(findings: Sequence[Finding]) -> str:
    more = f" And {len(findings) - 10:,} more." if findings[10:] else ""
    return " ".join(each.detail for each in findings[:10]) + more


def reasons_of(findings: Iterable[Finding]) -> str | None:
    return "; ".join(dict.fromkeys(each.waiver for each in findings if each.waiver)) or None


def with_waivers(items: Sequence[Item], month: str, reasons: Mapping[str, str]) -> list[Item]:
    """A reason is for one finding by its key, or else for all of an item by its name.

    The key may leave out the month being closed, and may end in `=AMOUNT`, to hold only at that amount.
    """
    found = {each.key: each for item in items for each in item.findings}
    own = {_named(found, month, name).key: reason for name, reason in reasons.items() if name not in TITLES}

    def waived(item: Item) -> Item:
        findings = [replace(each, waiver=own.get(each.key) or reasons.get(item.name)) for each in item.findings]
        return Item.of(item.name, findings, blocks=item.blocks)

    return [waived(item) if item.findings else item for item in items]


def _named(found: Mapping[str, Finding], month: str, name: str) -> Finding:
    def find(key: str) -> Finding | None:
        return found.get(key) or found.get(f"{key}:{month}")

    if finding := find(name):
        return finding
    key, _, typed = name.rpartition("=")
    if not (finding := find(key)):
        raise Refused(
            f"Nothing called {quoted(key or name)} is open. These are: {', '.join(found) or 'none'}.", code="not_open"
        )
    given, now = (
        [parse_cents(text, None) for text in typed.split("+")],
        list(map(cents_from_text, finding.amounts.values())),
    )
    if sorted(map(abs, given)) != sorted(map(abs, now)):  # The checklist's sentences give them without a sign.
        raise Refused(f"The waiver is for {typed}, so nothing was stored. {finding.detail}", code="amount_differs")
    return finding


def waived_before(tenant: Tenant) -> Callable[[Finding], bool]:
    """Tests whether a close that still stands waived a finding, at these very amounts."""
    closes = PeriodChange.of(tenant).filter(seq__in=[close.seq for close in Periods(tenant).closes]).order_by("seq")
    amounts = {
        each.key: each.amounts
        for record in closes.values_list("record", flat=True)
        for item in json.loads(record or "{}").get("checklist", ())
        for each in Item.from_json(item).findings
        if each.waiver
    }
    return lambda finding: amounts.get(finding.key) == finding.amounts
