"""price and rate."""

from typing import Any

import click

from veritally.cli.context import Command, Context, command, table, worded
from veritally.cli.importing import described
from veritally.ingest.held.services import enter_term_and_post
from veritally.pricing.kinds import plain
from veritally.pricing.models import Term
from veritally.pricing.terms import PRICE_KINDS, NewTerm, active_terms, withdraw_term

_starts = click.option("--from", "starts", metavar="DAY", required=True, help="The first day of usage that it is for.")
_provider = click.option("--provider", help="[default: any]")


def _enter(context: Context, term: NewTerm) -> None:
    seq, result = enter_term_and_post(context.tenant, context.actor, term=term)
    notes = [*["It settles none of the held rows."] * bool(result.rows), *map(worded, result.notes)]
    context.answer(
        {"number": seq} | result.as_json(),
        f"Entered {term.kind.value} {seq}. Usage that is already booked keeps its amount.",
        *(["Held rows:", *described(result, context.tenant.currency)] if result.rows > result.held else notes),
    )


def _list(context: Context, *kinds: Term.Kind) -> None:
    records: list[dict[str, Any]] = [
        {"number": term.seq, "kind": term.kind, "from": str(term.starts)}
        | {name: getattr(term, name) for name in ("provider", "model", "tier", "currency")}
        | {"figures": {name: plain(value) for name, value in term.values.items()}}
        for term in active_terms(context.tenant)
        if term.kind in kinds
    ]
    rows = [[*list(r.values())[:-1], ", ".join(map(" ".join, r["figures"].items()))] for r in records]
    context.answer({"terms": records}, table([name.capitalize() for name in next(iter(records), ())], rows))


@click.group()
def price() -> None:
    """Your own prices and discounts, for usage that comes without a cost."""


def _price_options(function: Command) -> Command:
    for kind, label in reversed(PRICE_KINDS.items()):
        flag = f"--{kind.replace('_', '-')}"
        function = click.option(flag, metavar="X", help=f"{label}.")(function)
    return function


@price.command("set")
@click.argument("model")
@_price_options
@_starts
@_provider
@click.option("--tier", help="Such as priority. [default: standard, of which batch and flex cost half]")
@click.option("--currency", help="[default: the books']")
@command(writes=True)
def set_price(context: Context, **given: Any) -> None:
    """Enter a model's prices per million tokens, and book the rows held for them. In MODEL, * is any text.

    Give --input and --output together. Without them, the other kinds are added to the price that the model has.
    """
    figures = {kind: given.pop(kind) for kind in PRICE_KINDS}
    if not any(figures.values()) or (figures["input"] is None) != (figures["output"] is None):
        raise click.UsageError(f"Missing option '--{'input' if figures['input'] is None else 'output'}'.")
    _enter(context, NewTerm(Term.Kind.PRICE, figures=figures, **given))


@price.command()
@click.argument("percent")
@_starts
@_provider
@click.option("--model", metavar="PATTERN", help="[default: any]")
@command(writes=True)
def discount(context: Context, percent: str, **given: Any) -> None:
    """Enter a discount on list prices. It never applies to a cost that a source states."""
    _enter(context, NewTerm(Term.Kind.DISCOUNT, figures={"percent": percent}, **given))


@price.command("list")
@command()
def list_prices(context: Context) -> None:
    """List the prices and discounts."""
    _list(context, Term.Kind.PRICE, Term.Kind.DISCOUNT)


@click.group()
def rate() -> None:
    """Exchange rates."""


@rate.command("set")
@click.argument("currency")
@click.argument("rate")
@_starts
@command(writes=True)
def set_rate(context: Context, rate: str, **given: Any) -> None:
    """Enter what one unit of CURRENCY is worth in the books' currency, and book the rows held for it."""
    _enter(context, NewTerm(Term.Kind.RATE, figures={"rate": rate}, **given))


@rate.command("list")
@command()
def list_rates(context: Context) -> None:
    """List the rates."""
    _list(context, Term.Kind.RATE)


@click.command()
@click.argument("number", type=int)
@command(writes=True)
def remove(context: Context, number: int) -> None:
    """Withdraw one by its number. Usage that is already booked keeps its amount."""
    withdraw_term(context.tenant, context.actor, seq=number)
    context.answer({"withdrawn": number}, f"Withdrew number {number}.")


price.add_command(remove)
rate.add_command(remove)
COMMANDS = (price, rate)
