"""Which second factors stand behind each of a login's passwords.

A factor guards only the passwords that were given when it was set up. Otherwise whoever holds one tenant's password
could lock the login out of its other tenants. One that was set up with the login's own password guards them all.
"""

from dataclasses import dataclass

from veritally.tenants.models import Membership, SecondFactor, Tenant, User, proof_of


@dataclass
class Guard:
    factors: set[SecondFactor]
    required: bool = False
    """Whether the password opens a tenant that requires a factor."""

    def is_passed(self, proofs: frozenset[str]) -> bool:
        return all(factor.proof in proofs for factor in self.factors) if self.factors else not self.required


def guards(user: User) -> dict[str, Guard]:
    """By the proof of each password, and of an operator's link, which stands in for the login's own."""
    whole = set(SecondFactor.objects.filter(user=user, whole=True))
    own = Guard(set(whole), user.is_operator and Tenant.objects.filter(require_second_factor=True).exists())
    found = {proof_of(user.password): own} | ({user.link_proof: own} if user.is_operator else {})
    for member in Membership.all_tenants.filter(user=user).select_related("tenant", "factor"):
        if not member.groups:
            guard = found.setdefault(proof_of(member.password or user.password), Guard(set(whole)))
            guard.required |= member.tenant.require_second_factor
            guard.factors |= {member.factor} if member.factor else set()
    return found


def guards_met(user: User) -> dict[str, Guard]:
    """Those of the passwords that the user has given."""
    return {proof: guard for proof, guard in guards(user).items() if proof in (user.proofs or ())}


def factors_of(user: User) -> list[SecondFactor]:
    return sorted({factor for guard in guards_met(user).values() for factor in guard.factors}, key=lambda f: f.pk)


def factors_owed(user: User) -> list[SecondFactor]:
    return [factor for factor in factors_of(user) if factor.proof not in (user.proofs or ())]


def unguarded(user: User) -> dict[str, Guard]:
    return {proof: guard for proof, guard in guards_met(user).items() if not guard.factors}


def is_through(user: User) -> bool:
    """Whether they have no code left to give, and no factor that they must set up."""
    return all(guard.is_passed(user.proofs or frozenset()) for guard in guards_met(user).values())
