"""contract."""

from typing import Any

import click

from adjustments.requests import RequestState
from veritally.cli.adjusting import show_request
from veritally.cli.context import Context, command, table
from veritally.contracts import services
from veritally.contracts.commitments import standing_commitments
from veritally.contracts.contracts import find_contract, standing_contracts, worded
from veritally.contracts.postings import paid, postings, used
from veritally.contracts.ties import schedule_lines
from veritally.core.money import cents_text
from veritally.core.text import printable

_CONTRACT = click.argument("contract", metavar="NUMBER|NAME")


def _show(context: Context, state: RequestState) -> None:
    show_request(context, state)
    if said := services.consequence(context.reader.whole_books, state):
        click.echo(f"\n{said}", err=context.wants_json)


def _figures(*cents: int) -> list[str]:
    return [cents_text(each, grouped=True) for each in cents]


@click.group("contract")
def group() -> None:
    """Enter, change or end contracts, which the month-end run expenses month by month."""


@group.command()
@click.argument("name")
@click.option("--provider", required=True)
@click.option("--amount", required=True, help="For the whole term.")
@click.option("--start", metavar="DAY", required=True)
@click.option("--end", metavar="DAY", required=True, help="Its last day.")
@click.option("--to", metavar="CODING", required=True, help="What bears the cost.")
@click.option("--driver", metavar="NAME", default="", help="Split each month by this driver.")
@click.option("--in-arrears", is_flag=True, help="It is billed month by month, not paid ahead.")
@click.option("--seats", metavar="N", default="")
@click.option("--reason", default="")
@command(writes=True)
def add(context: Context, reason: str, **typed: Any) -> None:
    """Enter a contract. Paid ahead, its amount goes to prepaid, mirroring accounts payable."""
    new = services.NewContract(**typed)
    _show(context, services.add_contract(context.tenant, context.actor, contract=new, reason=reason))


@group.command("list")
@command()
def list_contracts(context: Context) -> None:
    """List the contracts and the cloud commitments, with what is expensed and what is prepaid."""
    tenant = context.reader.whole_books
    posted, contracts, commitments, rows = postings(tenant), [], [], []

    def figures(step: str, *, ahead: bool = True) -> dict[str, int]:
        return {"expensed": used(posted[step]), "prepaid": (paid(posted[step]) - used(posted[step])) * ahead}

    for contract in standing_contracts(tenant):
        terms, cents = contract.terms, figures(contract.step, ahead=not contract.terms.in_arrears)
        contracts.append(contract.as_json() | {name: cents_text(each) for name, each in cents.items()})
        term = f"{terms.start} to {terms.end}{', in arrears' * terms.in_arrears}"
        rows.append((contract.number, terms.name, terms.provider, term, *_figures(terms.amount_cents, *cents.values())))
    for each in standing_commitments(tenant, posted):
        cents = {"amount": each.amount} | figures(each.step)
        named = {"commitment": each.id, "provider": each.provider}
        commitments.append(named | {name: cents_text(figure) for name, figure in cents.items()})
        rows.append((None, each.id, each.provider, "Cloud commitment", *_figures(*cents.values())))
    headers = ["No.", "Name", "Provider", "Term", "Amount", "Expensed", "Prepaid"]
    context.answer({"contracts": contracts, "commitments": commitments}, table(headers, rows, numbers=headers[4:]))


@group.command()
@_CONTRACT
@command()
def show(context: Context, contract: str) -> None:
    """Show a contract's schedule, and what is posted of it."""
    found = find_contract(context.reader.whole_books, contract)
    lines, headers = schedule_lines(found), ["Month", "Planned", "Posted", "Left"]
    context.answer(
        found.as_json() | {"schedule": [line.as_json() for line in lines]},
        printable(f"Contract {found.number}: {worded(found.as_json(), context.tenant.currency)}") + "\n",
        table(headers, [(a.month, *_figures(a.planned, a.posted, a.left)) for a in lines], numbers=headers[1:]),
    )


@group.command()
@_CONTRACT
@click.option("--from", "from_month", metavar="YYYY-MM", help="By default the first open month that is not expensed.")
@click.option("--name")
@click.option("--amount", help="The new total, for the whole term.")
@click.option("--end", metavar="DAY", help="The new last day. The amount stays, unless it is given too.")
@click.option("--to", metavar="CODING")
@click.option("--driver", metavar="NAME", help='"" for none.')
@click.option("--seats", metavar="N")
@click.option("--reason", default="")
@command(writes=True)
def change(context: Context, contract: str, reason: str, **typed: str | None) -> None:
    """Change a contract from an open month on. Earlier months stay as they were."""
    asked = services.Change(**typed)
    _show(
        context, services.change_contract(context.tenant, context.actor, contract=contract, change=asked, reason=reason)
    )


@group.command()
@_CONTRACT
@click.option("--on", "day", metavar="DAY", required=True, help="Its last day.")
@click.option("--refund", metavar="AMOUNT|unused", default="", help="What the vendor pays back. The rest is expensed.")
@click.option("--reason", default="")
@command(writes=True)
def end(context: Context, **typed: str) -> None:
    """End a contract early."""
    _show(context, services.end_contract(context.tenant, context.actor, **typed))


@group.command("opening-balance")
@click.argument("commitment")
@click.option("--amount", required=True, help="What was left of it when its rows begin in these books.")
@click.option(
    "--from", "source", metavar="CODING", default="", help="Where its purchase was booked as spend, if it was."
)
@click.option("--reason", default="")
@command(writes=True)
def opening_balance(context: Context, **typed: str) -> None:
    """Hold as prepaid a cloud commitment whose purchase is in no imported bill, or was booked as spend."""
    _show(context, services.enter_balance(context.tenant, context.actor, **typed))


COMMANDS = (group,)
