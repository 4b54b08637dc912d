"""The page for prices, discounts and exchange rates."""

from django.http import HttpResponse

from veritally.pricing import list_prices
from veritally.pricing.kinds import plain
from veritally.pricing.models import Term
from veritally.pricing.terms import active_terms
from veritally.tenants.roles import Permission
from veritally.web.forms.base import submit
from veritally.web.forms.prices import DiscountForm, PriceForm, RateForm, WithdrawTermForm
from veritally.web.pages import PageContext, tenant_page


@tenant_page(post=Permission.PREPARE)
def prices_page(page: PageContext) -> HttpResponse:
    unknown = "Choose a price, a discount or a rate."
    if done := submit(page, PriceForm, DiscountForm, RateForm, WithdrawTermForm, unknown=unknown):
        return done
    terms = [
        (term, {name: plain(value) for name, value in term.values.items()}, WithdrawTermForm(page, seq=term.seq))
        for term in active_terms(page.tenant)[::-1]
    ]
    starts = page.tenant.today().replace(day=1)
    return page.render(
        "pages/prices.html",
        "prices",
        prices=[row for row in terms if row[0].kind != Term.Kind.RATE],
        rates=[row for row in terms if row[0].kind == Term.Kind.RATE],
        source=list_prices.source(),
        price_form=PriceForm(page, starts=starts, currency=page.tenant.currency),
        discount_form=DiscountForm(page, starts=starts),
        rate_form=RateForm(page, starts=starts),
    )
