"""OpenAI's cost CSV: one row per UTC day and whatever the export was grouped by."""

from collections.abc import Set
from datetime import UTC

from veritally.core.hashing import fingerprint
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import CellError, Cells, Columns
from veritally.formats.format import Format, RowReader, day_and_instant, priced

_TIMES = frozenset({"starttime", "endtime", "starttimeiso", "endtimeiso"})


def _claims(keys: Set[str]) -> bool:
    # A period without any usage is exported with the time columns alone.
    return keys == _TIMES or bool("amountvalue" in keys and keys & _TIMES)


def _model(line_item: str | None) -> str | None:
    """`batch api | gpt-5, cached input` names a model; `file search tool calls` does not."""
    model, comma, _ = (line_item or "").rpartition("|")[2].partition(",")
    return (model.strip() or None) if comma else None


def _reader(columns: Columns) -> RowReader:
    columns.require("start_time", "start_time_iso")
    if len(columns.header) > len(_TIMES):
        columns.require("amount_value")
    read_start, read_iso = columns.moment("start_time"), columns.moment("start_time_iso")
    read_amount = columns.amount("amount_value")
    currency, line_item, key, organization = map(
        columns.text, ("amount_currency", "line_item", "api_key_id", "organization_id")
    )
    project_id, project_name, user_id, email = map(
        columns.text, ("project_id", "project_name", "user_id", "user_email")
    )

    def day_of(cells: Cells) -> str:
        try:
            start = read_start(cells) or read_iso(cells)
        except CellError:  # A spreadsheet may have reformatted the Unix seconds as a number.
            if (start := read_iso(cells)) is None:
                raise
        if start is None:
            raise columns.empty("start_time", "start_time_iso")
        return day_and_instant(start, UTC, UTC)[0]

    def read(line: int, cells: Cells) -> Charge | Skipped:
        day, amount, item = day_of(cells), read_amount(cells), line_item(cells)
        project, user = project_name(cells) or project_id(cells), email(cells) or user_id(cells)
        if amount is None and not (item or project or currency(cells)):
            return Skipped("a day without spend")
        code, nanos = priced(amount, currency(cells), "USD")
        # Ids outlast a rename. A project's id also implies its organization.
        owner = project_id(cells) or project or organization(cells)
        identity = fingerprint(day, item and item.lower(), owner, key(cells), user_id(cells) or user)
        return Charge(
            line, day, None, identity, True, "openai", _model(item), key(cells) or project, user or project,
            None, code, nanos, item=item,
        )  # fmt: skip

    return read


FORMAT = Format("openai-cost", "OpenAI cost export", "openai", _claims, _reader)
