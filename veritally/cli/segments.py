"""segment and people."""

from typing import IO

import click

from adjustments import settings
from ledger import people_lists, segments
from ledger.accounts import Chart
from veritally.cli.context import Context, command, table, worded
from veritally.core.text import printable
from veritally.formats.readers.lists import MAX_LIST_BYTES


def _show_segments(context: Context, only: str | None = None) -> None:
    chart, records, parts = Chart(context.tenant), [], []
    for each in [chart.segment(only)] if only else chart.segments:
        rows = [(value.code, value.name, value.erp_name or None) for value in chart.values(each).values()]
        values = [dict(zip(("code", "name", "erp_name"), row, strict=True)) for row in rows]
        records.append({"key": each.key, "name": each.name, "required": each.required, "values": values})
        title = printable(f"{each.place}. {each.name} ({each.key}){', required' * each.required}")
        parts.append(f"{title}\n{table(['Code', 'Name', 'In the ERP'], rows) if rows else 'No values yet.'}")
    context.answer({"segments": records}, "\n\n".join(parts) or "None.")


@click.group()
def segment() -> None:
    """Departments, products, locations and the like."""


@segment.command("list")
@command()
def list_segments(context: Context) -> None:
    """List the segments and their values."""
    _show_segments(context)


@segment.command()
@click.argument("key")
@click.option("--name", default="", help="[default: the key]")
@click.option("--required", is_flag=True, help="New spend without a value waits on Unallocated.")
@command(writes=True)
def create(context: Context, key: str, name: str, required: bool) -> None:
    """Create a segment, such as department. It cannot be removed."""
    settings.create_segment(context.tenant, context.actor, key=key, name=name, required=required)
    _show_segments(context)


@segment.command()
@click.argument("key")
@click.argument("code")
@click.option("--name", default="", help="[default: the code]")
@click.option("--erp-name", default="", help="What the ERP calls it, if that is something else.")
@command(writes=True)
def add(context: Context, key: str, code: str, name: str, erp_name: str) -> None:
    """Add a value to a segment."""
    segments.add_value(context.tenant, context.actor, segment=key, code=code, name=name, erp_name=erp_name)
    _show_segments(context, key)


@segment.command("set")
@click.argument("key")
@click.argument("code", required=False)
@click.option("--name")
@click.option("--required/--optional", default=None, help="For a segment.")
@click.option("--erp-name", help='For a value; "" for none.')
@command(writes=True)
def change(
    context: Context, key: str, code: str | None, name: str | None, required: bool | None, erp_name: str | None
) -> None:
    """Change a segment or, with CODE, one of its values."""
    if (required if code else erp_name) is not None or (name, required, erp_name) == (None, None, None):
        raise click.UsageError("A segment takes --name, --required or --optional. A value takes --name or --erp-name.")
    if code:
        settings.change_value(context.tenant, context.actor, segment=key, code=code, name=name, erp_name=erp_name)
    else:
        key = settings.change_segment(context.tenant, context.actor, key=key, name=name, required=required).key
    _show_segments(context, key)


@click.group()
def people() -> None:
    """The list that gives principals' and agents' new spend its segment values."""


@people.command("import")
@click.argument("file", type=click.File("rb"))
@command(writes=True)
def import_people(context: Context, file: IO[bytes]) -> None:
    """Add to the list, or correct it. Columns: principal or agent, segments' keys, and optionally from."""
    done = people_lists.import_people(context.tenant, context.actor, data=file.read(MAX_LIST_BYTES + 1))
    context.answer(done.as_json(), done.sentence, *map(worded, done.notes))


@people.command("list")
@command()
def list_people(context: Context) -> None:
    """List each name's values, and from when they hold."""
    found, names = people_lists.people(context.reader), [each.name for each in Chart(context.tenant).segments]
    rows = [(each.name, each.kind, each.starts, *each.segments.values()) for each in found]
    context.answer(
        {"people": [{each.kind: each.name, "from": each.starts, "segments": each.segments} for each in found]},
        table(["Name", "Kind", "From", *map(printable, names)], rows),
        *[people_lists.NEW_SPEND_ONLY] * bool(found),
    )


COMMANDS = (segment, people)
