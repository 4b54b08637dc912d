"""Whose books a tool works in, and as whom. Each transport sets it before it serves."""

from collections.abc import Callable
from contextvars import ContextVar

from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

CALLER: ContextVar[Callable[[], tuple[Tenant, Actor]]] = ContextVar("caller")


def caller(*permissions: Permission) -> tuple[Tenant, Actor]:
    """The caller, who must have one of these permissions. The decision chain shows that they came through MCP."""
    tenant, actor = CALLER.get()()
    if not any(map(actor.can, permissions)):
        actor.require(permissions[0])
    return tenant, actor.through_mcp()
