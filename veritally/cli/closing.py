"""close, reopen, invoice and reconcile."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from veritally.audit.status import verify_now
from veritally.cli.adjusting import show_request
from veritally.cli.context import Context, command, table
from veritally.cli.review import review
from veritally.closing import entries, invoices
from veritally.closing.checklist import checklist
from veritally.closing.close import chains_item, close_month, out_of_turn, request_reopening
from veritally.closing.findings import TITLES, Item, with_waivers
from veritally.closing.invoice_lists import import_invoices
from veritally.closing.reconciliation import active_invoices, invoices_json, reconciliation, reconciliations
from veritally.closing.roll_forward import clearing_roll_forward
from veritally.closing.tables import reconciliation_table
from veritally.core.days import first_day, last_day, parse_month
from veritally.core.errors import Refused
from veritally.core.money import cents_text
from veritally.core.text import printable
from veritally.formats.readers.lists import MAX_LIST_BYTES
from veritally.reports.filters import Filters
from veritally.reports.table import Kind, Table


def _items(items: list[Item]) -> str:
    rows = []
    for item in items:
        found = [(item.title, item.state_of(each), each.key, each.detail) for each in item.findings]
        rows += found or [(item.title, item.state, "", item.detail)]
    return table(["Check", "State", "Item", "Detail"], rows)


def _printed(report: Table, width: int | None = None) -> str:
    columns = report.columns[:width]
    rows = [
        [
            cents_text(v, grouped=True) if column.kind is Kind.MONEY else v
            for column, v in zip(columns, row, strict=False)
        ]
        for row in report.rows
    ]
    return table([c.title for c in columns], rows, numbers=[c.title for c in columns if c.kind is Kind.MONEY])


@click.command()
@click.argument("month", metavar="YYYY-MM")
@click.option("--waive", metavar="REASON", help="Close despite every open item. A broken chain cannot be waived.")
@click.option(
    "--waive-item",
    nargs=2,
    multiple=True,
    metavar="ITEM[=AMOUNT] REASON",
    help="Waive one item, such as held or invoices:openai=25.00. With an amount, only while it is that amount.",
)
@click.option("--dry-run", is_flag=True, help="Show the checklist and close nothing. Exits 1 if an item is open.")
@command(writes=True)
def close(
    context: Context, month: str, waive: str | None, waive_item: tuple[tuple[str, str], ...], dry_run: bool
) -> None:
    """Check a month and lock it. Spend that arrives later is dated the first open day."""
    tenant, month = context.tenant, parse_month(month)
    alone, alone_lines = review(context, month)
    if dry_run:
        if refusal := out_of_turn(context.reader.whole_books, month):
            raise refusal
        items = checklist(context.reader.whole_books, month, chains_item(verify_now(tenant)))
        items = with_waivers(items, month, dict(waive_item))
        listed, lines = [item.as_json() for item in items], [_items(items), *alone_lines]
        if any(item.state == "open" for item in items):
            click.echo("\n".join(lines), err=context.wants_json)
            raise Refused(f"{month} is not ready to close.", code="not_ready", checklist=listed)
        context.answer({"month": month, "checklist": listed} | alone, *lines, f"\n{month} is ready.")
        return
    waivers = ({} if waive is None else dict.fromkeys(TITLES, waive)) | dict(waive_item)
    closed = close_month(tenant, context.actor, month=month, waivers=waivers)
    context.answer(
        closed.as_json() | alone,
        _items(closed.items),
        *alone_lines,
        f"\nClosed {month}, with all before it, in decision row {closed.change.decision}.",
    )


@click.command()
@click.argument("month", metavar="YYYY-MM")
@click.option("--reason", required=True)
@command(writes=True)
def reopen(context: Context, month: str, reason: str) -> None:
    """Reopen the latest closed month. Outside single-person mode, a second person approves."""
    show_request(context, request_reopening(context.tenant, context.actor, month=month, reason=reason))


@click.command()
@click.argument("month", metavar="YYYY-MM")
@command()
def reconcile(context: Context, month: str) -> None:
    """Show each provider's month against its invoices, and the clearing account's roll-forward."""
    month = parse_month(month)
    found = reconciliations(context.reader.whole_books, month)
    rolled = clearing_roll_forward(context.reader, Filters(first_day(month), last_day(month)))
    names = [step.lower().replace("-", "_") for step in (*rolled.steps, "closing")]
    context.answer(
        {
            "providers": [each.as_json() for each in found],
            "roll_forward": [
                {"provider": provider} | dict(zip(names, map(cents_text, figures), strict=True))
                for provider, figures in rolled.rows
            ],
        },
        _printed(reconciliation_table(found), -2),
        f"\n{rolled.title}, by posting date\n",
        _printed(rolled.table()),
    )


@click.group()
def invoice() -> None:
    """Enter, import, list or void providers' invoices."""


