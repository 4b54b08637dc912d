"""Pages of Anthropic's cost_report and analytics APIs. `amount` is in cents: "946.6" is $9.466."""

from collections.abc import Set
from datetime import date, timedelta

from veritally.core.hashing import fingerprint
from veritally.core.money import divide
from veritally.formats.charges import Charge
from veritally.formats.columns import Cells, Columns
from veritally.formats.format import RowReader, TableFormat, bucket_period, priced, required_moment
from veritally.formats.vendors.periods import Period, day_of, span

DEFAULT_WORKSPACE = "Default"

_KINDS = ("token_type", "cost_type", "service_tier", "context_window")


def _claims(keys: Set[str]) -> bool:
    return "startingat" in keys and bool(keys & {"amount", "costamount"})


def _reader(columns: Columns) -> RowReader:
    columns.require("amount", "cost_amount")
    start, end = required_moment(columns, "starting_at"), columns.moment("ending_at")
    read_cents, currency = columns.amount("amount", "cost_amount"), columns.text("currency", "cost_currency")
    workspace_id, model, description, *kinds = (
        columns.text(name, f"group_{name}") for name in ("workspace_id", "model", "description", *_KINDS)
    )
    analytics = any(title.startswith("group_") for title in columns.header)
    read_actors = columns.texts(
        ("group_agent_id",), ("group_api_key_id",), ("group_product",), ("group_actor_email_address",),
        ("group_actor_user_id", "group_actor_service_account_id", "group_actor_api_key_id"),
    )  # fmt: skip

    def read(line: int, cells: Cells) -> Charge:
        period = Period(*bucket_period(start(cells), end(cells)))
        first, last = date.fromisoformat(period.day), day_of((end(cells) or start(cells)) - timedelta.resolution).day
        if last > period.day:  # Asked for no width of bucket, the analytics give one for the whole range.
            period = span(first, date.fromisoformat(last)) if analytics else period._replace(through=last)
        code, cents = priced(read_cents(cells), currency(cells), "USD")
        kind, workspace = [each(cells) for each in kinds], workspace_id(cells) or DEFAULT_WORKSPACE
        agent, key, product, email, actor = read_actors(cells)
        actors = [agent, key, product, actor or email]
        identity = fingerprint(period.when, model(cells), workspace, *kind, *(actors if any(actors) else ()))
        return Charge(
            line, period.day, period.at, identity, True, "anthropic", model(cells),
            agent or key or product or workspace, email or actor or workspace, None, code,
            None if cents is None else divide(cents, 100), item=kind[0] or kind[1] or description(cells),
            detail=period.detail(),
        )  # fmt: skip

    return read


FORMAT = TableFormat("anthropic-cost-report", "Anthropic cost report", "anthropic", _claims, _reader)
