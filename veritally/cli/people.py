"""tenant, user and key."""

import sys
from dataclasses import asdict
from typing import Any

import click
from django.conf import settings as server

from adjustments.settings import change_settings
from adjustments.splits import parse_cents
from ledger import tenancy
from ledger.limits import parse_limit
from veritally.cli.context import Context, command, table
from veritally.core.days import parse_day
from veritally.core.errors import Refused
from veritally.core.limits import Limit, limit_text, role_text
from veritally.core.money import cents_text
from veritally.membership import groups, identities, keys, logins, members, operator_links, second_factor
from veritally.membership.roster import roster
from veritally.tenants.models import ApiKey, GroupRole, Tenant
from veritally.tenants.roles import COMMAND_LINE, MEMBER_ROLES, Role

_MEMBER_ROLE = click.Choice([role.value for role in MEMBER_ROLES], case_sensitive=False)
password_option = click.option(
    "--password-stdin", is_flag=True, help="Read the password from standard input instead of generating one."
)
segment_option = click.option(
    "--segment", "segments", multiple=True, metavar="KEY=CODE", help="A viewer sees only these values. Repeat for more."
)
no_limit_option = click.option("--no-limit", is_flag=True, help="Lift a viewer's limit, which otherwise stays.")


def _limit(context: Context, segments: tuple[str, ...], no_limit: bool) -> Limit | None:
    if segments and no_limit:
        raise click.UsageError("Give --segment or --no-limit, not both.")
    return parse_limit(context.tenant, *segments) if segments or no_limit else None


def _listing(context: Context, name: str, records: list[dict[str, Any]]) -> None:
    headers = [field.replace("_", " ").capitalize() for field in next(iter(records), ())]
    context.answer({name: records}, table(headers, [list(record.values()) for record in records]))


def _show_tenants(context: Context, *tenants: Tenant) -> None:
    records = [
        {name: getattr(t, name) for name in ("slug", "name", "currency", "time_zone", "single_person", "strict")}
        | {"approval_threshold": None if t.approval_threshold_cents is None else cents_text(t.approval_threshold_cents)}
        | {"tolerance": t.tolerance_cents and cents_text(t.tolerance_cents), "fiscal_start": t.fiscal_start}
        | {"require_second_factor": t.require_second_factor, "chain_id": t.chain_id}
        for t in tenants
    ]
    _listing(context, "tenants", records)


@click.group()
def tenant() -> None:
    """Separate sets of books."""


@tenant.command("create")
@click.argument("slug")
@click.option("--name", default="")
@click.option("--currency", default="USD", show_default=True)
@click.option("--time-zone", default="UTC", show_default=True)
@command(tenant=False)
def create_tenant(context: Context, **settings: Any) -> None:
    """Open a tenant with the standard accounts."""
    _show_tenants(context, tenancy.create_tenant(COMMAND_LINE, **settings))


@tenant.command("list")
@command(tenant=False)
def list_tenants(context: Context) -> None:
    """List the tenants."""
    _show_tenants(context, *Tenant.objects.all())


@tenant.command("set")
@click.option("--name")
@click.option("--currency", help="Only until the tenant has usage, a posting or an invoice.")
@click.option("--time-zone", help="Only until the tenant has usage.")
@click.option("--single-person/--two-person", default=None, help="Whether reclassifications post without approval.")
@click.option("--strict/--no-strict", default=None, help="Whether undoing, voiding and the like need approval too.")
@click.option("--approval-threshold", metavar="AMOUNT", help="Smaller requests need no approval; 0 for none.")
@click.option("--tolerance", metavar="AMOUNT", help="The month-end run trues up invoices that differ by no more.")
@click.option("--fiscal-start", type=int, metavar="MONTH_NUMBER", help="The fiscal year's first month.")
@click.option("--require-second-factor/--no-require-second-factor", default=None, help="For signing in by password.")
@command(writes=True)
def set_tenant(context: Context, **options: Any) -> None:
    """Change a tenant's settings."""
    settings = {name: value for name, value in options.items() if value is not None}
    currency = settings.get("currency", context.tenant.currency).strip().upper()
    for name in settings.keys() & {"approval_threshold", "tolerance"}:
        settings[f"{name}_cents"] = parse_cents(settings.pop(name), currency) or None
    change_settings(context.tenant, context.actor, **settings)
    _show_tenants(context, context.tenant)


