"""The policy document, as it stands and as it stood. Version 0 is the empty one that a tenant starts with."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery

from veritally.chains.kept_sql import kept_sql
from veritally.core.days import instant_text
from veritally.core.errors import NotFound
from veritally.decisions.models import Decision
from veritally.decisions.services import Recording
from veritally.policies.models import PolicyVersion
from veritally.tenants.models import Tenant

Document = dict[str, Any]


@dataclass(frozen=True)
class Version:
    number: int
    document: Document
    published: Decision | None


@kept_sql
def _latest(tenant: Tenant) -> QuerySet[Any, Any]:
    return PolicyVersion.of(tenant).order_by("-seq").values_list("document")[:1]


def current_document(tenant: Tenant) -> Document:
    return next((json.loads(text) for (text,) in _latest(tenant)), {})


def document_before(tenant: Tenant, moment: datetime) -> Document:
    """The last one published before this moment."""
    published_at = Decision.of(tenant).filter(seq=OuterRef("decision")).values("created_at")
    versions = PolicyVersion.of(tenant).alias(at=Subquery(published_at)).filter(at__lt=instant_text(moment))
    return _document(versions.order_by("-seq").first())


def document_before_decision(tenant: Tenant, decision: int) -> Document:
    return _document(PolicyVersion.of(tenant).filter(decision__lt=decision).order_by("-seq").first())


def find_version(tenant: Tenant, number: int) -> Version:
    if number == 0:
        return Version(0, {}, None)
    if row := PolicyVersion.of(tenant).filter(seq=number).first():
        return Version(number, _document(row), Decision.of(tenant).filter(seq=row.decision).first())
    raise NotFound(f"There is no policy version {number}.")


def publish(write: Recording, **parts: Any) -> int:
    """Append the next version with these parts replaced, and return its number."""
    document = current_document(write.tenant) | parts
    return write.add(PolicyVersion, [{"document": json.dumps(document, ensure_ascii=False)}])


def _document(row: PolicyVersion | None) -> Document:
    return json.loads(row.document) if row else {}
