"""account and rule."""

from dataclasses import asdict

import click

from adjustments import settings
from ledger import accounts, attribution
from ledger.models import Account
from veritally.cli.context import Context, command, table
from veritally.cli.rule_preview import NOTHING_STORED, preview_lines
from veritally.core.dimensions import DIMENSIONS
from veritally.policies.rules import Rule, current_rules, current_version
from veritally.reports.queries.rule_preview import preview_rules


def _show_accounts(context: Context) -> None:
    rows = [(a.code, a.name, a.type) for a in accounts.Chart(context.tenant).accounts.values()]
    records = [dict(zip(("code", "name", "type"), row, strict=True)) for row in rows]
    context.answer({"accounts": records}, table(["Code", "Name", "Type"], rows))


@click.group()
def account() -> None:
    """The chart of accounts."""


@account.command("list")
@command()
def list_accounts(context: Context) -> None:
    """List the accounts."""
    _show_accounts(context)


@account.command()
@click.argument("code")
@click.argument("name")
@click.option(
    "--type", type=click.Choice(Account.Type.values, case_sensitive=False), default="expense", show_default=True
)
@command(writes=True)
def create(context: Context, code: str, name: str, type: str) -> None:
    """Open an account."""
    accounts.create_account(context.tenant, context.actor, code=code, name=name, type=type)
    _show_accounts(context)


@account.command()
@click.argument("code")
@click.argument("name")
@command(writes=True)
def rename(context: Context, code: str, name: str) -> None:
    """Rename an account. Posted entries keep the label they had."""
    settings.rename_account(context.tenant, context.actor, code=code, name=name)
    _show_accounts(context)


def _show_rules(context: Context, *lines: str, **more: object) -> None:
    rules, version = current_rules(context.tenant), current_version(context.tenant)
    rows = [(place, rule.name, rule.account, *map(rule.match.get, DIMENSIONS)) for place, rule in enumerate(rules, 1)]
    context.answer(
        {"version": version, "rules": list(map(asdict, rules))} | more,
        *lines,
        f"Policy version {version}. The first rule that matches decides, for spend booked from now on.\n",
        table(["Place", "Name", "Account", *map(str.capitalize, DIMENSIONS)], rows),
    )


@click.group()
def rule() -> None:
    """The rules that give new spend its account."""


@rule.command("list")
@command()
def list_rules(context: Context) -> None:
    """List the rules in the order they are tried."""
    _show_rules(context)


@rule.command()
@click.argument("name")
@click.option(
    "--account", metavar="CODING", required=True, help="An account, with any segment values: 6000 or 6000/ENG."
)
@click.option("--agent", metavar="PATTERN")
@click.option("--principal", metavar="PATTERN")
@click.option("--model", metavar="PATTERN")
@click.option("--provider", metavar="PATTERN")
@click.option("--place", type=click.IntRange(1), help="Where it stands, from 1. [default: last]")
@click.option("--dry-run", is_flag=True, help="Show what it would take, and store nothing.")
@command(writes=True)
def add(context: Context, name: str, account: str, place: int | None, dry_run: bool, **patterns: str | None) -> None:
    """Add a rule. In a pattern, * is any text and letter case is ignored."""
    match = {field: pattern for field, pattern in patterns.items() if pattern is not None}
    new = Rule(name, account, match)
    rules, index = attribution.with_rule(context.tenant, new, place)
    preview = preview_rules(context.reader, rules, [index])
    if not dry_run:
        attribution.add_rule(context.tenant, context.actor, rule=new, place=place)
    lines = [*preview_lines(preview, context.tenant.currency), NOTHING_STORED if dry_run else "The rule is added.", ""]
    _show_rules(context, *lines, dry_run=dry_run, rule_preview=preview.as_json())


@rule.command()
@click.argument("place", type=int)
@click.argument("to", type=int)
@command(writes=True)
def move(context: Context, place: int, to: int) -> None:
    """Move the rule at one place to another."""
    attribution.move_rule(context.tenant, context.actor, place=place, to=to)
    _show_rules(context)


@rule.command()
@click.argument("place", type=int)
@command(writes=True)
def remove(context: Context, place: int) -> None:
    """Remove the rule at this place."""
    attribution.move_rule(context.tenant, context.actor, place=place, to=None)
    _show_rules(context)


COMMANDS = (account, rule)
