"""Pages of Anthropic's cost_report API. `amount` is in cents: "946.6" is $9.466."""

from collections.abc import Set

from veritally.core.hashing import fingerprint
from veritally.core.money import divide
from veritally.formats.charges import Charge
from veritally.formats.columns import Cells, Columns
from veritally.formats.format import RowReader, TableFormat, bucket_period, priced, required_moment

DEFAULT_WORKSPACE = "Default"


def _claims(keys: Set[str]) -> bool:
    return "startingat" in keys and bool(keys & {"amount", "costamount"})


def _reader(columns: Columns) -> RowReader:
    columns.require("amount", "cost_amount")
    start, end = required_moment(columns, "starting_at"), columns.moment("ending_at")
    read_cents, currency = columns.amount("amount", "cost_amount"), columns.text("currency", "cost_currency")
    workspace_id, model, description = map(columns.text, ("workspace_id", "model", "description"))
    kinds = list(map(columns.text, ("token_type", "cost_type", "service_tier", "context_window")))

    def read(line: int, cells: Cells) -> Charge:
        day, at, when = bucket_period(start(cells), end(cells))
        code, cents = priced(read_cents(cells), currency(cells), "USD")
        kind, workspace = [each(cells) for each in kinds], workspace_id(cells) or DEFAULT_WORKSPACE
        identity = fingerprint(when, model(cells), workspace, *kind)
        return Charge(
            line, day, at, identity, True, "anthropic", model(cells), workspace, workspace, None, code,
            None if cents is None else divide(cents, 100), item=kind[0] or kind[1] or description(cells),
        )  # fmt: skip

    return read


FORMAT = TableFormat("anthropic-cost-report", "Anthropic cost report", "anthropic", _claims, _reader)
