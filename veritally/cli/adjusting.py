"""reclassify and request."""

from collections.abc import Sequence

import click

from adjustments import services
from adjustments.models import Request
from adjustments.obstacles import obstacles
from adjustments.planning import PlannedMove, Reclassification, amount_of, cleaned, parse_reclassification
from adjustments.posting import PlannedAdjustment, as_adjustments
from adjustments.requests import PENDING, RequestState, find_request, pending, request_states
from ledger.accounts import Chart
from veritally.cli.context import Command, Context, command, dimension_options, table
from veritally.cli.rule_preview import NOTHING_STORED, preview_lines
from veritally.cli.steps import step_lines
from veritally.core.money import cents_text
from veritally.core.text import printable
from veritally.reports.filters import parse_filters
from veritally.reports.movements import FIGURES, movement_table
from veritally.reports.names import name_of
from veritally.reports.queries.rule_preview import RulePreview, preview_asked, preview_waiting
from veritally.reports.sides import Sides


def _journal(context: Context, adjustments: Sequence[PlannedAdjustment], *, of_agents: bool) -> list[str]:
    chart = Chart(context.tenant)
    rows = [
        (
            a.ts,
            a.month,
            name_of("agent", a.agent) if of_agents else a.part or a.moves[0].provider,
            chart.label(a.to_account),
            chart.label(a.from_account),
            cents_text(a.amount_cents, grouped=True),
        )
        for a in adjustments
    ]
    headers = ["Date", "Usage month", "Agent" if of_agents else "For", "Debit", "Credit", "Amount"]
    return ["", table(headers, rows, numbers=["Amount"])] if rows else []


def _movements(state: RequestState) -> list[str]:
    if (found := movement_table(state.movements)) is None:
        return []
    sums = [[label, *[""] * 5, *figures] for label, *figures in found.sums]
    return ["", table(found.headers, found.lines + sums, numbers=FIGURES)]


def _show_plan(context: Context, asked: Reclassification, plan: Sequence[PlannedMove]) -> None:
    preview, cents = preview_asked(context.reader, asked), sum(amount_of(plan))
    body = {"dry_run": True, "asked": asked.as_json(), "amount": cents_text(cents)}
    context.answer(
        body | {"rule_preview": preview and preview.as_json()},
        NOTHING_STORED,
        *(preview_lines(preview, context.tenant.currency) if preview else ()),
        *_journal(context, as_adjustments(plan), of_agents=True),
    )


def show_request(context: Context, state: RequestState, preview: RulePreview | None = None) -> None:
    request, preview = state.request, preview or preview_waiting(context.reader, state)
    rules = [
        printable(f"{'Rule that it made' if state.reversed_by else 'Rule from then on'}: {r}") for r in state.rules
    ]
    if request.reverses and (name := request.terms.get("rule")):
        rules = [printable(f'It also removes the rule "{name}" that request {request.reverses} made.')]
    status = "waiting for approval" if state.status == PENDING else state.status
    approval = f" ({state.approval})" if state.approval else ""
    context.answer(
        state.as_json() | ({"rule_preview": preview.as_json()} if preview else {}),
        printable(f"Request {request.seq}, {state.describe(context.tenant.currency)}, is {status}{approval}."),
        *([printable(state.effect)] if state.effect else []),
        *(
            printable(f"It can no longer post. {why.message}")
            for why in obstacles(context.reader.whole_books, [state]).values()
        ),
        printable(f"Reason: {request.reason}"),
        *(preview_lines(preview, context.tenant.currency) if preview else rules),
        *(
            step_lines(context, state.steps)
            if state.steps
            else _journal(context, state.adjustments, of_agents=state.subject.reclassifies)
        ),
        *_movements(state),
    )


def source_options(function: Command) -> Command:
    """Those that say which spend is meant."""
    only = "Only this segment value; KEY=- for spend without one."
    function = click.option("--segment", "segments", metavar="KEY=CODE", multiple=True, help=only)(function)
    where = "The account or coding that the spend is on. 6000 takes in 6000/SALES, and 6000/- does not."
    return click.option("--from", "source", metavar="CODING", required=True, help=where)(dimension_options(function))


