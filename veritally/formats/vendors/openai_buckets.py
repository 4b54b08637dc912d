"""The period of a row, as all of OpenAI's exports and API pages give it."""

from datetime import datetime

from veritally.formats.columns import CellError, Cells, Columns, Reader
from veritally.formats.format import bucket_period

TIMES = frozenset({"starttime", "endtime", "starttimeiso", "endtimeiso"})


def period_reader(columns: Columns) -> Reader[tuple[str, str | None, str]]:
    columns.require("start_time", "start_time_iso")
    start, end = _either(columns, "start_time"), _either(columns, "end_time")

    def read(cells: Cells) -> tuple[str, str | None, str]:
        if (moment := start(cells)) is None:
            raise columns.empty("start_time", "start_time_iso")
        return bucket_period(moment, end(cells))

    return read


def _either(columns: Columns, name: str) -> Reader[datetime | None]:
    unix, iso = columns.moment(name), columns.moment(f"{name}_iso")

    def read(cells: Cells) -> datetime | None:
        try:
            return unix(cells) or iso(cells)
        except CellError:  # A spreadsheet may have reformatted the Unix seconds as a number.
            if (moment := iso(cells)) is None:
                raise
            return moment

    return read
