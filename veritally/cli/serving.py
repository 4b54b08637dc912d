"""serve and demo, and grant, which prepares a database role to serve under."""

import errno
import os
import socket
from contextlib import suppress

import click
import uvicorn
from django.conf import settings
from django.db import connection
from uvicorn.supervisors import Multiprocess

from ledger.tenancy import DEFAULT_SLUG, find_tenant
from veritally.background import start_in_process
from veritally.chains.privileges import grant_use
from veritally.cli.context import Command, Context, command
from veritally.cli.web_worker import GRACE_SECONDS
from veritally.core.errors import Refused
from veritally.demo.seed import demo_login, seed_demo
from veritally.membership.first_admin import first_admin_token
from veritally.server.queues import MAX_WAITING_IN_ALL
from veritally.tenants.roles import COMMAND_LINE


def address_options(function: Command) -> Command:
    function = click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)(function)
    return click.option("--host", default="127.0.0.1", show_default=True)(function)


def _listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Bind first, so that the address printed is one that answers."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        hint = "Choose another with --port." if error.errno == errno.EADDRINUSE else "Check --host and --port."
        raise Refused(f"Cannot listen on {host} port {port}: {error.strerror}. {hint}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    name = "localhost" if host in ("0.0.0.0", "::", "") else f"[{host}]" if ":" in host else host
    settings.ALLOWED_HOSTS.append(name)
    os.environ["VERITALLY_ALLOWED_HOSTS"] = f"{os.environ.get('VERITALLY_ALLOWED_HOSTS', '')},{name}"  # For workers.
    return listener, f"http://{name}:{listener.getsockname()[1]}"


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files would be met before a queue is full."""
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit, and some systems refuse.
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 4 * MAX_WAITING_IN_ALL if hard == resource.RLIM_INFINITY else min(hard, 4 * MAX_WAITING_IN_ALL)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _run(listener: socket.socket, workers: int = 1) -> None:
    click.echo("Press Ctrl+C to stop.")
    connection.close()
    _allow_many_connections()
    if not settings.CELERY_BROKER_URL:
        start_in_process()
    config = uvicorn.Config(
        "veritally.cli.web_worker:application",
        factory=True,
        workers=workers,
        timeout_worker_healthcheck=60,  # A worker that is busy with an import is slow to answer, not dead.
        timeout_graceful_shutdown=GRACE_SECONDS,
        forwarded_allow_ips=settings.TRUSTED_PROXIES,
        server_header=False,
        lifespan="off",
        log_config=None,
        access_log=False,
    )
    try:
        if workers > 1:
            Multiprocess(config, sockets=[listener]).run()
        else:
            uvicorn.Server(config).run([listener])
    except KeyboardInterrupt:
        click.echo("Stopped.")


@click.command()
@address_options
@click.option("--workers", type=click.IntRange(1, 64), default=1, show_default=True, help="How many web processes.")
@command(tenant=False, json=False)
def serve(context: Context, host: str, port: int, workers: int) -> None:
    """Serve the pages and the API."""
    listener, address = _listen(host, port)
    click.echo(f"Veritally is at {address}\nIts data is in {settings.DATA_FOLDER}")
    if token := first_admin_token():
        find_tenant(COMMAND_LINE, DEFAULT_SLUG)
        click.echo(
            f"\nThere is no admin yet. Open this link within a day to create the first:\n\n  {address}/setup/{token}\n"
        )
    _run(listener, workers)


@click.command()
@address_options
@command(tenant=False, json=False)
def demo(context: Context, host: str, port: int) -> None:
    """Book five months of sample data in the tenant `demo`, and serve it."""
    listener, address = _listen(host, port)
    email, password = demo_login(seed_demo())
    click.echo(
        f"The Veritally demo is ready. Everything in it is sample data.\n\n"
        f"  Address:  {address}\n  Email:    {email}\n  Password: {password}\n\n"
        f"Anyone can verify its chains, without a key: {address}/v1/verify"
    )
    _run(listener)


@click.command()
@click.argument("role")
@command(tenant=False, json=False)
def grant(context: Context, role: str) -> None:
    """Let a PostgreSQL role run Veritally without owning its tables. Run this as their owner."""
    grant_use(role)
    click.echo(f"The role {role} can now keep the books, and cannot drop their guards.")


COMMANDS = (serve, demo, grant)
