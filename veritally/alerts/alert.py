"""One thing that needs attention."""

from dataclasses import dataclass
from urllib.parse import urlencode

from django.urls import reverse

from veritally.alerts.models import Kind
from veritally.core.hashing import fingerprint
from veritally.core.money import figure_text
from veritally.reports.filters import Filters
from veritally.reports.parameters import parameters_of
from veritally.tenants.reader import Reader


@dataclass(frozen=True)
class Alert:
    kind: Kind
    key: str
    """The same for as long as it is the same matter, whatever its figures become."""
    sentence: str
    link: str
    """A path on this server."""

    @property
    def title(self) -> str:
        return self.kind.label

    def as_json(self) -> dict[str, str]:
        return {"kind": self.kind.value, "key": self.key, "sentence": self.sentence, "link": self.link}


def key_of(kind: Kind, what: object, filters: Filters | None = None) -> str:
    narrowing = sorted(parameters_of(filters).items()) if filters else []
    return f"{kind.value}:{what}" + (f":{fingerprint(urlencode(narrowing))[:16]}" if narrowing else "")


def link_to(reader: Reader, route: str, *arguments: object, filters: Filters | None = None) -> str:
    query = urlencode(parameters_of(filters), errors="replace") if filters else ""
    return reverse(route, args=[reader.tenant.slug, *arguments]) + (f"?{query}" if query else "")


def amount_text(reader: Reader, cents: int) -> str:
    return f"{figure_text(cents, reader.tenant.currency)} {reader.tenant.currency}"
