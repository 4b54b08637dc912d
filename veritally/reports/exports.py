"""The exports of a tenant's books, by kind."""

from typing import IO

from veritally.chains import engine
from veritally.core.errors import InvalidInput
from veritally.reports.chain_rows import CHAINS, chain_lines
from veritally.reports.csv_writer import write_csv
from veritally.reports.filters import Filters
from veritally.reports.journal import detail_table
from veritally.reports.workbook import Provenance, write_workbook
from veritally.tenants.models import Tenant

KINDS = (*CHAINS, "csv", "xlsx")


def write_export(tenant: Tenant, kind: str, filters: Filters, provenance: Provenance, file: IO[bytes]) -> None:
    with engine.snapshot():
        if kind == "xlsx":
            write_workbook(tenant, filters, provenance, file)
        elif kind == "csv":
            write_csv(detail_table(tenant, filters), file)
        elif filters != Filters():
            raise InvalidInput(
                "A chain is exported whole, since only the whole can be verified. Leave the filters out."
            )
        else:
            file.writelines(chain_lines(tenant, kind))
