"""The requests that enter and change contracts, and that bring in a commitment's balance."""

from django.db.models import Max

from adjustments.kinds.base import ASK_AGAIN, Plan, RequestKind, Terms, register
from adjustments.models import Request
from adjustments.planning import PlannedMove
from ledger.models import PAYABLE
from ledger.periods import Periods
from veritally.contracts.account import prepaid_code
from veritally.contracts.contracts import Contract, standing_contracts, worded
from veritally.contracts.models import ContractVersion
from veritally.contracts.postings import BALANCE_KINDS, postings, used
from veritally.core.errors import Refused
from veritally.core.money import cents_from_text, cents_text
from veritally.core.text import quoted
from veritally.decisions.services import Recording
from veritally.tenants.models import Tenant


class _Prepayment(RequestKind):
    """It debits the prepaid account with what its terms say is `paid`, which is negative for a refund."""

    mirrored = True

    def plan(self, tenant: Tenant, terms: Terms) -> Plan:
        day, credit, cents = terms["date"], terms.get("from", PAYABLE), cents_from_text(terms["paid"])
        move = PlannedMove(None, day[:7], terms["provider"], None, None, None, day, credit, prepaid_code(tenant), cents)
        return [move] if cents else []


@register
class ContractKind(_Prepayment):
    name = "contract"

    def describe(self, request: Request, currency: str) -> str:
        return f"the contract {worded(request.terms, currency)}"

    def amount(self, terms: Terms, plan: Plan) -> int:
        return cents_from_text(terms["amount"])

    def check(self, tenant: Tenant, terms: Terms, plan: Plan) -> Refused | None:
        for other in standing_contracts(tenant):
            if other.terms.name.casefold() == terms["name"].casefold() and other.number != terms.get("contract"):
                return Refused(
                    f"Contract {other.number} is already called {quoted(other.terms.name)}.", code="name_taken"
                )
        return None

    def post(self, write: Recording, request: Request, plan: Plan) -> None:
        terms = request.terms
        last = ContractVersion.of(write.tenant).aggregate(number=Max("contract"))["number"] or 0
        version = {"contract": terms.get("contract", last + 1), "request": request.seq, "from_month": terms["month"]}
        version |= {"amount_cents": cents_from_text(terms["amount"]), "target": terms["to"]}
        write.add(ContractVersion, [terms | version])
        super().post(write, request, plan)

    def built_upon(self, tenant: Tenant, request: int) -> Refused | None:
        if (contract := _made_by(tenant, request)) is None:
            return None
        if contract.terms.request != request:
            message = f"Request {contract.terms.request} has since changed this contract. Reverse that one first."
            return Refused(message, code="moved_on")
        return self.kept_by(tenant, contract)

    def kept_by(self, tenant: Tenant, contract: Contract) -> Refused | None:
        if cents := used(postings(tenant)[contract.step]):
            return Refused(
                f"{cents_text(cents, grouped=True)} of this contract is expensed. End the contract instead, or "
                "reverse its month-end runs first.",
                code="moved_on",
            )
        return None


@register
class ContractChangeKind(ContractKind):
    name, sized_by_plan = "contract-change", False

    def describe(self, request: Request, currency: str) -> str:
        terms = request.terms
        return f"a change of contract {terms['contract']} from {terms['month']} to {worded(terms, currency)}"

    def amount(self, terms: Terms, plan: Plan) -> int:
        return cents_from_text(terms["difference"])

    def check(self, tenant: Tenant, terms: Terms, plan: Plan) -> Refused | None:
        if not any(each.terms.seq == terms["version"] for each in standing_contracts(tenant)):
            return Refused(f"The contract has changed since this was asked for. {ASK_AGAIN}", code="changed")
        return _closed(tenant, terms["month"]) or super().check(tenant, terms, plan)

    def kept_by(self, tenant: Tenant, contract: Contract) -> Refused | None:
        return _closed(tenant, contract.terms.from_month)


@register
class CommitmentBalanceKind(_Prepayment):
    """For a purchase from before these books, which the ERP holds as prepaid already."""

    name = BALANCE_KINDS[0]

    def describe(self, request: Request, currency: str) -> str:
        amount = cents_text(request.amount_cents, grouped=True)
        return f"a prepaid balance of {amount} {currency} for the commitment {request.terms['commitment']}"


@register
class CommitmentDeferralKind(CommitmentBalanceKind):
    """For a purchase that was booked as spend, from which it takes the unused part back."""

    name, mirrored = BALANCE_KINDS[1], False


def _made_by(tenant: Tenant, request: int) -> Contract | None:
    return next((each for each in standing_contracts(tenant) if any(v.request == request for v in each.versions)), None)


def _closed(tenant: Tenant, month: str) -> Refused | None:
    if Periods(tenant).lock().covers(month):
        return Refused(f"{month} is closed, so the contract cannot change in it.", code="closed")
    return None
