"""A source of charges, whatever holds it."""

from collections.abc import Iterator
from typing import Protocol

from veritally.formats.charges import Charge, Findings, Skipped
from veritally.formats.format import Format


class Source(Protocol):
    format: Format
    findings: Findings
    header: list[str]
    """The column titles, or the fields of the first record."""

    def rows(self) -> Iterator[Charge | Skipped]: ...
