"""Keeping files that wait for approval: only the charges read from them, so no prompt text, and in the database."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple
from typing import Any

from adjustments.models import Outcome
from veritally.core.errors import Note, Refused
from veritally.formats.charges import ChargeColumns, Findings, Service, Skipped
from veritally.formats.detect import FORMATS
from veritally.ingest.files.options import ImportOptions
from veritally.ingest.files.preview import FilePreview
from veritally.ingest.files.reading import ReadFile
from veritally.ingest.models import KeptPart
from veritally.ingest.staging import Staged
from veritally.tenants.models import Tenant


def digest_of(files: Sequence[ReadFile]) -> str:
    digest = hashlib.sha256()
    for part in _parts(files):
        digest.update(part)
    return digest.hexdigest()


def keep(tenant: Tenant, request: int, files: Sequence[ReadFile]) -> None:
    forget(tenant, request)
    for number, part in enumerate(_parts(files)):
        KeptPart(tenant=tenant, request=request, number=number, body=zlib.compress(part, 1)).save()


def kept_files(tenant: Tenant, request: int, sha256: str, stack: ExitStack) -> list[ReadFile]:
    """As they were read. Anything but what the request's digest stands for is refused."""
    digest, files = hashlib.sha256(), list[ReadFile]()
    for part in _stored(tenant, request):
        digest.update(part)
    if digest.hexdigest() != sha256:
        raise _lost()
    for content in map(json.loads, _stored(tenant, request)):
        if isinstance(content, dict):
            files.append(_file(content, stack.enter_context(Staged())))
        else:
            files[-1].staged.take(ChargeColumns(*content).charges())
    return files


def is_kept(tenant: Tenant, request: int) -> bool:
    return KeptPart.of(tenant).filter(request=request).exists()


def forget(tenant: Tenant, request: int) -> None:
    KeptPart.of(tenant).filter(request=request).delete()


def forget_decided() -> None:
    for tenant in Tenant.objects.filter(pk__in=KeptPart.all_tenants.values("tenant")):
        KeptPart.of(tenant).filter(request__in=Outcome.of(tenant).values("request")).delete()


def _lost() -> Refused:
    return Refused("The rows that were kept for it are missing or altered.", code="file_lost")


def _stored(tenant: Tenant, request: int) -> Iterator[bytes]:
    parts = KeptPart.of(tenant).filter(request=request)
    for number in list(parts.order_by("number").values_list("number", flat=True)):
        try:
            yield zlib.decompress(parts.get(number=number).body)
        except zlib.error:
            raise _lost() from None


def _parts(files: Sequence[ReadFile]) -> Iterator[bytes]:
    """For each file an object, and then its charges as arrays of columns."""
    for file in files:
        yield json.dumps(_facts(file)).encode()
        yield from (json.dumps(columns).encode() for columns in file.staged.as_taken())


def _facts(file: ReadFile) -> dict[str, Any]:
    return {
        "name": file.name,
        "sha256": file.sha256,
        "format": file.format.name,
        "feed": file.feed,
        "options": file.options,
        "header": file.description.get("columns", []),
        "notes": file.findings.notes,
        "services": [(*key, astuple(service)) for key, service in file.findings.services.items()],
        "given": {"overlap": file.given.overlap, "replaces": file.given.replaces}
        | ({"measure": True} if file.given.measure else {}),
        "skipped": list(file.staged.passed_over()),
    }


def _file(facts: dict[str, Any], staged: Staged) -> ReadFile:
    staged.take(Skipped(*row) for row in facts["skipped"])
    services = {(name, currency): Service(*service) for name, currency, service in facts["services"]}
    return ReadFile(
        facts["name"], facts["sha256"], FORMATS[facts["format"]], facts["feed"], facts["options"], facts["header"],
        Findings([Note(*note) for note in facts["notes"]], services), staged, ImportOptions.stored(facts["given"]),
        FilePreview("", facts["name"], {}, {}),
    )  # fmt: skip
