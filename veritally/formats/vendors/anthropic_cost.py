"""Anthropic's Console cost CSV: one row per UTC day, model, workspace, key and kind of token."""

from collections.abc import Set
from datetime import UTC

from veritally.core.hashing import fingerprint
from veritally.formats.charges import Charge
from veritally.formats.columns import Cells, Columns
from veritally.formats.dates import day_and_instant
from veritally.formats.format import RowReader, TableFormat, priced, required_moment


def _claims(keys: Set[str]) -> bool:
    own = keys & {"costusd", "costtype", "tokentype"}
    return bool(own) if "usagedateutc" in keys else len(own) == 3 and bool(keys & {"date", "usagedate"})


def _reader(columns: Columns) -> RowReader:
    columns.require("cost_usd")
    read_date, read_cost = required_moment(columns, "usage_date_utc", "usage_date", "date"), columns.amount("cost_usd")
    model, workspace, key, token_type, cost_type, usage_type, context_window = (
        columns.text(name, blank="--")
        for name in ("model", "workspace", "api_key", "token_type", "cost_type", "usage_type", "context_window")
    )

    def read(line: int, cells: Cells) -> Charge:
        day, _ = day_and_instant(read_date(cells), UTC, UTC)
        code, nanos = priced(read_cost(cells), "USD", "USD")
        # Only the columns that every version of the export has, so that old and new files match.
        kinds = [(kind(cells) or "").lower() for kind in (token_type, cost_type, usage_type, context_window)]
        identity = fingerprint(day, model(cells), workspace(cells), key(cells), *kinds)
        return Charge(
            line, day, None, identity, True, "anthropic", model(cells), key(cells) or workspace(cells),
            workspace(cells), None, code, nanos, item=token_type(cells) or cost_type(cells),
        )  # fmt: skip

    return read


FORMAT = TableFormat("anthropic-cost", "Anthropic cost export", "anthropic", _claims, _reader)
