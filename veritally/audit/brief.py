"""Chain status for a limited viewer. The full one counts everyone's rows, and may name a file or an amount."""

from typing import Any

from veritally.audit.status import State, Status
from veritally.core.days import minute_text
from veritally.tenants.roles import Actor, Permission

_BROKEN = "A record was altered. An admin can see which."


class BriefStatus(Status):
    @property
    def report(self) -> dict[str, Any]:
        return {}

    @property
    def problems(self) -> list[dict[str, Any]]:
        return [{"code": "withheld", "message": _BROKEN}] if self.state == State.BROKEN else []

    @property
    def summary(self) -> str:
        if self.check is None or self.state == State.BROKEN:
            return super().summary
        return f"Every record was last checked {minute_text(self.check.walked_at)}."


def shown_to(actor: Actor, status: Status) -> Status:
    return status if actor.can(Permission.READ) else BriefStatus(status.state, status.check, status.disturbed)
