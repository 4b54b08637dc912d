"""Ties Django's own ways of signing in and of making a superuser to ours."""

from typing import Any

from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in


def _make_operator(user: Any, **kwargs: Any) -> None:
    from veritally.membership.logins import change_login
    from veritally.tenants.roles import COMMAND_LINE

    change_login(COMMAND_LINE, user, operator=True)


class MembershipConfig(AppConfig):
    name = "veritally.membership"

    def ready(self) -> None:
        from veritally.membership.sessions import keep_proofs
        from veritally.tenants.models import superuser_wanted

        user_logged_in.connect(keep_proofs)
        superuser_wanted.connect(_make_operator)
