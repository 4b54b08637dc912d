"""What every kind of request can decide for itself, and the register of kinds.

To add one, subclass `RequestKind` under `@register`, list the module in its app's `request_kinds`, and call `submit`.
"""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from django.apps import apps

from adjustments.models import Request
from adjustments.planning import PlannedMove, amount_of, plan_digest
from adjustments.posting import post_moves
from adjustments.steps import steps_in
from ledger.accounts import Chart
from veritally.core.errors import Refused
from veritally.core.money import cents_text
from veritally.decisions.services import Recording
from veritally.policies.rules import Rule
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor

if TYPE_CHECKING:
    from adjustments.requests import RequestState

Terms = dict[str, Any]
"""What was asked for, as the request stores it."""
Plan = Sequence[PlannedMove]

ASK_AGAIN = "Reject the request, and make a new one."


class RequestKind:
    """As it is, a kind posts its plan to the adjustments chain, and is reversed by the same moves the other way."""

    name: str
    """Stored with each request, and as the action of its decision row."""
    reclassifies = False
    """It moves spend between expense accounts."""
    mirrored = False
    """It copies what accounts payable booked in the ERP, and so never goes back there."""
    has_steps = False
    """Its moves are of several sorts, so ask each for its position, its accounts or its step."""
    sized_by_plan = True
    """False where it changes more than its moves show, so that no threshold lets it or its reversal through."""
    irreversible: str | None = None
    """Why it cannot be reversed, to follow "Request 7"."""
    verb, approved = "post", "Approved and posted."
    preview_differs = "The journal is no longer the one you previewed. Check it again."

    @property
    def label(self) -> str:
        return self.name.replace("-", " ").title()

    def describe(self, request: Request, currency: str) -> str:
        terms, amount = request.terms, cents_text(request.amount_cents, grouped=True)
        about = f" for {terms['provider']} in {terms['month']}" if "provider" in terms else ""
        return f"{'an' if self.name[0] in 'aeiou' else 'a'} {self.name} of {amount} {currency}{about}"

    def rules(self, state: "RequestState") -> list[Rule]:
        """Those that it published, or was made to publish. Its terms and its reversal's then have a `rule`."""
        return []

    def plan(self, tenant: Tenant, terms: Terms) -> Plan:
        """The moves that the terms come to now, if it has any. It runs under the tenant lock, and may refuse."""
        return []

    def amount(self, terms: Terms, plan: Plan) -> int:
        steps = steps_in(plan, terms)
        return sum(step.amount_cents for step in steps) if steps else sum(amount_of(plan))

    def as_previewed(self, plan: Plan) -> str:
        """Stands for what a preview shows of the plan."""
        return plan_digest(plan)

    def check(self, tenant: Tenant, terms: Terms, plan: Plan) -> Refused | None:
        """What stands in the way. It is asked when the request is made, while it waits, and when it is approved."""
        return None

    def check_waiting(self, tenant: Tenant, waiting: Sequence["RequestState"]) -> dict[int, Refused]:
        """Further obstacles, by request, that only arise in waiting and are cheaper to find for many at once."""
        return {}

    def post(self, write: Recording, request: Request, plan: Plan) -> None:
        """Carry it out, in the decision row that approves it."""
        post_moves(write, Chart(write.tenant), request.seq, plan)

    def after_approval(self, tenant: Tenant, approver: Actor, request: Request) -> None:
        """Whatever needs a decision row of its own. It commits with the approval, or neither does."""

    def built_upon(self, tenant: Tenant, request: int) -> Refused | None:
        """The refusal to reverse this posted request, if a later one depends on it."""
        return None

    def plan_reversal(self, tenant: Tenant, original: "RequestState") -> Plan:
        return [move._replace(from_account=move.to_account, to_account=move.from_account) for move in original.plan]

    def check_reversal(self, tenant: Tenant, request: int, plan: Plan) -> Refused | None:
        """As `check`, for a plan that reverses this posted request."""
        return self.built_upon(tenant, request)

    def post_reversal(self, write: Recording, request: Request, plan: Plan) -> None:
        post_moves(write, Chart(write.tenant), request.seq, plan)


class _UnknownKind(RequestKind):
    """Books that were edited outside Veritally still show, but nothing posts from a kind without a handler."""

    irreversible = "is of an unknown kind."

    def __init__(self, name: str) -> None:
        self.name = name

    def check(self, tenant: Tenant, terms: Terms, plan: Plan) -> Refused:
        return Refused(f"There is no kind of request called {self.name}.")


_KINDS: dict[str, RequestKind] = {}
_Kind = TypeVar("_Kind", bound=RequestKind)


def register(kind: type[_Kind]) -> type[_Kind]:
    if kind.name in _KINDS:
        raise ValueError(f"Two kinds of request are called {kind.name}.")
    _KINDS[kind.name] = kind()
    return kind


@cache
def every_kind() -> dict[str, RequestKind]:
    """By name. Between them they import most of Veritally, so a command that meets no request loads none."""
    for app in apps.get_app_configs():
        for module in getattr(app, "request_kinds", ()):
            import_module(f"{app.name}.{module}")
    return _KINDS


def kind_named(name: str) -> RequestKind:
    return every_kind().get(name) or _UnknownKind(name)
