"""Reports as files. Each is written to disk first, so that no read stays open on a slow connection."""

from collections.abc import AsyncIterator, Callable
from tempfile import TemporaryFile
from typing import IO

from asgiref.sync import sync_to_async
from django.conf import settings
from django.http import FileResponse
from django.utils.text import slugify

from veritally.audit.brief import shown_to
from veritally.audit.status import verify_now
from veritally.chains import engine
from veritally.core.errors import InvalidInput
from veritally.exports import write_export
from veritally.reports.damage import naming_damage
from veritally.reports.filters import Filters
from veritally.reports.table import Table
from veritally.reports.writers.csv_writer import write_csv
from veritally.reports.writers.workbook import Provenance, write_report
from veritally.tenants.roles import Permission
from veritally.web.filters import whole_month
from veritally.web.pages import PageContext, tenant_page

_TYPES = {"csv": "text/csv; charset=utf-8", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}


class StreamedFile(FileResponse):
    """Under ASGI, Django's own FileResponse reads the whole file into memory."""

    block_size = 1 << 18

    async def __aiter__(self) -> AsyncIterator[bytes]:
        blocks = iter(self)
        while block := await sync_to_async(lambda: next(blocks, b""), thread_sensitive=False)():
            yield block


def _respond(
    page: PageContext, filters: Filters, title: str, kind: str, write: Callable[[IO[bytes]], None]
) -> FileResponse:
    file = TemporaryFile(dir=settings.DATA_FOLDER)  # noqa: SIM115 (the response closes it)
    try:
        with naming_damage(lambda: shown_to(page.actor, verify_now(page.tenant)).problems):
            write(file)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    name = slugify(f"{page.tenant.slug} {title} {whole_month(filters) or filters.period_text}")
    return StreamedFile(file, as_attachment=True, filename=f"{name}.{kind}", content_type=_TYPES[kind])


def wants_download(page: PageContext) -> bool:
    return "download" in page.request.GET


def download(page: PageContext, filters: Filters, title: str, make_table: Callable[[], Table]) -> FileResponse:
    """The report on screen, whole, in the format that `?download=` names."""
    kind = page.request.GET["download"]
    if kind not in _TYPES:
        raise InvalidInput("A report downloads as xlsx or csv.")
    provenance = Provenance(page.actor.label, str(page.status))

    def write(file: IO[bytes]) -> None:
        with engine.snapshot():
            if kind == "csv":
                write_csv(make_table(), file)
            else:
                write_report(page.reader, filters, provenance, make_table(), file)

    return _respond(page, filters, title, kind, write)


def download_export(page: PageContext, filters: Filters, title: str, kind: str, by: str | None = None) -> FileResponse:
    """One of the exports that are workbooks."""
    provenance = Provenance(page.actor.label, str(page.status))
    return _respond(
        page, filters, title, "xlsx", lambda file: write_export(page.reader, kind, filters, provenance, file, by)
    )


def download_links(page: PageContext, route: str, filters: Filters, **more: str) -> dict[str, str]:
    return {kind: page.url(route, filters=filters, **more, download=kind) for kind in _TYPES}


@tenant_page(get=Permission.READ_OWN)
def workbook(page: PageContext) -> FileResponse:
    return download_export(page, page.filters.of_balances, "workbook", "xlsx")
