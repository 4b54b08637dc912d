"""Whose books a tool works in, and as whom. Each transport sets it before it serves."""

from collections.abc import Callable
from contextvars import ContextVar

from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Power

CALLER: ContextVar[Callable[[], tuple[Tenant, Actor]]] = ContextVar("caller")


def caller(*powers: Power) -> tuple[Tenant, Actor]:
    """The caller, who must have one of these powers. The decision chain shows that they came through MCP."""
    tenant, actor = CALLER.get()()
    if not any(map(actor.can, powers)):
        actor.require(powers[0])
    return tenant, Actor(f"{actor.label} (MCP)", actor.role, actor.person)