@click.group()
def user() -> None:
    """The people who sign in."""


def _password(from_stdin: bool) -> tuple[str, dict[str, str]]:
    """The password, and what to show of it."""
    password = sys.stdin.readline().rstrip("\r\n") if from_stdin else members.new_password()
    return password, {} if from_stdin else {"password": password}


@user.command("create")
@click.argument("email")
@click.option("--role", type=_MEMBER_ROLE, required=True)
@click.option("--operator", is_flag=True, help="Also an admin of every other tenant.")
@segment_option
@no_limit_option
@password_option
@command()
def create_user(
    context: Context,
    email: str,
    role: str,
    operator: bool,
    segments: tuple[str, ...],
    no_limit: bool,
    password_stdin: bool,
) -> None:
    """Give someone a role in the tenant. If they have no password that opens it, they get one, shown once."""
    books, person, email = context.tenant, members.find_user(email), members.clean_email(email)
    if person and (operator or (password_stdin and not members.needs_password(books, person))):
        raise Refused(f"There is already a user {email}, so give only the role.")
    password, shown = _password(password_stdin)
    limit = _limit(context, segments, no_limit)
    took_password = members.admit(
        books, context.actor, email=email, role=role, password=password, operator=operator, segments=limit
    )
    limit = members.find_member(books, email).segments
    shown = shown if took_password else {}
    context.answer(
        {"email": email, "role": role, **({"segments": limit} if limit else {}), **shown},
        f"{email}{' (an existing login)' * bool(person)} has the {role} role in {books.slug}.",
        *[f"They see only {limit_text(limit)}."] * bool(limit),
        *["As an operator, they are an admin of every tenant."] * operator,
        *[f"Their other passwords do not open {books.slug}, so it has its own."] * bool(person and took_password),
        *(f"Password: {password}" for password in shown.values()),
        *["Single sign-on is required, so no password works. See `veritally user link`, or the Members page."]
        * server.SSO_REQUIRED,
    )


@user.command("set")
@click.argument("email")
@click.option("--operator/--no-operator", default=None, help="Whether they are an admin of every tenant.")
@click.option("--active/--no-active", default=None, help="Whether the login works at all.")
@command(tenant=False)
def set_user(context: Context, email: str, operator: bool | None, active: bool | None) -> None:
    """Change a login in every tenant. Keys and links end with the access that they came from."""
    person = members.get_user(email)
    logins.change_login(COMMAND_LINE, person, operator=operator, active=active)
    lacks_password = person.is_operator and not person.has_usable_password()
    context.answer(
        {"email": person.email, "operator": person.is_operator, "active": person.is_active},
        f"{person.email} is {'an' if person.is_operator else 'not an'} operator, "
        f"and is switched {'on' if person.is_active else 'off'}.",
        *["To act as an operator they need a password from `veritally user password`."] * lacks_password,
    )


@user.command("password")
@click.argument("email")
@password_option
@command(tenant=False)
def reset_password(context: Context, email: str, password_stdin: bool) -> None:
    """Give a user one new password for all their tenants, which also signs them out."""
    person = members.get_user(email)
    password, shown = _password(password_stdin)
    members.set_password(person, password)
    context.answer({"email": person.email, **shown}, f"Password: {password}" if shown else "The password is changed.")


@user.command("link")
@click.argument("email")
@click.option("--address", default="http://127.0.0.1:8000", show_default=True, help="Where this server is.")
@command(tenant=False)
def link_operator(context: Context, email: str, address: str) -> None:
    """Print a one-time link that signs an operator in, even where single sign-on is required."""
    link = f"{address.rstrip('/')}/link/operator/{operator_links.issue(COMMAND_LINE, members.get_user(email))}"
    context.answer({"link": link}, f"Open this within {operator_links.LIFE_MINUTES} minutes. It works once.", link)


@user.command("unlink")
@click.argument("email")
@command(tenant=False)
def unlink_user(context: Context, email: str) -> None:
    """End a login's link to single sign-on, with its sessions and the roles that came from groups."""
    identities.unlink(COMMAND_LINE, members.get_user(email))
    context.answer({"unlinked": email}, "Unlinked.")


@user.command("reset-second-factor")
@click.argument("email")
@command(tenant=False)
def reset_second_factor(context: Context, email: str) -> None:
    """Remove the second factor of someone who has lost it. Make sure first that it is they who ask."""
    second_factor.reset(COMMAND_LINE, members.get_user(email))
    context.answer({"reset": email}, "The second factor is removed. Where one is required, they set it up again.")


