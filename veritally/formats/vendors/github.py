"""GitHub's usage reports: Copilot's own, and the general one, which also holds Actions and storage."""

import re
from collections.abc import Set
from functools import lru_cache

from veritally.core.hashing import fingerprint
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import Cells, Columns
from veritally.formats.format import RowReader, TableFormat, priced, required_moment
from veritally.formats.own_values import folded, with_group
from veritally.formats.services import ServiceChoice
from veritally.formats.vendors.bills import NO_SERVICE
from veritally.formats.vendors.periods import day_of

_AI = re.compile(r"copilot|spark|models|premium.request|ai.(credit|unit)", re.I)


def _claims(keys: Set[str]) -> bool:
    own = {"appliedcostperquantity", "totalmonthlyquota", "exceedsquota"}
    plainly = {"sku", "unittype", "grossamount"} <= keys and bool(keys & {"username", "costcentername", "organization"})
    return "netamount" in keys and (plainly or bool(keys & own))


def _reader(columns: Columns) -> RowReader:
    columns.require("net_amount")
    columns.require("product", "sku")
    moment, net = required_moment(columns, "date", "formatted_date", "usage_at"), columns.amount("net_amount")
    read_texts = columns.texts(
        ("product",), ("sku",), ("model",), ("username",), ("organization",), ("cost_center_name",)
    )
    services = ServiceChoice(columns)

    @lru_cache(maxsize=4096)
    def gl_of(centre: str | None) -> str | None:
        segments = columns.conventions.segments
        gl = folded(None, with_group(segments, (), centre, ("cost center", "cost centre")))
        if segments and centre and not gl:
            columns.findings.note(
                "cost_centre", "Some cost centres are no segment's value, and so give their rows none."
            )
        return gl

    def read(line: int, cells: Cells) -> Charge | Skipped:
        period, (code, nanos) = day_of(moment(cells)), priced(net(cells), "USD", "USD")
        if nanos is None:
            raise columns.empty("net_amount")
        product, sku, model, user, organization, department = read_texts(cells)
        # The minutes that Copilot's agent runs for are billed under Actions.
        is_ai = bool(_AI.search(product or "") or (_AI.search(sku or "") and (product or "").lower() != "actions"))
        if reason := services.why_skipped(product or sku or NO_SERVICE, code, nanos, by_default=is_ai):
            return Skipped(reason, period.day)
        identity = fingerprint(period.when, sku or product, model, user and user.lower(), organization, department)
        agent, principal = user or product, department or user or organization
        return Charge(
            line, period.day, None, identity, True, "github", model, agent, principal, gl_of(department), code, nanos,
            item=sku, detail=period.detail(department=department),
        )  # fmt: skip

    return read


FORMAT = TableFormat("github", "GitHub Copilot usage", "github", _claims, _reader, is_bill=True)
