"""OpenAI's cost CSV and Costs API pages: one row per UTC day and whatever the export was grouped by."""

from collections.abc import Set

from veritally.core.hashing import fingerprint
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import Cells, Columns
from veritally.formats.format import RowReader, TableFormat, priced
from veritally.formats.vendors.openai_buckets import TIMES, period_reader


def _claims(keys: Set[str]) -> bool:
    # A period without any usage is exported with the time columns alone.
    return keys == TIMES or bool("amountvalue" in keys and keys & TIMES)


def _model(line_item: str | None) -> str | None:
    """`batch api | gpt-5, cached input` names a model; `file search tool calls` does not."""
    model, comma, _ = (line_item or "").rpartition("|")[2].partition(",")
    return (model.strip() or None) if comma else None


def _reader(columns: Columns) -> RowReader:
    period = period_reader(columns)
    if len(columns.header) > len(TIMES):
        columns.require("amount_value")
    read_amount = columns.amount("amount_value")
    currency, line_item, model, key, organization = map(
        columns.text, ("amount_currency", "line_item", "model", "api_key_id", "organization_id")
    )
    project_id, project_name, user_id, email = map(
        columns.text, ("project_id", "project_name", "user_id", "user_email")
    )

    def read(line: int, cells: Cells) -> Charge | Skipped:
        (day, at, when), amount, item = period(cells), read_amount(cells), line_item(cells)
        project, user = project_name(cells) or project_id(cells), email(cells) or user_id(cells)
        if amount is None and not (item or project or currency(cells)):
            return Skipped("a day without spend", day)
        code, nanos = priced(amount, currency(cells), "USD")
        # Ids outlast a rename. A project's id also implies its organization.
        owner = project_id(cells) or project or organization(cells)
        identity = fingerprint(when, item and item.lower(), owner, key(cells), user_id(cells) or user)
        return Charge(
            line, day, at, identity, True, "openai", _model(item) or model(cells), key(cells) or project,
            user or project, None, code, nanos, item=item,
        )  # fmt: skip

    return read


FORMAT = TableFormat("openai-cost", "OpenAI cost export", "openai", _claims, _reader)
