"""The kind of a posted adjustment or move, for reports. It is its request's, or that of the request it reverses."""

from collections.abc import Callable

from django.db.models import Q

from adjustments.kinds.base import RequestKind, every_kind, kind_named
from adjustments.kinds.reversal import ReversalKind
from adjustments.models import Adjustment, Move, Request, Step
from adjustments.requests import requests_about
from adjustments.steps import sort_of
from veritally.tenants.models import Tenant


def of_kinds(tenant: Tenant, test: Callable[[RequestKind], bool]) -> Q:
    """Selects the adjustments or moves whose kind passes the test."""
    names = [name for name, kind in every_kind().items() if test(kind)]
    return Q(request__in=requests_about(tenant, names).values("seq"))


class PostedKinds:
    """Reads every request's kind when first asked, and again only for a request made since."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant, self._names = tenant, dict[int, str]()
        self._steps = dict[int, str]()

    def label_of(self, move: Move) -> str:
        """That of its kind or, within a month-end run, of its step: "Accrual", "Contract"."""
        if not (kind := self.of(move)).has_steps:
            return kind.label
        if move.adjustment not in self._steps:
            steps = Step.of(self._tenant).filter(decision=move.decision)
            self._steps |= steps.values_list("adjustment", "name")
        return sort_of(self._steps.get(move.adjustment)).replace("-", " ").title() or kind.label

    def of(self, row: Adjustment | Move) -> RequestKind:
        if row.request not in self._names:
            requests = Request.of(self._tenant)
            self._names |= requests.values_list("seq", "kind")
            # Apart, since reading a column that is stored after a long plan means reading the plan.
            for seq, original in requests.filter(kind=ReversalKind.name).values_list("seq", "reverses"):
                self._names[seq] = self._names.get(original or 0, ReversalKind.name)
        return kind_named(self._names.setdefault(row.request, "adjustment"))
