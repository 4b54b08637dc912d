"""Asking the gate, and ruling on its answers. Each returns only once its decision row has committed."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from ledger.attribution import Attribution
from veritally.chains.writer import head_seq
from veritally.core.callers import require_caller
from veritally.core.codings import account_of
from veritally.core.days import month_of
from veritally.core.errors import Forbidden, Refused
from veritally.core.money import NANOS_PER_CENT, cents_text, nanos_text
from veritally.core.text import MAX_REASON_CHARS, quoted, required_text
from veritally.decisions.services import POLICIES, Recording, recording
from veritally.formats.providers import UNKNOWN
from veritally.gate.answers import AnswerState, Status, find_answer
from veritally.gate.budgets import BudgetUse, budget_use, kept_use
from veritally.gate.calls import Call
from veritally.gate.models import Answer, Release, Ruling, Verdict
from veritally.gate.reservations import reserve
from veritally.policies.limits import Budget, Limits, Mode, Scope, current_limits, limits_in
from veritally.policies.rules import rules_in
from veritally.policies.versions import current_document
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

_MONITORED = " Monitor mode let it through."
_UNNAMED = (None, UNKNOWN)


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    budgets: list[BudgetUse]
    """Those that cover the call, before it."""


def judge(
    tenant: Tenant, limits: Limits, call: Answer, accounts: Sequence[str], now: str, write: Recording | None = None
) -> Judgement:
    """The model is tried first, then the budgets, then the threshold: nobody is asked to approve what is denied."""
    covering = [budget for budget in limits.budgets if _covers(budget, call, accounts)]
    month = month_of(datetime.fromisoformat(now).astimezone(tenant.zone).date())
    uses = kept_use(write, limits, covering, month) if write else budget_use(tenant, covering, month, now)
    estimate = call.estimate_nanos
    if not limits.allows(call.model):
        return Judgement(Verdict.DENY, f"The model {quoted(call.model)} is not among those allowed.", uses)
    tightest = min(uses, key=lambda use: use.left_nanos, default=None)
    # An estimate of zero does not open a budget that is used up.
    if tightest and max(estimate, 1) > tightest.left_nanos:
        left = nanos_text(tightest.left_nanos) if tightest.left_nanos > 0 else "nothing"
        reason = (
            f"The budget of {cents_text(tightest.budget.cents, grouped=True)} for {tightest.budget.subject} "
            f"has {left} left this month, and the estimate is {nanos_text(estimate)}."
        )
        if tightest.budget.scope == Scope.ACCOUNT and len(accounts) > 1 and call.provider in _UNNAMED:
            reason += " The call names no provider, so it could land on that account."
        return Judgement(Verdict.DENY, reason, uses)
    if limits.threshold_cents is not None and estimate > limits.threshold_cents * NANOS_PER_CENT:
        threshold = cents_text(limits.threshold_cents, grouped=True)
        reason = f"The estimate of {nanos_text(estimate)} is above the approval threshold of {threshold}."
        return Judgement(Verdict.NEEDS_APPROVAL, reason, uses)
    return Judgement(Verdict.ALLOW, "It fits every budget that covers it." if uses else "No budget covers it.", uses)


def _covers(budget: Budget, call: Answer, accounts: Sequence[str]) -> bool:
    if budget.scope == Scope.ACCOUNT:
        return any(map(budget.covers, accounts))
    return budget.scope == Scope.TENANT or budget.covers(getattr(call, budget.scope))


def _accounts(tenant: Tenant, attribution: Attribution, call: Answer) -> list[str]:
    """Where its usage could land. That may name a provider where the call did not."""
    if account_of(call.gl or "") or call.provider not in _UNNAMED:
        return [call.account]
    caller = {"agent": call.agent, "model": call.model, "principal": call.principal}
    return sorted({call.account, *attribution.possible(caller, str(tenant.today()), call.gl)})


def ask(tenant: Tenant, actor: Actor, *, call: Call, key: str | None = None) -> AnswerState:
    """Answer, and reserve the estimate if the call may go ahead. Repeating a `key` returns the first answer."""
    actor.require(Permission.SEND_USAGE)
    key = None if key is None else required_text(key, "idempotency key", 200)
    with recording(tenant, actor, "gate", only_if_written=True) as write:
        earlier = _asked_before(write, call, key)
        state = find_answer(tenant, actor, earlier) if earlier else _answer(write, call, key)
        require_caller()  # It may have given up while this waited for the lock, and would never use its reservation.
    return state


def rule(tenant: Tenant, actor: Actor, *, answer: int, kind: Ruling.Kind, reason: str) -> AnswerState:
    """Approve or deny a waiting call, or override the policy for one that is waiting or denied."""
    actor.require(Permission.APPROVE)
    actor.require_signed_in("A call is ruled on")
    reason = required_text(reason, "reason", MAX_REASON_CHARS)
    with recording(tenant, actor, f"gate.{kind.value}") as write:
        state, limits = find_answer(tenant, actor, answer), current_limits(tenant)
        accounts = _accounts(tenant, Attribution(tenant), state.answer)
        _check_open(state, kind)
        _describe(write, state.answer)
        write.outcome, write.reason = Verdict.DENY.value, reason
        if kind != Ruling.Kind.DENY:
            if is_own(tenant, actor, state):
                raise Forbidden("This call was asked with your own key. Ask another approver.", code="own_request")
            judgement = judge(tenant, limits, state.answer, accounts, write.now, write)
            if kind == Ruling.Kind.APPROVE and judgement.verdict == Verdict.DENY:
                raise Refused(f"The policy now denies it. {judgement.reason} Only an override can allow it.")
            write.outcome = Verdict.ALLOW.value
            write.result["budgets"] = [use.as_json() for use in judgement.budgets]
            reserve(write, state.answer, accounts, limits.reservation_minutes)
        record = {"answer": answer, "kind": kind.value, "reason": reason}
        write.add(Ruling, [record | {"ruled_by": actor.label, "ruled_at": write.now}])
    return find_answer(tenant, actor, answer)


def release(tenant: Tenant, actor: Actor, *, answer: int) -> AnswerState:
    """Give back the reservation of a call that was not made. One that has already ended stays as it is."""
    actor.require(Permission.SEND_USAGE)
    with recording(tenant, actor, "reservation.release", only_if_written=True) as write:
        state = find_answer(tenant, actor, answer)
        if state.reservation is None:
            raise Refused(f"Gate answer {answer} is {state.status}, so it has reserved nothing.")
        if state.status == Status.RESERVED:
            _describe(write, state.answer)
            record = {"answer": answer, "kind": Release.Kind.UNUSED.value, "usage": None, "cost_nanos": None}
            write.add(Release, [record | {"released_at": write.now}])
    return find_answer(tenant, actor, answer)


def is_own(tenant: Tenant, actor: Actor, state: AnswerState) -> bool:
    """Outside single-person mode, nobody allows what a key of their own asked for."""
    return not tenant.single_person and actor.person == state.answer.person


def judge_again(tenant: Tenant, state: AnswerState) -> Judgement:
    """What the policy would say about the call now, for whoever is about to rule on it."""
    accounts = _accounts(tenant, Attribution(tenant), state.answer)
    return judge(tenant, current_limits(tenant), state.answer, accounts, state.now)


def _asked_before(write: Recording, call: Call, key: str | None) -> int | None:
    # Unordered, so that the database goes by the key's index and not by seq.
    earlier = next(iter(Answer.of(write.tenant).filter(key=key, asked_by=write.actor.label)), None) if key else None
    if earlier and any(getattr(earlier, name) != value for name, value in asdict(call).items()):
        raise Refused(f"This key was used for gate answer {earlier.seq}, which differs.", code="key_reused")
    return earlier.seq if earlier else None


def _answer(write: Recording, call: Call, key: str | None) -> AnswerState:
    tenant, document = write.tenant, current_document(write.tenant)
    limits, attribution = limits_in(document), Attribution(tenant, rules=rules_in(document))
    caller = {"agent": call.agent, "model": call.model, "principal": call.principal}
    account, _ = attribution.of(caller | {"provider": call.provider or UNKNOWN}, str(tenant.today()), call.gl)
    answer = Answer(
        tenant=tenant,
        seq=write.next_seq(Answer),
        decision=write.decision,
        key=key,
        account=account,
        policy_version=head_seq(write.books, POLICIES),
        mode=limits.mode.value,
        asked_by=write.actor.label,
        person=write.actor.person,
        asked_at=write.now,
        **asdict(call),
    )
    accounts = _accounts(tenant, attribution, answer)
    judgement = judge(tenant, limits, answer, accounts, write.now, write)
    let_through = limits.mode == Mode.MONITOR and judgement.verdict != Verdict.ALLOW
    answer.verdict = write.outcome = judgement.verdict.value
    answer.reason = write.reason = judgement.reason + _MONITORED * let_through
    write.add(Answer, [vars(answer)])
    _describe(write, answer)
    answered = Verdict.ALLOW if let_through else judgement.verdict
    write.result = {"answered": answered.value, "budgets": [use.as_json() for use in judgement.budgets]}
    reservation = reserve(write, answer, accounts, limits.reservation_minutes) if answered == Verdict.ALLOW else None
    return AnswerState(answer, None, reservation, None, write.now)


def _describe(write: Recording, answer: Answer) -> None:
    write.model = answer.model
    write.inputs = {name: getattr(answer, name) for name in ("mode", "agent", "principal", "provider", "account")}
    write.inputs |= {"answer": answer.seq, "estimate": nanos_text(answer.estimate_nanos)}


def _check_open(state: AnswerState, kind: Ruling.Kind) -> None:
    if state.ruling:
        done = state.ruling.get_kind_display().lower()
        raise Refused(f"It was already {done} by {state.ruling.ruled_by}.", code="already_decided")
    if state.reservation:
        raise Refused("It was allowed, so there is nothing to rule on.", code="already_decided")
    if not state.open_to_ruling:
        raise Refused("It was asked over a day ago. The caller must ask again.", code="lapsed")
    if state.status == Status.DENIED and kind != Ruling.Kind.OVERRIDE:
        raise Refused("The policy denied it. Only an override can change that.")
