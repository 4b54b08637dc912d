"""The generic table, whose fields are also those of POST /v1/usage."""

import re
from collections.abc import Mapping, Set

from veritally.formats import tokens
from veritally.formats.charges import Charge, make_charge
from veritally.formats.columns import CellError, Cells, Columns, column_key
from veritally.formats.format import RowReader, TableFormat, priced
from veritally.formats.numbers import currency_named
from veritally.formats.providers import canonical_provider

# Each field that a column can be mapped to, and its other names.
FIELDS: Mapping[str, tuple[str, ...]] = {
    "date": (),
    "cost": (),
    "id": (),
    "provider": (),
    "model": (),
    "agent": (),
    "principal": (),
    "gl": (),
    "currency": ("currency_code", "ccy"),
    "input_tokens": ("prompt_tokens",),
    "output_tokens": ("completion_tokens",),
    "cached_tokens": ("cache_read_tokens", "cached_input_tokens", "input_cached_tokens"),
    "cache_write_tokens": (),
    "service_tier": (),
}
RESERVATION = "reservation"
"""The gate's reservation that a call settles: a field that is never mapped, and its key in the charge's detail."""

# Anthropic's own names, whose tokens come on top of `input_tokens`.
_BESIDE_INPUT = {"cache_read": "cache_read_input_tokens", "cache_write": "cache_creation_input_tokens"}
_MAY_BE_COST = re.compile("amount|spend|billed(?!.*token)|charge|cost(?!cent)|usd$|eur$")


def _is_cost(key: str) -> bool:
    """`cost`, or a title such as `Cost (EUR)`."""
    return key == "cost" or (key.startswith("cost") and currency_named(key[4:]) is not None)


def _claims(keys: Set[str]) -> bool:
    """Tokens are not priced beside a column that may be the cost: the user is asked to map the columns."""
    has_tokens = keys & {"inputtokens", "outputtokens", "prompttokens", "completiontokens"}
    return bool(keys & {"timestamp", "date"}) and (
        any(map(_is_cost, keys)) or (bool(has_tokens) and not any(map(_MAY_BE_COST.search, keys)))
    )


def _cost_title(columns: Columns) -> str:
    titles = [title for title in columns.header if _is_cost(column_key(title))]
    if len(titles) > 1:
        raise CellError(titles[1], f'"{titles[0]}" is a cost column too. Keep one of them, or choose', "map")
    return titles[0] if titles else "cost"


def _currency_in(title: str) -> str | None:
    """As in `Cost (EUR)`, `Amount €` or `costUSD`."""
    words = "".join(char if char.isalnum() else f" {char} " for char in title).split()
    return next(filter(None, map(currency_named, [column_key(title)[4:], *reversed(words)])), None)


def _reader(columns: Columns) -> RowReader:
    mapping = columns.conventions.mapping

    def named(field: str) -> tuple[str, ...]:
        """A field mapped to "" is not read."""
        return (mapping[field] or "(not read)",) if field in mapping else (field, *FIELDS[field])

    dates = (*named("date"), *named("date")) if "date" in mapping else ("timestamp", "date")
    cost_title = named("cost")[0] if "cost" in mapping else _cost_title(columns)
    columns.require(*dates)
    columns.require(cost_title, *named("input_tokens"), *named("output_tokens"))
    default_currency, _ = priced((0, _currency_in(cost_title)), None, columns.conventions.currency)

    read_id, read_cost = columns.id(*named("id")), columns.amount(cost_title)
    read_timestamp, read_date = map(columns.instant, dates)
    read_input, read_output, read_cached, read_written = (
        columns.count(*named(field))
        for field in ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
    )
    read_texts = columns.texts(*map(named, ("provider", "model", "agent", "principal", "gl", "currency")))
    tier = columns.text(*named("service_tier"))
    beside_input = {
        kind: columns.count(title) for kind, title in _BESIDE_INPUT.items() if columns.find(title) is not None
    }
    batch, read_reservation = columns.flag("batch"), columns.id(RESERVATION)

    def read(line: int, cells: Cells) -> Charge:
        moment = read_timestamp(cells) or read_date(cells)
        if moment is None:
            raise columns.empty(*dates)
        cost, input_tokens, output_tokens, detail = read_cost(cells), read_input(cells), read_output(cells), None
        extra = {kind: count(cells) or 0 for kind, count in beside_input.items()} if beside_input else None
        if extra:
            input_tokens = (input_tokens or 0) + sum(extra.values()) or input_tokens
        if cost is None:
            if input_tokens is None and output_tokens is None:
                raise CellError(cost_title, "it is empty, and the row has no token counts")
            served = "batch" if batch(cells) else tokens.tier_named(tier(cells))
            cached = {"cache_read": read_cached(cells), "cache_write": read_written(cells)} | (extra or {})
            detail = tokens.detail(served, cache_read=cached["cache_read"], cache_write=cached["cache_write"])
        if reservation := read_reservation(cells):
            detail = (detail or {}) | {RESERVATION: reservation}
        provider, model, agent, principal, gl, currency = read_texts(cells)
        code, nanos = priced(cost, currency, default_currency)
        return make_charge((
            line, *moment, read_id(cells), False, canonical_provider(provider), model, agent, principal, gl, code,
            nanos, input_tokens, output_tokens, None, 1, detail,
        ))  # fmt: skip

    return read


FORMAT = TableFormat("generic", "Generic table", "generic", _claims, _reader)
