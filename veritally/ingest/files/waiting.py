"""Files that wait for a second person: making their request, and booking them when it is approved."""

import json
from collections.abc import Sequence
from contextlib import ExitStack

from adjustments.guarding import may_wait
from adjustments.kinds.base import Terms, register
from adjustments.kinds.guarded import Effect
from adjustments.requests import find_request, pending
from veritally.core.errors import Refused, Waiting
from veritally.core.hashing import fingerprint
from veritally.ingest.files import kept
from veritally.ingest.files.booking import book_file, title_of
from veritally.ingest.files.reading import ReadFile
from veritally.ingest.models import Import
from veritally.ingest.review.reviews import MeasuredKind, Review, reviewed
from veritally.pricing import list_prices
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor


@register
class FileKind(MeasuredKind):
    name = "file-import"
    verb, approved = "book", "Approved and booked."

    def carry_out(self, tenant: Tenant, actor: Actor, terms: Terms, reason: str) -> None:
        if terms["read_as"] != [tenant.currency, tenant.time_zone]:
            raise Refused("The currency or time zone has changed since the file was read.")
        request = actor.approval or 0
        with ExitStack() as stack:
            files = kept.kept_files(tenant, request, terms["kept"], stack)
            if any(file.staged.has_unpriced for file in files):
                list_prices.load()
            with reviewed(tenant, actor, FileKind, title_of(files), terms) as review:
                for file in files:
                    book_file(tenant, actor, file, Import.Kind(terms["source"]), review)
        kept.forget(tenant, request)


def ask_to_book(
    tenant: Tenant, files: Sequence[ReadFile], kind: Import.Kind, review: Review, effect: Effect
) -> Waiting:
    """Under the tenant lock. The same rows with the same effect are one request, whoever sends them, by any name."""
    choices = json.dumps([(f.sha256, f.feed, f.options, f.given.overlap, f.given.replaces) for f in files])
    content = fingerprint(choices, effect.sentence.removeprefix(title_of(files)), (effect.movements or {})["digest"])
    for request in pending(tenant).filter(kind=FileKind.name, asked__contains=content):
        if kept.is_kept(tenant, request.seq):
            sentence = request.terms["effect"]["sentence"]
            return Waiting(request.seq, sentence, find_request(tenant, request.seq).as_json())
    terms = {
        "files": [{"name": file.name, "sha256": file.sha256} for file in files],
        "source": kind.value,
        "rows": sum(file.staged.rows for file in files),
        "read_as": [tenant.currency, tenant.time_zone],
        "content": content,
        "kept": kept.digest_of(files),
    }
    try:
        with may_wait(tenant):
            review.conclude(terms, effect=effect)
    except Waiting as waiting:
        kept.keep(tenant, waiting.request, files)
        return waiting
    raise RuntimeError("the files did not need to wait")
