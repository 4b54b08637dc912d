"""Selecting spend and reclassifying it: say where it goes, preview the journal, submit."""

import json
from dataclasses import replace
from itertools import zip_longest

from django import forms
from django.http import HttpResponse

from adjustments import services
from adjustments.planning import PlannedMove, Reclassification, parse_reclassification, source_pattern
from adjustments.position_balances import MAX_SCOPES, Selection, cleaned_scope
from adjustments.requests import PENDING
from adjustments.splits import MAX_TARGETS
from ledger.accounts import Chart
from ledger.models import Position
from veritally.core.codings import account_of
from veritally.core.days import parse_month
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput, VeritallyError
from veritally.policies.rules import current_version
from veritally.web.forms import facts, fields
from veritally.web.forms.base import PageForm


class SelectionForm(PageForm):
    """What the queue, or an entry's page, hands over to the next form. That carries it on unchanged."""

    account = fields.hidden()
    position = fields.hidden_number()
    month = fields.hidden_list()
    scope = fields.hidden_list()
    everything = fields.hidden()  # Sent by a button.
    amount = fields.hidden()

    def selection(self) -> Selection:
        self.full_clean()
        account, position = source_pattern(Chart(self.tenant), self.typed["account"]), self.typed["position"]
        if position is not None:
            dimensions = self.reader.of(Position).filter(seq=position).values("month", *DIMENSIONS)
            return Selection(account, (), tuple(dimensions), position)
        texts = [self.typed["everything"]] if self.typed["everything"] else self.typed["scope"]
        if not 0 < len(texts) <= MAX_SCOPES:
            raise InvalidInput(f"Tick between 1 and {MAX_SCOPES} rows in the queue, or reclassify all that it shows.")
        try:
            scopes = tuple(cleaned_scope(json.loads(text)) for text in texts)
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise InvalidInput("The selection cannot be read. Go back to the queue and select again.") from None
        return Selection(account, tuple(map(parse_month, self.typed["month"])), scopes)


class ReclassifyForm(SelectionForm):
    """About a `selection`. Its buttons send a `step`: add, preview or submit."""

    actions = ("",)
    changed = "The journal is no longer the one you previewed"
    step = fields.hidden()
    key = fields.token()
    previewed = fields.hidden()
    to = fields.several()
    share = fields.several()
    unit = fields.AsTyped(
        "", forms.RadioSelect(choices=[("percent", "Percentages"), ("amount", "Amounts")]), initial="percent"
    )
    reason = fields.reason()
    amount = fields.amount("Amount to move", "All that remains")
    date = fields.day("Date, if not month end", required=False)
    make_rule = forms.BooleanField(label="Also make this a rule, for such spend from now on", required=False)
    rule_name = fields.optional("Name of the rule", "The reason", maxlength=200)
    preview: tuple[Reclassification, list[PlannedMove]] | None = None

    def prepare(self) -> None:
        selection: Selection = self.about["selection"]
        self.initial.update(account=selection.account, position=selection.position, month=list(selection.months))
        self.initial["scope"] = [json.dumps(dict(scope)) for scope in selection.scopes]
        self.chart = Chart(self.tenant)

    def _lists(self, number: int, focus: bool = False) -> fields.CodingWidget:
        """For one row's target. With segments, spend may keep its account and change only a value."""
        source, segmented = account_of(self.about["selection"].account), bool(self.chart.segments)
        accounts = [account for account in self.chart.bearers() if segmented or account.code != source]
        blank = "Split with another account" if number > 1 else "Choose an account"
        attributes = {"aria-label": f"Account {number}", "autofocus": focus}
        return fields.CodingWidget(self.chart, accounts, blank, "as it is", attributes)

    def _targets(self) -> list[tuple[str, str]]:
        codings = self._lists(1).each_from(self.request.POST, "to")
        return [(to, share.strip()) for to, share in zip_longest(codings, self.typed["share"], fillvalue="")]

    @property
    def rows(self) -> list[tuple[str, str]]:
        """Each target's lists and its share: two at first, and one more when it is asked for."""
        rows, step = self._targets(), self.typed["step"]
        rows = (rows + [("", "")] * (step == "add" if step else 2 - len(rows)))[:MAX_TARGETS]
        focused = len(rows) if step == "add" else int(not step)
        return [
            (self._lists(number, number == focused).render("to", to), share)
            for number, (to, share) in enumerate(rows, 1)
        ]

    def _asked(self) -> Reclassification:
        typed, selection = self.typed, self.about["selection"]
        unit, targets = "" if typed["unit"] == "amount" else "%", []
        for account, share in self._targets():
            if share and not account:
                raise InvalidInput(f"Choose an account for the share of {share}{unit}.")
            if account:
                targets.append(f"{account}={share.removesuffix(unit)}{unit}" if share else account)
        if not targets:
            raise InvalidInput("Choose an account to move the spend to.")
        asked = parse_reclassification(
            selection.account,
            targets,
            currency=self.tenant.currency,
            amount=typed["amount"].strip() or None,
            day=typed["date"] or None,
            rule_name=(typed["rule_name"] or typed["reason"][:60]) if typed["make_rule"] else None,
        )
        return replace(asked, selection=selection)

    def _preview(self) -> None:
        self.preview = services.preview(self.reader.whole_books, self._asked())

    def shows(self) -> dict[str, str]:
        """The journal of the preview. `previewed` also covers whose spend each line moves."""
        if self.is_bound:
            self._preview()
        if not (isinstance(sent := self.page.sent, ReclassifyForm) and sent.preview):
            return {}
        asked, plan = sent.preview
        rules = {"Policy version": str(current_version(self.tenant))} if asked.rule_name else {}
        return facts.approval(self.tenant) | facts.journal(Chart(self.tenant), plan) | rules

    def save_as_shown(self) -> HttpResponse | None:
        if self.typed["step"] == "preview":
            self._preview()
        if self.typed["step"] != "submit":
            return None
        try:
            return super().save_as_shown()
        except VeritallyError:
            self._preview()  # The refusal is shown beside a new preview, unless that is refused too.
            raise

    def save(self) -> HttpResponse:
        typed = {name: self.typed[name] for name in ("reason", "key", "previewed")}
        state = services.reclassify(self.tenant, self.actor, asked=self._asked(), **typed)
        saying = "Sent for approval. Nothing moves until then." if state.status == PENDING else "Posted."
        return self.page.redirect("request", state.request.seq, saying=saying)
