"""anchor."""

import sys
from dataclasses import asdict

import click

from veritally.anchors import services
from veritally.anchors.coverage import coverage
from veritally.anchors.network import checks_blocks
from veritally.audit.anchors import ANCHOR_PROBLEMS
from veritally.audit.status import chain_status
from veritally.cli.context import Context, command
from veritally.core.text import counted, printable
from veritally.evidence.log import broken_row


@click.command()
@click.option("--status", is_flag=True, help="Only show how far the anchors reach. Nothing is sent.")
@command(writes=True)
def anchor(context: Context, status: bool) -> None:
    """Timestamp the decision chain's head in Bitcoin, and upgrade earlier receipts. Exits 1 if it is left unstamped."""
    checked = chain_status(context.tenant)
    broken_at = broken_row(checked)
    if status:
        reach = coverage(context.tenant, broken_at)
        faults = [problem["message"] for problem in checked.problems if problem["code"] in ANCHOR_PROBLEMS]
        faults += [printable(str(reach.failure))] if reach.failure else []
        said = f"Anchoring is {'on' if reach.switched_on else 'off'}. {reach.summary}"
        context.answer(reach.as_json(), said, *faults)
        return
    run = services.anchor(context.tenant, context.actor)
    reach = coverage(context.tenant, broken_at)
    for warning in run.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    lines = [f"Stamped decision row {run.stamped}." if run.stamped else "The head was stamped already."]
    if run.failed:
        lines = ["The head is not stamped: no calendar took it."]
    for number, state in ((run.attested, "attested"), (run.confirmed, "confirmed")):
        lines += [f"{counted(number, 'receipt')} now {state}."] if number else []
    lines.append(reach.summary)
    if reach.attested and not checks_blocks():
        lines.append("To confirm attested receipts, set VERITALLY_ESPLORA_URLS or VERITALLY_BITCOIN_NODE_URL.")
    context.answer(asdict(run) | reach.as_json(), *lines)
    sys.exit(1 if run.failed else 0)


COMMANDS = (anchor,)
