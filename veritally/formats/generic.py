"""The generic table, whose fields are also those of POST /v1/usage."""

from collections.abc import Set

from veritally.formats.charges import Charge
from veritally.formats.columns import CellError, Cells, Columns, column_key
from veritally.formats.format import Format, RowReader, day_and_instant, priced
from veritally.formats.numbers import currency_named
from veritally.formats.providers import canonical_provider

FIELDS = (
    "id", "timestamp", "date", "provider", "model", "agent", "principal", "gl", "currency", "cost",
    "input_tokens", "output_tokens",
)  # fmt: skip


def _is_cost(key: str) -> bool:
    """`cost`, or a title such as `Cost (EUR)`."""
    return key == "cost" or (key.startswith("cost") and currency_named(key[4:]) is not None)


def _claims(keys: Set[str]) -> bool:
    return bool(keys & {"timestamp", "date"}) and (
        any(map(_is_cost, keys)) or bool(keys & {"inputtokens", "outputtokens"})
    )


def _reader(columns: Columns) -> RowReader:
    columns.require("timestamp", "date")
    cost_titles = [title for title in columns.header if _is_cost(column_key(title))]
    if len(cost_titles) > 1:
        raise CellError(cost_titles[1], f'"{cost_titles[0]}" is a cost column too. Keep one of them')
    cost_title = cost_titles[0] if cost_titles else "cost"
    columns.require(cost_title, "input_tokens", "output_tokens")
    zone = columns.conventions.zone
    in_title = currency_named(column_key(cost_title)[4:] or cost_title[4:].strip(" ()[]"))
    default_currency, _ = priced((0, in_title), None, columns.conventions.currency)

    read_id, read_cost = columns.id("id"), columns.amount(cost_title)
    read_timestamp, read_date = columns.moment("timestamp"), columns.moment("date")
    read_input, read_output = columns.count("input_tokens"), columns.count("output_tokens")
    provider, model, agent, principal, gl, currency = map(
        columns.text, ("provider", "model", "agent", "principal", "gl", "currency")
    )

    def read(line: int, cells: Cells) -> Charge:
        moment = read_timestamp(cells) or read_date(cells)
        if moment is None:
            raise columns.empty("timestamp", "date")
        cost, input_tokens, output_tokens = read_cost(cells), read_input(cells), read_output(cells)
        if cost is None and input_tokens is None and output_tokens is None:
            raise CellError(cost_title, "it is empty, and the row has no token counts")
        day, at = day_and_instant(moment, zone, zone)
        code, nanos = priced(cost, currency(cells), default_currency)
        return Charge(
            line, day, at, read_id(cells), False, canonical_provider(provider(cells)), model(cells),
            agent(cells), principal(cells), gl(cells), code, nanos, input_tokens, output_tokens,
        )  # fmt: skip

    return read


FORMAT = Format("generic", "Generic table", "generic", _claims, _reader)