@user.command("list")
@command()
def list_users(context: Context) -> None:
    """List everyone who can get into the tenant, operators included."""
    people = roster(context.reader.whole_books)
    rows = [(person.email, role_text(person.role, person.segments), ", ".join(person.marks)) for person in people]
    records = [{name: value for name, value in asdict(person).items() if value not in ({}, [])} for person in people]
    context.answer({"members": records}, table(("Email", "Role", "Login"), rows))


@user.command("remove")
@click.argument("email")
@command(writes=True)
def remove_user(context: Context, email: str) -> None:
    """Take someone out of the tenant, and end their keys and links."""
    members.remove_member(context.tenant, context.actor, email=email)
    context.answer({"removed": email}, "Removed.")


@user.group()
def group() -> None:
    """Roles from groups at the sign-in provider."""


@group.command("set")
@click.argument("name")
@click.option("--role", type=_MEMBER_ROLE, required=True)
@segment_option
@no_limit_option
@command(writes=True)
def set_group(context: Context, name: str, role: str, segments: tuple[str, ...], no_limit: bool) -> None:
    """Give everyone in a group a role in the tenant."""
    limit = _limit(context, segments, no_limit)
    mapped = groups.set_group(context.tenant, context.actor, group=name, role=role, segments=limit)
    _show_groups(context, [mapped])


@group.command("remove")
@click.argument("name")
@command(writes=True)
def remove_group(context: Context, name: str) -> None:
    """Take away the role that a group gives, at once."""
    groups.remove_group(context.tenant, context.actor, group=name)
    context.answer({"removed": name}, "Removed.")


@group.command("list")
@command()
def list_groups(context: Context) -> None:
    """List the groups that have a role."""
    _show_groups(context, list(context.reader.of(GroupRole).order_by("group")))


def _show_groups(context: Context, mapped: list[GroupRole]) -> None:
    records = [{"group": each.group, "role": each.role, "segments": each.segments} for each in mapped]
    rows = [(each.group, role_text(each.role, each.segments)) for each in mapped]
    context.answer({"groups": records}, table(("Group", "Role"), rows))


@click.group()
def key() -> None:
    """API keys."""


@key.command("create")
@click.option("--role", type=click.Choice(Role.values, case_sensitive=False), required=True)
@click.option("--name", default="", help="What it is for.")
@click.option("--owner", metavar="EMAIL", help="The member who answers for it. Two-person approval needs one.")
@segment_option
@click.option("--expires", metavar="DAY", help="The last day on which it works.")
@command(writes=True)
def create_key(
    context: Context, role: str, name: str, owner: str | None, segments: tuple[str, ...], expires: str | None
) -> None:
    """Print a new key. Only its hash is kept, so it cannot be shown again."""
    secret = keys.create_key(
        context.tenant,
        context.actor,
        role=role,
        name=name,
        owner=context.member(owner) if owner else None,
        segments=parse_limit(context.tenant, *segments),
        expires_on=None if expires is None else parse_day(expires),
    )
    context.answer({"key": secret}, secret)


@key.command("list")
@command()
def list_keys(context: Context) -> None:
    """List the active keys."""
    active = context.reader.of(ApiKey).filter(revoked_at=None).select_related("owner", "tenant").order_by("pk")
    records = [
        {"prefix": k.prefix, "name": k.name, "role": k.role, "owner": k.actor.person, "segments": k.segments}
        | {"expires_on": k.expires_on and k.expires_on.isoformat(), "expired": k.expired}
        for k in active
    ]
    rows = [
        (
            k.prefix,
            k.name,
            role_text(k.role, k.segments),
            k.actor.person,
            f"{k.expires_on or ''}{' (expired)' * k.expired}",
        )
        for k in active
    ]
    context.answer({"keys": records}, table(("Prefix", "Name", "Role", "Owner", "Last day"), rows))


@key.command("revoke")
@click.argument("prefix")
@command(writes=True)
def revoke_key(context: Context, prefix: str) -> None:
    """Stop a key from working."""
    keys.revoke_key(context.tenant, context.actor, prefix=prefix)
    context.answer({"revoked": True}, "Revoked.")


COMMANDS = (tenant, user, key)
