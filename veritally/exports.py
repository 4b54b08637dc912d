"""The exports of a tenant's books, by kind."""

from typing import IO

from ledger.accounts import Chart
from veritally.analysis.sheets.summary import write_for_management
from veritally.audit.access_report import access_table
from veritally.chains import engine
from veritally.closing.tables import closing_tables
from veritally.core.errors import InvalidInput
from veritally.evidence.pack import write_pack
from veritally.reports.filters import Filters
from veritally.reports.queries.chargeback import chargeback_table
from veritally.reports.queries.journal import detail_table
from veritally.reports.queries.statements import segment_for_statements
from veritally.reports.writers.chain_rows import CHAINS, chain_lines
from veritally.reports.writers.csv_writer import write_csv
from veritally.reports.writers.focus import focus_table
from veritally.reports.writers.hledger import hledger_lines
from veritally.reports.writers.statements import write_statements
from veritally.reports.writers.workbook import Provenance, full_workbook, write_report
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Permission

KINDS = (*CHAINS, "csv", "xlsx", "chargeback", "statements", "focus", "hledger", "evidence", "access")
_OPEN_TO_LIMITED = ("csv", "xlsx", "chargeback", "statements")


def needed_for(kind: str) -> Permission:
    return Permission.READ_OWN if kind in _OPEN_TO_LIMITED else Permission.READ


def write_export(
    reader: Reader, kind: str, filters: Filters, provenance: Provenance, file: IO[bytes], by: str | None = None
) -> None:
    """`by` names the segment whose statements are wanted."""
    reader.actor.require(needed_for(kind))
    if kind == "evidence":
        write_pack(reader, filters, provenance, file)
        return
    with engine.snapshot():
        if kind == "xlsx":
            more = [] if reader.limit else closing_tables(reader, filters)
            with full_workbook(reader, filters, provenance, more, file) as workbook:
                write_for_management(workbook, reader, filters, provenance)
        elif kind == "chargeback":
            write_report(reader, filters, provenance, chargeback_table(reader, filters), file)
        elif kind == "statements":
            write_statements(reader, filters, provenance, segment_for_statements(Chart(reader), by), file)
        elif kind == "csv":
            write_csv(detail_table(reader, filters), file)
        elif kind == "focus":
            write_csv(focus_table(reader, filters), file, for_excel=False)
        elif kind == "hledger":
            file.writelines(hledger_lines(reader, filters))
        elif kind == "access":
            if filters != Filters():
                raise InvalidInput("The access report covers everyone, from the start. Leave the filters out.")
            write_csv(access_table(reader), file)
        elif filters != Filters():
            raise InvalidInput(
                "A chain is exported whole, since only the whole can be verified. Leave the filters out."
            )
        else:
            file.writelines(chain_lines(reader, kind))
