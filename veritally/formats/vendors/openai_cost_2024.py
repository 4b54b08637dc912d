"""The cost export of OpenAI's earlier dashboard. `cost` is in cents, and `cost_in_major` in dollars."""

from collections.abc import Set
from contextlib import suppress
from datetime import datetime, time

from veritally.core.hashing import fingerprint
from veritally.core.money import NANOS_PER_CENT, divide
from veritally.formats.charges import Charge
from veritally.formats.columns import CellError, Cells, Columns
from veritally.formats.format import RowReader, TableFormat, priced, required_moment
from veritally.formats.vendors.periods import day_of

_ALWAYS = {"timestamp", "currency", "name", "cost", "date"}
_IDS = {"projectid", "organizationid", "userid"}
_OF_OTHER_TABLES = {"id", "provider", "model", "agent", "principal", "gl"}


def _claims(keys: Set[str]) -> bool:
    if "costinmajor" in keys:
        return bool(keys & {"timestamp", "date"} and keys & {"name", "currency", *_IDS}) and "provider" not in keys
    return keys >= _ALWAYS and not keys & _OF_OTHER_TABLES and (keys == _ALWAYS or bool(keys & _IDS))


def _reader(columns: Columns) -> RowReader:
    columns.require("cost", "cost_in_major")
    timestamp, date = columns.moment("timestamp"), required_moment(columns, "date", "timestamp")
    read_cents, read_major, currency = columns.amount("cost"), columns.amount("cost_in_major"), columns.text("currency")
    read_texts = columns.texts(
        ("name",), ("project_id",), ("project_name",), ("organization_id",), ("user_id",), ("user_email",)
    )
    if columns.find("cost_in_major") is None:
        text = "It has the columns of OpenAI's 2024 export, so its cost is read as cents."
        columns.findings.note("read_as_cents", f"{text} If it is not OpenAI's, choose the format generic.", "format")

    def start(cells: Cells) -> datetime:
        """A spreadsheet may have rounded the seconds, or put the date in an order that is in doubt."""
        with suppress(CellError):
            if (moment := timestamp(cells)) and moment.time() == time():
                return moment
        return date(cells)

    def read(line: int, cells: Cells) -> Charge:
        day, (code, cents) = day_of(start(cells)).day, priced(read_cents(cells), currency(cells), "USD")
        major = priced(read_major(cells), code, code)[1]
        nanos = major if cents is None else divide(cents, 100)
        if nanos is None:
            raise columns.empty("cost", "cost_in_major")
        if major is not None and abs(major - nanos) > NANOS_PER_CENT:
            raise CellError("cost_in_major", 'it is not a hundredth of "cost". Import the original file')
        name, project_id, project_name, organization, user_id, email = read_texts(cells)
        project, user = project_name or project_id, email or user_id
        identity = fingerprint(day, name and name.lower(), project_id or project or organization, None, user_id or user)
        return Charge(
            line, day, None, identity, True, "openai", name, project, user or project, None, code, nanos, item=name
        )

    return read


FORMAT = TableFormat("openai-cost-2024", "OpenAI cost export of 2024", "openai", _claims, _reader)
