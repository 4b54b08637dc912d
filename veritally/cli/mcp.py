"""mcp."""

from dataclasses import replace

import click
from django.db import connection

from veritally.cli.context import Context, command
from veritally.core.errors import Forbidden
from veritally.mcp.tools import CALLER
from veritally.tenants.models import Tenant
from veritally.tenants.roles import PERMISSIONS, Actor, Role

_ROLES = (Role.PREPARER, Role.VIEWER, Role.INGEST)


@click.command()
@click.option(
    "--role",
    type=click.Choice([role.value for role in _ROLES]),
    default=Role.PREPARER.value,
    show_default=True,
    help="The most that the agent may do.",
)
@command(writes=True, json=False, limited=True)
def mcp(context: Context, role: str) -> None:
    """Serve the MCP tools on standard input and output."""

    def find_caller() -> tuple[Tenant, Actor]:
        """Looked up for each call, so that a member who is removed or demoted is so at once."""
        fresh = Context(context.slug, context.email, wants_json=False)
        actor = fresh.actor
        lesser = role if PERMISSIONS[role] <= PERMISSIONS[actor.role] else actor.role
        if not PERMISSIONS[lesser] <= PERMISSIONS[role]:
            raise Forbidden(f"A {actor.role} cannot act in the {role} role.")
        return fresh.tenant, replace(actor, label=actor.person or actor.label, role=lesser)

    find_caller()
    connection.close()
    CALLER.set(find_caller)

    from veritally.mcp.server import SERVER

    SERVER.run("stdio")


COMMANDS = (mcp,)
