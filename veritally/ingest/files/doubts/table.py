"""A table as the signs look at it: how it was read, and its first rows by column."""

from dataclasses import dataclass
from functools import cached_property

from veritally.formats.charges import Charge
from veritally.formats.columns import Cells, column_key, is_blank
from veritally.formats.readers.source import SAMPLE_ROWS, Source
from veritally.ingest.files.memory import Kept
from veritally.ingest.files.options import ImportOptions
from veritally.tenants.models import Tenant


@dataclass
class Table:
    tenant: Tenant
    source: Source
    given: ImportOptions
    options: ImportOptions
    """Those given, with what is remembered."""
    kept: Kept

    @cached_property
    def rows(self) -> list[tuple[Charge, Cells]]:
        return [(row, each.cells) for each in self.source.sample for row in each.read if isinstance(row, Charge)]

    @property
    def is_whole(self) -> bool:
        """Whether the sample has every row."""
        return len(self.source.sample) < SAMPLE_ROWS

    @property
    def fields(self) -> dict[str, str]:
        return self.source.findings.fields

    @property
    def money_title(self) -> str:
        return self.fields.get("cost") or self.fields.get("price") or ""

    @property
    def unused(self) -> list[str]:
        titles, read = self.source.titles, {*self.fields.values(), *self.source.findings.segment_titles}
        return [title for title in titles if title and title not in read and titles.count(title) == 1]

    def cells(self, title: str) -> list[str]:
        """The column's cells, beside `rows`."""
        index = self.source.titles.index(title) if title in self.source.titles else None
        return [cells[index] if index is not None and index < len(cells) else "" for _, cells in self.rows]

    def values(self, title: str, *, of_all_rows: bool = True) -> set[str]:
        """What the column holds. Free text is not read to its end."""
        values = {cell.strip() for cell in self.cells(title)}
        for (cell,) in self.source.columns([title]) if of_all_rows and not self.is_whole else ():
            if len(values) > SAMPLE_ROWS:
                break
            values.add(cell.strip())
        return {value for value in values if not is_blank(value)}

    def is_filtered_by(self, title: str) -> bool:
        filters = (*self.options.only, *self.options.without, *self.options.refunds)
        return any(column_key(its) == column_key(title) for its, _ in filters)
