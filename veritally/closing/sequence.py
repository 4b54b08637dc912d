"""A month's end as a sequence: which stages are done, and which is next. It only reads."""

from dataclasses import dataclass, replace
from functools import cached_property

from adjustments.models import Request
from adjustments.requests import RequestState, find_request
from adjustments.steps import PlannedStep
from ledger.metering import metered_in
from ledger.periods import Periods
from veritally.closing.entries import expected_bills
from veritally.closing.findings import Item
from veritally.closing.reconciliation import NO_INVOICE, Reconciliation
from veritally.closing.run import Run, posted_runs, waiting_run
from veritally.core.days import add_months
from veritally.core.money import cents_text
from veritally.core.text import counted
from veritally.tenants.models import Tenant


@dataclass(frozen=True)
class Stage:
    name: str
    title: str
    summary: str
    done: bool
    begun: bool = False
    """Someone has acted on it, and so has chosen to go on without the earlier ones."""
    number: int = 0
    next: bool = False

    @property
    def waits(self) -> bool:
        return not self.next


@dataclass(frozen=True)
class MonthEnd:
    tenant: Tenant
    month: str
    items: list[Item]
    """The checklist."""
    run: Run

    @cached_property
    def closed(self) -> bool:
        return Periods(self.tenant).lock().covers(self.month)

    @cached_property
    def bills(self) -> list[Reconciliation]:
        return expected_bills(self.tenant, self.month)

    @cached_property
    def runs(self) -> list[Request]:
        return posted_runs(self.tenant, self.month)

    @cached_property
    def waiting(self) -> RequestState | None:
        request = waiting_run(self.tenant, self.month)
        return find_request(self.tenant, request.seq) if request else None

    @property
    def steps(self) -> list[PlannedStep]:
        return self.waiting.steps if self.waiting else self.run.steps

    @property
    def held(self) -> Item | None:
        return self._open("held")

    def stages(self, *, unsent: bool = False) -> dict[str, Stage]:
        """Those that this tenant has a use for, in order. `unsent` is whether a closed month awaits a batch."""
        stages = [self._usage(), self._invoices(), *self._run(), *self._approval(), self._left()]
        stages += [
            Stage("close", "Close", "It locks the month’s figures.", self.closed, self.closed),
            self._erp(unsent),
        ]
        start = max((place for place, stage in enumerate(stages) if stage.begun), default=0)
        due = next((stage for stage in stages[start:] if not stage.done), None)
        reached = stages.index(due) if due else len(stages)  # What follows may yet find something to do.
        return {
            each.name: replace(each, number=place + 1, next=each is due, done=each.done and place < reached)
            for place, each in enumerate(stages)
        }

    def _open(self, name: str) -> Item | None:
        return next((item for item in self.items if item.name == name and not item.done), None)

    def _usage(self) -> Stage:
        metered = [bill.metered for bill in self.bills if bill.metered]
        heard = {bill.provider for bill in self.bills if bill.metered or bill.invoices}
        earlier = metered_in(self.tenant, add_months(self.month, -1))
        silent = sorted(provider for provider, cents in earlier.items() if cents > 0 and provider not in heard)
        said = [f"{_amount(sum(metered))} from {counted(len(metered), 'provider')}." if metered else "No usage yet."]
        said += [f"Nothing yet from {_some(silent)}."] if silent else []
        said += [self.held.detail] if self.held else []
        return Stage("usage", "Usage", " ".join(said), bool(metered or self.bills) and not silent and not self.held)

    def _invoices(self) -> Stage:
        drawn = {step.name for step in self.steps if step.moves}
        lacking = [b.provider for b in self.bills if b.state == NO_INVOICE and f"drawdown {b.provider}" not in drawn]
        count, total = sum(len(bill.invoices) for bill in self.bills), sum(bill.total for bill in self.bills)
        said = [f"{counted(count, 'invoice')} for {_amount(total)}."] if count else []
        said += [f"None yet from {_some(lacking)}."] if lacking else []
        summary = " ".join(said) or ("None is awaited." if self.bills else "None yet.")
        return Stage("invoices", "Invoices", summary, bool(self.bills) and not lacking, begun=bool(count))

    def _run(self) -> list[Stage]:
        run, begun = self.run, bool(self.runs or self.waiting)
        if not (run.standing or run.plan or begun):
            return []
        if self.waiting:
            summary = "Sent for approval."
        elif run.plan:
            steps = counted(sum(bool(step.moves) for step in run.steps), "step")
            summary = f"{_amount(run.amount_cents)}{' more' * begun} to post, in {steps}."
        else:
            posted = _amount(sum(each.amount_cents for each in self.runs))
            summary = f"{posted} is posted, and nothing is left." if self.runs else "Nothing to post."
        if notes := 0 if self.waiting else sum(bool(step.note) for step in run.steps):
            summary += f" {counted(notes, 'step has', 'steps have')} a note."
        done = bool(self.waiting) or (not run.plan and not run.failed and bool(begun or self.bills))
        return [Stage("run", "Month-end run", summary, done, begun=begun)]

    def _approval(self) -> list[Stage]:
        if waiting := self._open("approvals"):
            return [Stage("approval", "Approval", waiting.detail, False, begun=bool(self.waiting))]
        if self.tenant.single_person or not (self.run.plan or self.runs):
            return []
        summary = "A second person approves the run." if self.run.plan else "Nothing is waiting."
        return [Stage("approval", "Approval", summary, not self.run.plan)]

    def _left(self) -> Stage:
        count = sum(len(item.findings) or 1 for item in self.items if item.state == "open")
        summary = f"{counted(count, 'item is', 'items are')} open." if count else "Nothing stops the close."
        if review := sum(len(item.findings) for item in self.items if item.state == "review"):
            summary += f" {counted(review, 'item is', 'items are')} marked for review."
        return Stage("left", "Checklist", summary, not count)

    def _erp(self, unsent: bool) -> Stage:
        summary = "The month’s journal, for your ERP." if self.closed else "It follows the close."
        return Stage("erp", "ERP file", summary, self.closed and not unsent)


def _amount(cents: int) -> str:
    return cents_text(cents, grouped=True)


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if names[5:] else "")
