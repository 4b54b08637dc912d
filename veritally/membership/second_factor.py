"""An authenticator app as a second factor, with recovery codes. `guards` says which passwords it stands behind."""

import base64
import math
import re
import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Self
from urllib.parse import quote

from cryptography.fernet import Fernet, InvalidToken
from django.db import transaction
from django.utils import timezone
from django_otp.oath import TOTP

from veritally.core.clock import horizon, is_recent
from veritally.core.errors import Forbidden, InvalidInput, NotFound, Refused
from veritally.core.text import counted
from veritally.membership.guards import factors_of, unguarded
from veritally.membership.keys import secret_digest
from veritally.membership.logins import every_tenant_locked, own_actor, record_in, tenants_of
from veritally.tenants.models import Membership, SecondFactor, Tenant, User, proof_of
from veritally.tenants.roles import Actor
from veritally.tenants.sealing import sealer

RECOVERY_CODES = 10
MAX_FAILURES = 5
_FIRST_WAIT, _LONGEST_WAIT = timedelta(minutes=15), timedelta(days=1)
_OFFER_SECONDS = 3600
_WRONG = "That code is wrong, or has been used. Give the app's next one, or another recovery code."


def factor_sealer(user: User) -> Fernet:
    return sealer("second-factor", user.email)


@dataclass(frozen=True)
class Offer:
    """A key that is shown but not yet confirmed. Its page carries it sealed, so it is stored nowhere."""

    user: User
    key: bytes

    @classmethod
    def carried(cls, user: User, sealed: str = "") -> Self:
        """A new one, unless `sealed` holds one that is still good."""
        try:
            return cls(user, factor_sealer(user).decrypt(sealed.encode(errors="replace"), ttl=_OFFER_SECONDS))
        except InvalidToken:
            return cls(user, secrets.token_bytes(20))

    @property
    def sealed(self) -> str:
        return factor_sealer(self.user).encrypt(self.key).decode()

    @property
    def text(self) -> str:
        return base64.b32encode(self.key).decode()

    @property
    def address(self) -> str:
        return f"otpauth://totp/Veritally:{quote(self.user.email, safe='@')}?secret={self.text}&issuer=Veritally"


def set_up(offer: Offer, code: str) -> list[str]:
    """Guard the passwords that the user has given, and that have no factor. Returns the recovery codes."""
    user = offer.user
    if (step := _step_of(offer.key, _plain(code), after=0)) is None:
        raise InvalidInput("That code is wrong. Check that the app has the key below, and that its clock is right.")
    with every_tenant_locked():
        if not (bare := unguarded(user)):
            raise Refused("You have no password here that lacks a second factor.")
        whole = bool(bare.keys() & {proof_of(user.password), user.link_proof})
        factor = SecondFactor.objects.create(user=user, whole=whole, sealed_key=offer.sealed, last_step=step)
        tied = [member.pk for member in user.memberships() if member.password and proof_of(member.password) in bare]
        Membership.all_tenants.filter(pk__in=tied).update(factor=factor)
        record_in(_guarded_by(factor), own_actor(user), "factor.set", email=user.email)
        codes = _new_recovery_codes(factor)
    user.add_proof(factor.proof)
    return codes


def check_code(user: User, factors: list[SecondFactor], code: str) -> SecondFactor:
    """Spend a code from the app, or a recovery code, and return the factor that it belongs to."""
    with transaction.atomic():  # The refusal is raised outside it, so that the failure stays counted.
        held = list(SecondFactor.objects.select_for_update().filter(pk__in=[f.pk for f in factors]).order_by("pk"))
        now = timezone.now()
        ends = [end for f in held if (end := f.locked_until) and is_recent(end - _wait(f), _wait(f), now)]
        if until := max(ends, default=None):
            minutes = counted(math.ceil((until - now).total_seconds() / 60), "minute")
            raise TooManyCodes(f"There have been too many wrong codes. Try again in {minutes}.")
        passed = next((factor for factor in held if _spend(user, factor, _plain(code))), None)
        for factor in [passed] if passed else held:
            factor.failures = 0 if passed else factor.failures + 1
            factor.locked_until = now + _wait(factor) if factor.failures >= MAX_FAILURES else None
            factor.save()
    if passed is None:
        raise InvalidInput(_WRONG)
    user.add_proof(passed.proof)
    return passed


def _wait(factor: SecondFactor) -> timedelta:
    doublings = min(max(factor.failures - MAX_FAILURES, 0), 10)
    return min(_FIRST_WAIT * (1 << doublings), _LONGEST_WAIT)


class TooManyCodes(Forbidden):
    http_status = 429


def renew_recovery_codes(user: User, code: str) -> list[str]:
    factor = check_code(user, factors_of(user), code)
    with every_tenant_locked():
        record_in(_guarded_by(factor), own_actor(user), "factor.renew", email=user.email)
        return _new_recovery_codes(factor)


def remove(user: User, code: str) -> None:
    _delete(own_actor(user), user, [check_code(user, factors_of(user), code)], "factor.remove")


def reset(actor: Actor, user: User) -> None:
    """For someone who has lost both the app and the codes. The caller is at the command line."""
    if not (factors := list(SecondFactor.objects.filter(user=user))):
        raise NotFound(f"{user.email} has no second factor.")
    _delete(actor, user, factors, "factor.reset")


def _delete(actor: Actor, user: User, factors: list[SecondFactor], action: str) -> None:
    with every_tenant_locked():
        record_in({tenant for factor in factors for tenant in _guarded_by(factor)}, actor, action, email=user.email)
        SecondFactor.objects.filter(pk__in=[factor.pk for factor in factors]).delete()


def _guarded_by(factor: SecondFactor) -> list[Tenant]:
    if factor.whole:
        return list(tenants_of(User.objects.get(pk=factor.user_id)))
    return [member.tenant for member in Membership.all_tenants.filter(factor=factor)]


def _new_recovery_codes(factor: SecondFactor) -> list[str]:
    """Each is 80 random bits, so a plain hash keeps it."""
    codes = ["-".join(re.findall("....", secrets.token_hex(10))) for _ in range(RECOVERY_CODES)]
    SecondFactor.objects.filter(pk=factor.pk).update(recovery_digests=[secret_digest(_plain(code)) for code in codes])
    return codes


def _plain(code: str) -> str:
    return re.sub(r"[\s-]", "", code).lower()


def _spend(user: User, factor: SecondFactor, code: str) -> bool:
    if secret_digest(code) in factor.recovery_digests:
        factor.recovery_digests.remove(secret_digest(code))
        return True
    try:
        step = _step_of(factor_sealer(user).decrypt(factor.sealed_key), code, after=factor.last_step)
    except InvalidToken:
        raise Refused(
            "The app's codes cannot be checked, as the server's secret has changed. "
            "Give a recovery code, or ask an operator to reset your second factor."
        ) from None
    factor.last_step = step or factor.last_step
    return step is not None


def _step_of(key: bytes, code: str, *, after: int) -> int | None:
    """The half minute that the code is for. A clock may be one of those out, either way."""
    totp = TOTP(key)
    totp.time = timezone.now().timestamp()
    if after * totp.step > horizon(timezone.now()).timestamp():
        after = 0
    matches = re.fullmatch("[0-9]{6}", code) and totp.verify(int(code), tolerance=1, min_t=after + 1)
    return int(totp.t()) if matches else None
