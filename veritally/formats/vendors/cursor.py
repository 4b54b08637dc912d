"""Cursor's usage events. Only On-Demand is a charge: included and errored events show dollar figures too."""

import re
from collections.abc import Set
from datetime import UTC

from veritally.core.hashing import fingerprint
from veritally.core.text import quoted
from veritally.formats import tokens
from veritally.formats.charges import NO_CHARGE, Charge
from veritally.formats.columns import CellError, Cells, Columns, column_key
from veritally.formats.dates import day_and_instant
from veritally.formats.format import RowReader, TableFormat, priced, required_moment

_CHARGED_KINDS = ("ondemand", "usagebased")
_FREE_KINDS = re.compile("included|errored|aborted|free|trial|notcharged|nocharge|apikey")
_OWN = {"maxmode", "inputwcachewrite", "inputwocachewrite", "cloudagentid", "automationid"}
_NOTHING = frozenset({"included", "free", "-"})


def _claims(keys: Set[str]) -> bool:
    plainly = {"kind", "cost"} <= keys and not keys & {"id", "provider", "agent", "principal", "gl"}
    return "date" in keys and bool(keys & _OWN or plainly)


def _reader(columns: Columns) -> RowReader:
    columns.require("Kind")
    columns.require("Cost")
    date, cost = required_moment(columns, "Date"), columns.amount("Cost", words=_NOTHING)
    read_kind, model, read_user, automation = map(columns.text, ("Kind", "Model", "User", "Automation ID"))
    inputs = list(map(columns.count, ("Input (w/o Cache Write)", "Input (w/ Cache Write)", "Cache Read")))
    output = columns.count("Output Tokens", "Output")
    surely_cursor = any(column_key(title) in _OWN for title in columns.header)

    def read(line: int, cells: Cells) -> Charge:
        moment, kind, user = date(cells), read_kind(cells), read_user(cells)
        if kind is None:
            raise columns.empty("Kind")
        timed = moment.time() != moment.min.time()
        day, at = day_and_instant(moment, UTC, columns.conventions.zone if timed else UTC)
        user = None if user == "You" else user
        plain, written, cached = (count(cells) for count in inputs)
        if column_key(kind).startswith(_CHARGED_KINDS):
            code, nanos = priced(cost(cells), "USD", "USD")
            detail = tokens.detail(cache_read=cached, cache_write=written)
        elif not (surely_cursor or _FREE_KINDS.search(column_key(kind))):
            cause = f"{quoted(kind)} is none of Cursor's. If the file is not Cursor's, choose the format generic"
            raise CellError("Kind", cause, "format")
        else:
            code, nanos, detail = "USD", 0, {NO_CHARGE: f"not a charge ({kind})"}
        # A past event's kind and cost change between exports, so neither is part of its identity.
        return Charge(
            line, day, at if timed else None, fingerprint(at, user and user.lower(), model(cells)), True, "cursor",
            model(cells), automation(cells) or user or "Cursor", user, None, code, nanos,
            None if plain is None else plain + (written or 0) + (cached or 0), output(cells), kind, detail=detail,
        )  # fmt: skip

    return read


FORMAT = TableFormat("cursor", "Cursor usage events", "cursor", _claims, _reader)