def narrowed(context: Context, source: str, segments: Sequence[str]) -> str:
    if not segments:
        return source
    return Sides(context.reader, parse_filters(context.reader, {"account": source, "segment": segments})).pattern


@click.command()
@source_options
@click.option(
    "--to",
    "targets",
    metavar="CODING[=60%|=12.50]",
    required=True,
    multiple=True,
    help="An expense or asset account, a coding, or /VALUE for only the segment. Repeat it to split.",
)
@click.option("--month", "months", metavar="YYYY-MM", multiple=True, help="The usage month. [default: every month]")
@click.option("--amount", help="How much to move. [default: all that remains]")
@click.option(
    "--date", "day", metavar="DAY", help="Not in the future. [default: the month's last day, or today if earlier]"
)
@click.option("--rule", metavar="NAME", help="Also send such spend to the target from now on.")
@click.option("--dry-run", is_flag=True, help="Show the journal and what the rule would take, and store nothing.")
@click.option("--reason", required=True)
@command(writes=True)
def reclassify(
    context: Context,
    source: str,
    segments: tuple[str, ...],
    targets: tuple[str, ...],
    months: tuple[str, ...],
    amount: str | None,
    day: str | None,
    rule: str | None,
    dry_run: bool,
    reason: str,
    **dimensions: str | None,
) -> None:
    """Move spend to other accounts with new chained entries."""
    scope = {name: value for name, value in dimensions.items() if value is not None}
    asked = parse_reclassification(
        narrowed(context, source, segments),
        targets,
        currency=context.tenant.currency,
        months=months,
        scopes=[scope],
        amount=amount,
        day=day,
        rule_name=rule,
    )
    if dry_run:
        return _show_plan(context, *services.preview(context.reader.whole_books, asked))
    preview = preview_asked(context.reader, cleaned(Chart(context.tenant), asked))
    show_request(context, services.reclassify(context.tenant, context.actor, asked=asked, reason=reason), preview)


@click.group()
def request() -> None:
    """See, approve, reject or reverse requests: reclassifications, true-ups and the like."""


@request.command("list")
@click.option("--pending", "only_pending", is_flag=True, help="Only those that wait for approval.")
@command()
def list_requests(context: Context, only_pending: bool) -> None:
    """List the requests, oldest first."""
    requests = pending(context.reader.whole_books) if only_pending else context.reader.of(Request)
    found = request_states(context.reader.whole_books, requests.order_by("seq"))
    records, blocked = [state.as_json() for state in found], obstacles(context.reader.whole_books, found)
    shown = [
        record | {"status": "pending, cannot post"} if record["request"] in blocked else record for record in records
    ]
    names = ("request", "kind", "status", "amount", "requested_by", "reason")
    headers = [name.replace("_", " ").capitalize() for name in names]
    context.answer(
        {"requests": records},
        table(headers, [[record[name] for name in names] for record in shown], numbers=["Amount"]),
    )


@request.command()
@click.argument("number", type=int)
@command()
def show(context: Context, number: int) -> None:
    """Show a request's journal."""
    show_request(context, find_request(context.reader.whole_books, number))


@request.command()
@click.argument("number", type=int)
@click.option("--comment", default="")
@command(writes=True)
def approve(context: Context, number: int, comment: str) -> None:
    """Post a waiting request. Nobody approves their own."""
    show_request(context, services.approve(context.tenant, context.actor, request=number, comment=comment))


@request.command()
@click.argument("number", type=int)
@click.option("--comment", default="", help="Required, unless the request is your own.")
@command(writes=True)
def reject(context: Context, number: int, comment: str) -> None:
    """Turn a waiting request down, or withdraw your own."""
    show_request(context, services.reject(context.tenant, context.actor, request=number, comment=comment))


@request.command()
@click.argument("number", type=int)
@click.option("--reason", required=True)
@command(writes=True)
def reverse(context: Context, number: int, reason: str) -> None:
    """Undo a posted request with linked entries."""
    show_request(context, services.reverse(context.tenant, context.actor, request=number, reason=reason))


COMMANDS = (reclassify, request)
