"""Which months are closed, and so on which day a posting lands."""

from dataclasses import dataclass
from datetime import date, timedelta

from ledger.models import PeriodChange
from veritally.core.days import last_day
from veritally.decisions.services import Recording
from veritally.tenants.models import Tenant


@dataclass(frozen=True)
class Lock:
    through: date | None = None

    def covers(self, month: str) -> bool:
        return self.through is not None and last_day(month) <= self.through

    @property
    def first_open_day(self) -> str:
        """ISO text, which is empty while nothing is closed, so that `max` with any day gives its posting date."""
        return (self.through + timedelta(days=1)).isoformat() if self.through else ""


class Periods:
    """A tenant's closes and reopenings. Months close in order and reopen in reverse, like a stack."""

    def __init__(self, tenant: Tenant) -> None:
        self.changes = list(PeriodChange.of(tenant).defer("record").order_by("seq"))
        self.closes: list[PeriodChange] = []
        for change in self.changes:
            self.closes = [*self.closes, change] if change.kind == PeriodChange.Kind.CLOSE else self.closes[:-1]

    @property
    def latest(self) -> PeriodChange | None:
        return self.closes[-1] if self.closes else None

    def lock(self, *, before_decision: int | None = None) -> Lock:
        """As it is now, or as it was when that decision row was written."""
        earlier = [c for c in self.changes if before_decision is None or c.decision < before_decision]
        return Lock(earlier[-1].closed_through if earlier else None)

    def close_of(self, month: str) -> PeriodChange | None:
        """The close that locks this month. A month without spend is locked by a later month's."""
        return next((close for close in self.closes if close.month >= month), None)


def lock_in(write: Recording) -> Lock:
    return Periods(write.tenant).lock() if PeriodChange.book in write.books else Lock()


def reopen_latest(write: Recording, reason: str) -> None:
    *earlier, latest = Periods(write.tenant).closes
    change = {
        "kind": PeriodChange.Kind.REOPENING.value,
        "month": latest.month,
        "closed_through": earlier[-1].closed_through if earlier else None,
        "record": None,
        "reason": reason,
    }
    write.add(PeriodChange, [change | {"made_by": write.actor.label, "made_at": write.now}])
