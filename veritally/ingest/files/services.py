"""Importing files. They are read before the tenant lock is taken, and then commit whole or not at all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from django.db import transaction

from veritally.chains.writer import tenant_lock
from veritally.core.errors import Refused, VeritallyError
from veritally.core.text import printable, storable
from veritally.ingest.files.booking import Progress, book_file
from veritally.ingest.files.options import AS_DETECTED, ImportOptions
from veritally.ingest.files.reading import read_file
from veritally.ingest.models import Import
from veritally.ingest.result import ImportResult
from veritally.ingest.staging import Staged
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Power


def import_files(
    tenant: Tenant,
    actor: Actor,
    *,
    files: Sequence[tuple[str, Path]],
    options: ImportOptions = AS_DETECTED,
    dry_run: bool = False,
    kind: Import.Kind = Import.Kind.FILE,
    progress: Progress = lambda step, done, total: None,
    before_commit: Callable[[list[ImportResult]], None] = lambda results: None,
) -> list[ImportResult]:
    """Import files, each given as its name and its path. A dry run does all the work and rolls it back."""
    actor.require(Power.PREPARE)
    read_as = (tenant.currency, tenant.time_zone)
    with ExitStack() as stack:
        read = []
        for name, path in files:
            with _naming(name):
                staged = stack.enter_context(Staged())
                size = path.stat().st_size if path.is_file() else 0
                report = partial(progress, f"Reading {storable(name)}", total=size)
                read.append(read_file(tenant, storable(name), path, options, staged, report))
        results = []
        with transaction.atomic(), tenant_lock(tenant):
            if read_as != (tenant.currency, tenant.time_zone):
                raise Refused("The tenant's currency or time zone changed during the import. Import it again.")
            for file in read:
                with _naming(file.name):
                    results.append(
                        book_file(tenant, actor, file, kind, progress, given=options.overlap, replaces=options.replaces)
                    )
            before_commit(results)
            # Pulls repeat all day, so one that finds nothing new leaves no record.
            idle = kind == Import.Kind.PULL and not options.overlap and not any(result.news for result in results)
            transaction.set_rollback(dry_run or idle)
    for result in results if dry_run or idle else ():
        result.source["import"] = None
    return results


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except VeritallyError as error:
        raise error.within(printable(name), file=storable(name)) from None
