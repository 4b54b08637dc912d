"""Keeping a month's commentary."""

from django.http import HttpResponse

from veritally.analysis.commentary import FIGURES, MAX_CHARS, keep_commentary, latest, month_bridge
from veritally.web.filters import whole
from veritally.web.forms import facts, fields
from veritally.web.forms.base import PageForm
from veritally.web.templatetags.figures import month_name


class CommentaryForm(PageForm):
    actions = ("comment",)
    text = fields.lines("Commentary", 5, required=True, maxlength=MAX_CHARS)

    def shows(self) -> dict[str, str]:
        month = self.about["month"]
        found, last = self.about.get("found") or month_bridge(self.reader, month), latest(self.reader, month)
        figures = {FIGURES[name]: facts.amount(cents) for name, cents in found.amounts.items()}
        return figures | {"Kept commentary": f"that of {last.made_by} (no. {last.seq})" if last else ""}

    def save(self) -> HttpResponse:
        kept = keep_commentary(self.tenant, self.actor, month=self.about["month"], text=self.typed["text"])
        route = self.request.resolver_match and self.request.resolver_match.url_name
        saying = f"The commentary is kept with the close of {month_name(kept.month)}."
        return self.page.redirect(route or "explain", saying=saying, filters=whole(kept.month))
