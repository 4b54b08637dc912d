"""What the clouds' own reports share: booking only AI services, asking where those do not show, and checking totals."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from veritally.core.errors import InvalidInput
from veritally.core.money import NANOS_PER_CENT, rounded_text
from veritally.core.text import quoted
from veritally.formats import tree
from veritally.formats.charges import Skipped
from veritally.formats.columns import Columns
from veritally.formats.services import ServiceChoice

ALL_SERVICES = "(all services)"
"""The one service of a report that is grouped by something else."""
NO_SERVICE = "(no service)"
TOTAL, FORECAST = Skipped("a totals row"), Skipped("a forecast")

_BEDROCK_MODEL = re.compile(r"(.+?) *\((?:Amazon)? *Bedrock Edition\)", re.I)
# AWS says where each tag comes from. A later one wins.
_TAG_SOURCES = ("costcategory/", "accounttag/", "userattribute/", "iamprincipal/", "resourcetags/")


class Line(NamedTuple):
    service: str
    currency: str
    nanos: int
    is_ai: bool | None
    """None if the report does not show enough to tell."""


class ServiceUnknown(InvalidInput):
    """The report does not show whether this service, which `details` names, is AI."""


class Bill:
    def __init__(self, columns: Columns) -> None:
        self._findings, self._choice = columns.findings, ServiceChoice(columns)
        self.nanos = 0
        """The sum of the lines so far, booked or not."""

    def why_skipped(self, line: Line) -> str | None:
        if line.is_ai is None and line.nanos and not self._choice.is_chosen(line.service):
            raise _unknown(line.service)
        self.nanos += line.nanos
        reason = self._choice.why_skipped(line.service, line.currency, line.nanos, by_default=bool(line.is_ai))
        # A choice is remembered, and may have been made for a report that held less than this one.
        if not reason and line.nanos and line.service == ALL_SERVICES:
            self._findings.note("services_unknown", "It does not show services. As chosen, all of it is booked as AI.")
        elif not reason and line.nanos and line.is_ai is False:
            text = "As chosen, it books services that are not generative AI."
            self._findings.note("services_added", text, "exclude_service")
        return reason

    def check_total(self, line: int, stated: int, *sums: int) -> None:
        """The total is right if it is any of these sums."""
        if all(abs(stated - each) > NANOS_PER_CENT for each in sums):
            self._findings.note(
                "total_differs",
                f"Line {line}: it states a total of {rounded_text(stated)}, but its parts come to "
                f"{rounded_text(sums[0])}. Rows or columns may have been removed.",
            )


def _unknown(service: str) -> ServiceUnknown:
    message = (
        "It does not show which services it is for, and only AI services are booked. Export it grouped by service, "
        "unless all of it is AI."
        if service == ALL_SERVICES
        else f"It does not show how much of {quoted(service)} is generative AI. Export it grouped by meter, or choose."
    )
    return ServiceUnknown(message, option="include_service", service=service)


def bedrock_model(service: str) -> str | None:
    """AWS bills other makers' models as services of their own."""
    found = _BEDROCK_MODEL.fullmatch(service)
    return found[1] if found else None


def plain_tags(found: Any) -> dict[str, Any]:
    """Tags by their own names, in lower case."""
    if type(found) is not dict:
        return {}
    tags = {key.rpartition(":")[2].lower(): value for key, value in found.items()}
    sourced = (key for source in _TAG_SOURCES for key in tags if key.startswith(source))
    return {key.partition("/")[2]: tags[key] for key in sourced} | tags


def tagged_agent(tags: Mapping[str, Any]) -> str | None:
    return tree.text(tags, "agent", "application", "app", "project")


def tagged_principal(tags: Mapping[str, Any]) -> str | None:
    return tree.text(tags, "principal", "owner", "user", "team")