@invoice.command()
@click.option("--provider", required=True)
@click.option("--month", metavar="YYYY-MM", required=True, help="The service month.")
@click.option("--number", required=True)
@click.option("--total", required=True, help="The amount to pay.")
@click.option("--tax", default="", help="The tax and fees in the total.")
@click.option("--credits", default="", help="The discounts and free credits that it deducts.")
@click.option("--prepaid", default="", help="What it deducts as paid from prepaid credits.")
@click.option("--currency", default="", help="That of the amounts above. [default: the books']")
@click.option("--booked", default="", help="The total in the books' currency, as accounts payable booked it.")
@click.option("--rate", default="", help="Instead of --booked. [default: your rate on the month's last day]")
@click.option("--document", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@command(writes=True)
def add(context: Context, document: Path | None, **typed: str) -> None:
    """Enter an invoice. It posts nothing by itself."""
    with ExitStack() as files:
        attached = (document.name, files.enter_context(document.open("rb"))) if document else None
        new = invoices.add_invoice(
            context.tenant, context.actor, invoice=invoices.NewInvoice(**typed), document=attached
        )
    bills = {bill.provider: bill for bill in entries.expected_bills(context.reader.whole_books, new.month)}
    found = bills.get(new.provider) or reconciliation(context.reader.whole_books, new.provider, new.month)
    accrued = found.against_accrual and cents_text(found.against_accrual, grouped=True)
    context.answer(
        invoices_json(context.reader.whole_books, [new])[0],
        printable(f"Entered {new.number} from {new.provider} as invoice {new.seq}."),
        f"Unexplained for {new.month}: {cents_text(found.unexplained, grouped=True)}.",
        *([f"Exchange difference: {cents_text(found.exchange, grouped=True)}."] if found.exchange else []),
        *(
            [f"It is set against the accrual of {accrued}. Its true-up books it in the accrual's place."]
            if accrued
            else []
        ),
    )


@invoice.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--month", metavar="YYYY-MM", default="", help="The service month of rows that have no period.")
@click.option("--vendor", "vendors", metavar="NAME=PROVIDER", multiple=True, help="Match a vendor. It is remembered.")
@command(writes=True)
def import_list(context: Context, file: Path, month: str, vendors: tuple[str, ...]) -> None:
    """Enter the providers' invoices in a list from accounts payable: all of them, or none."""
    with file.open("rb") as opened:
        data = opened.read(MAX_LIST_BYTES + 1)
    result = import_invoices(context.tenant, context.actor, name=file.name, data=data, month=month, vendors=vendors)
    body = result.as_json(context.reader.whole_books)
    listed = [_invoice_table(body["entered"]), ""] if result.entered else []
    context.answer(body, *listed, *map(printable, result.sentences))


def _invoice_table(records: list[dict[str, Any]]) -> str:
    names = ("invoice", "provider", "month", "number", "total", "document_name")
    headers = [name.split("_")[0].capitalize() for name in names]
    return table(headers, [[record[name] for name in names] for record in records], numbers=["Total"])


@invoice.command("list")
@command()
def list_invoices(context: Context) -> None:
    """List the invoices that stand."""
    records = invoices_json(context.reader.whole_books, active_invoices(context.reader.whole_books))
    context.answer({"invoices": records}, _invoice_table(records))


@invoice.command()
@click.argument("seq", metavar="INVOICE", type=click.IntRange(0, 10**15))
@click.option("--reason", required=True)
@command(writes=True)
def void(context: Context, seq: int, reason: str) -> None:
    """Void a mistaken invoice, by its place in `invoice list`. What was posted for it stays."""
    voided = invoices.void_invoice(context.tenant, context.actor, seq=seq, reason=reason)
    context.answer(
        invoices_json(context.reader.whole_books, [voided])[0],
        printable(f"Voided {voided.number} from {voided.provider}."),
    )


COMMANDS = (close, reopen, reconcile, invoice)
