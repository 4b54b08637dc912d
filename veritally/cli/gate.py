"""gate, budget and policy."""

from typing import Any

import click

from veritally.cli.context import Command, Context, command, table
from veritally.core.days import month_of, parse_month
from veritally.core.errors import InvalidInput
from veritally.core.money import cents_text
from veritally.core.text import printable
from veritally.gate import policy
from veritally.gate.budgets import month_against_budget
from veritally.policies.limits import Limits, Mode, Scope, current_limits, limits_in
from veritally.policies.rules import current_version, rules_in
from veritally.policies.versions import find_version

_MONITOR_NOTE = "The gate is in monitor mode, so it blocks nothing."


def _settings(limits: Limits) -> list[str]:
    threshold = "none" if limits.threshold_cents is None else cents_text(limits.threshold_cents, grouped=True)
    return [
        f"Mode: {limits.mode}",
        printable(f"Allowed models: {', '.join(limits.allowed_models) or 'all'}"),
        f"Approval threshold: {threshold}",
        f"Reservations last: {limits.reservation_minutes} min",
    ]


def _changed(context: Context, number: int, *lines: str) -> None:
    context.answer(policy.version_json(find_version(context.tenant, number)), *lines, f"Policy version {number}.")


@click.group()
def gate() -> None:
    """What the gate allows, apart from budgets."""


@gate.command("set")
@click.option("--mode", type=click.Choice([mode.value for mode in Mode]), help="Monitor mode blocks nothing.")
@click.option("--model", "models", metavar="PATTERN", multiple=True, help="Allow only these; * is any text.")
@click.option("--any-model", is_flag=True, help="Allow every model.")
@click.option("--threshold", metavar="AMOUNT", help="A larger estimate waits for a person.")
@click.option("--no-threshold", is_flag=True, help="No estimate waits for a person.")
@click.option("--minutes", type=int, help="How long an allow reserves its estimate.")
@command(writes=True)
def set_gate(context: Context, models: tuple[str, ...], any_model: bool, no_threshold: bool, **given: Any) -> None:
    """Change the settings that are given, and show them all."""
    if (models and any_model) or (given["threshold"] is not None and no_threshold):
        raise click.UsageError("Give --model or --any-model, and --threshold or --no-threshold, not both.")
    given |= {"models": () if any_model else models or None} | ({"threshold": ""} if no_threshold else {})
    number = policy.change_limits(context.tenant, context.actor, **given)
    _changed(context, number, *_settings(current_limits(context.tenant)))


@click.group()
def budget() -> None:
    """Monthly budgets, which the gate holds calls to."""


def _subject_options(function: Command) -> Command:
    for scope in (Scope.PRINCIPAL, Scope.AGENT, Scope.ACCOUNT):
        pattern = "" if scope == Scope.ACCOUNT else "; * is any text"
        function = click.option(f"--{scope}", help=f"For this {scope}{pattern}. [default: all spend]")(function)
    return function


def _subject(given: dict[str, str | None]) -> dict[str, Any]:
    named = [{"scope": scope, "name": name} for scope, name in given.items() if name is not None]
    if len(named) > 1:
        raise InvalidInput("A budget is for one account, one agent or one principal. Give just one of them.")
    return named[0] if named else {"scope": Scope.TENANT, "name": None}


@budget.command("set")
@click.argument("amount")
@_subject_options
@command(writes=True)
def set_budget(context: Context, amount: str, **given: str | None) -> None:
    """Add a budget, or change its amount."""
    number = policy.set_budget(context.tenant, context.actor, amount=amount, **_subject(given))
    monitoring = current_limits(context.tenant).mode == Mode.MONITOR
    _changed(context, number, "The budget is set.", *[_MONITOR_NOTE] * monitoring)


@budget.command("remove")
@_subject_options
@command(writes=True)
def remove_budget(context: Context, **given: str | None) -> None:
    """Remove a budget."""
    _changed(context, policy.remove_budget(context.tenant, context.actor, **_subject(given)), "The budget is removed.")


@budget.command("list")
@click.option("--month", metavar="YYYY-MM", help="[default: this month]")
@command()
def list_budgets(context: Context, month: str | None) -> None:
    """Show budget against actual."""
    month = parse_month(month) if month else month_of(context.tenant.today())
    uses, titles = month_against_budget(context.reader.whole_books, month), ["Budget", "Actual", "Reserved", "Left"]
    figures = [(use.budget.cents, use.actual_cents, use.reserved_cents, use.left_cents) for use in uses]
    rows = [
        [use.budget.subject, *(cents_text(cents, grouped=True) for cents in row)]
        for use, row in zip(uses, figures, strict=True)
    ]
    context.answer(
        {"month": month, "currency": context.tenant.currency, "budgets": [use.as_json() for use in uses]},
        table([f"{month}, in {context.tenant.currency}", *titles], rows, numbers=titles),
    )


@click.command("policy")
@click.argument("version", type=click.IntRange(0, 2**53), required=False)
@command()
def show_policy(context: Context, version: int | None) -> None:
    """Show the rules and the gate's limits, as they stand or as they were in a past VERSION."""
    found = find_version(context.tenant, current_version(context.tenant) if version is None else version)
    limits, row = limits_in(found.document), found.published
    context.answer(
        policy.version_json(found),
        printable(f"Policy version {found.number}" + (f", published {row.created_at} by {row.agent}" if row else "")),
        *_settings(limits),
        *(printable(f"Budget for {b.subject}: {cents_text(b.cents, grouped=True)}") for b in limits.budgets),
        *(printable(f"Rule {place}. {rule}") for place, rule in enumerate(rules_in(found.document), 1)),
    )


COMMANDS = (gate, budget, show_policy)
