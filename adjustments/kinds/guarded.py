"""Writes that act at once, unless the tenant is strict, when they wait for a second person as a request.

Subclass `GuardedKind` under `@register`, import the module in its app's `ready()`, and write the service so:

    with may_wait(tenant), recording(tenant, actor, "invoice.void") as write:
        guard(write, VoidKind, {"invoice": seq}, reason=reason)

`may_wait` and `guard` are in `adjustments.guarding`. `may_wait` must be the service's outermost lock. Call `guard`
only where the write has an effect that needs it: before anything is written, or at any point if it is given `effect`.

- Without strict, the write goes on. Its decision row gains `outputs.guarded`, a list of `Effect.as_json()` with the
  `kind` and `"request": null`. By that mark the close lists what one person did alone.
- Under strict, all that the block did is rolled back, a request is stored, and `Waiting` is raised once that has
  committed. Commands, forms and the API each present it in one place. The actor must be a person.
- On approval `carry_out` runs the same service in the approval's transaction, as the requester, with the request's
  number in `Actor.approval`. `guard` then refuses an effect other than the one approved, and the mark names the
  request. A guard of another kind that is met on the way passes, so the sentence must cover all that the write does.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from adjustments.kinds.base import ASK_AGAIN, Plan, RequestKind, Terms
from adjustments.models import Request
from veritally.core.errors import Refused, VeritallyError
from veritally.core.money import cents_text
from veritally.decisions.services import Recording
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Role


class Effect(NamedTuple):
    sentence: str
    """What it does, with the amounts: "Void invoice A-1 of 9,000.00 USD." An approval is bound to these words."""
    cents: int = 0
    months: Sequence[str] = ()
    """The usage months that it bears on. With none, it bears on every month that was open at the time."""
    movements: dict[str, Any] | None = None
    """A table of what rises and falls, where a sentence cannot say it all. An approval is bound to its `digest`."""
    foreign: Mapping[str, int] | None = None
    """The cents in other currencies, which `cents` leaves out."""

    def as_json(self) -> dict[str, Any]:
        foreign = {code: cents_text(cents) for code, cents in sorted((self.foreign or {}).items())}
        mark = {"sentence": self.sentence, "amount": cents_text(self.cents), "months": sorted(set(self.months))}
        return mark | ({"foreign": foreign} if foreign else {})

    def as_asked(self) -> dict[str, Any]:
        movements = {"movements": self.movements} if self.movements else {}
        return {"sentence": self.sentence, "cents": self.cents, "months": sorted(set(self.months))} | movements


class GuardedKind(RequestKind):
    """Its terms are the service's arguments as JSON, to which the request adds `effect`."""

    irreversible = "cannot be reversed as a request. Make the opposite change instead."
    verb, approved = "carry out", "Approved and carried out."

    def effect(self, tenant: Tenant, terms: Terms) -> Effect | None:
        """What it would do now, or a refusal raised. Pages ask while it waits, so this reads only, and is quick.

        None where only the write itself can tell. The service then gives `guard` the effect.
        """
        return None

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        """Call the service."""
        raise NotImplementedError

    def describe(self, request: Request, currency: str) -> str:
        return self.label

    def amount(self, terms: Terms, plan: Plan) -> int:
        return int(terms["effect"]["cents"])

    def check(self, tenant: Tenant, terms: Terms, plan: Plan) -> Refused | None:
        try:
            effect = self.effect(tenant, terms)
        except VeritallyError as error:
            return Refused(f"{error.message} {ASK_AGAIN}", code=error.code)
        return effect and changed_effect(terms, effect)

    def post(self, write: Recording, request: Request, plan: Plan) -> None:
        """The service writes a decision row of its own, after this one."""

    def after_approval(self, tenant: Tenant, approver: Actor, request: Request) -> None:
        # The requester's role was checked when they asked.
        actor = Actor(request.requested_by, Role.ADMIN, approver.channel, request.person, approval=request.seq)
        self.carry_out(tenant, actor, request.terms, request.reason)


def changed_effect(terms: Terms, effect: Effect) -> Refused | None:
    asked = terms["effect"]
    if (asked["sentence"], asked["cents"]) != (effect.sentence, effect.cents):
        now = f"it would now do this: {effect.sentence}"
    elif asked.get("movements", {}).get("digest") != (effect.movements or {}).get("digest"):
        now = "the same totals would now be spread differently over accounts, agents, principals or models."
    else:
        return None
    message = f"The books have changed, and {now} {ASK_AGAIN}"
    return Refused(message, code="effect_differs")
