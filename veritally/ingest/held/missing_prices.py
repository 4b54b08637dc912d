"""Which prices held rows wait for, where their model has a price that does not cover them."""

from django.db.models import Min

from veritally.formats.tokens import INPUT, KINDS, OUTPUT
from veritally.ingest.held.queue import as_charge
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import HeldRow
from veritally.pricing.valuing import NoPrice, NoRate, Valuer
from veritally.tenants.models import Tenant

_ROWS_TRIED = 50


def missing_prices(tenant: Tenant, provider: str, model: str | None, tier: str | None) -> tuple[list[str], str | None]:
    """The kinds, and the currency of the price that lacks them. That is None if input or output needs a price too."""
    rows = open_held_rows(tenant).filter(reason=HeldRow.Reason.NO_PRICE, provider=provider, model=model, lacks=tier)
    # Rows that were held with the same message lacked the same prices.
    firsts = rows.values("message").annotate(first=Min("seq")).order_by("first").values_list("first", flat=True)
    valuer, kinds, currencies = Valuer(tenant), set[str](), set[str | None]()
    for row in HeldRow.of(tenant).filter(seq__in=list(firsts[:_ROWS_TRIED])):
        try:
            valuer.value(as_charge(row))
        except NoPrice as lack:
            kinds.update(lack.kinds)
            currencies.add(lack.currency)
        except NoRate:
            continue
    is_addition = len(currencies) == 1 and not kinds & {INPUT, OUTPUT}
    return [kind for kind in KINDS if kind in kinds - {INPUT, OUTPUT}], currencies.pop() if is_addition else None
