"""Contracts and cloud commitments, and one contract's schedule."""

from typing import Any

from django.http.response import HttpResponseBase
from django.urls import path

from adjustments.models import Request
from adjustments.requests import pending, request_states, requests_about
from ledger.accounts import Chart
from veritally.closing.roll_forward import contracts_roll_forward
from veritally.contracts.account import prepaid_code
from veritally.contracts.commitments import standing_commitments
from veritally.contracts.contracts import find_contract, standing_contracts
from veritally.contracts.kinds import ContractChangeKind, ContractKind
from veritally.contracts.postings import BALANCE_KINDS, paid, postings, used
from veritally.contracts.steps import plan_steps
from veritally.contracts.ties import account_balance, schedule_lines
from veritally.reports.filters import Filters
from veritally.reports.table import Column, Table, money_columns
from veritally.tenants.roles import Permission
from veritally.web.downloads import download, download_links, wants_download
from veritally.web.filters import month_context, month_in_view, whole
from veritally.web.forms.base import submit
from veritally.web.forms.contracts import ChangeContractForm, CommitmentBalanceForm, ContractForm, EndContractForm
from veritally.web.pages import PageContext, tenant_page

_KINDS = (ContractKind.name, ContractChangeKind.name)


def tie_context(page: PageContext, month: str) -> dict[str, Any] | None:
    """For parts/prepaid_contracts.html."""
    table, tenant = contracts_roll_forward(page.reader, whole(month)), page.reader.whole_books
    if not (rows := list(table.rows)):
        return None
    titles, code = [column.title for column in table.columns[2:]], prepaid_code(tenant)
    totals = [sum(column) for column in zip(*(row[2:] for row in rows), strict=True)]
    in_account = account_balance(tenant, code, month)
    return {
        "titles": titles,
        "rows": [(row[0], row[1], zip(titles, row[2:], strict=True)) for row in rows],
        "totals": zip(titles, totals, strict=True),
        "account": Chart(tenant).label(code),
        "url": page.url("ledger", filters=whole(month, account=code)),
        "in_account": in_account,
        "by_schedule": totals[-2],
        "ties": in_account == totals[-2] and not any(row[-1] for row in rows),
        "downloads": download_links(page, "contracts", whole(month)),
    }


@tenant_page(post=Permission.PREPARE)
def contracts_page(page: PageContext) -> HttpResponseBase:
    tenant, month = page.reader.whole_books, month_in_view(page)
    if done := submit(page, ContractForm, CommitmentBalanceForm, unknown="Choose what to enter.", month=month):
        return done
    if wants_download(page):
        return download(
            page, whole(month), "prepaid contracts", lambda: contracts_roll_forward(page.reader, whole(month))
        )
    posted = postings(tenant)
    commitments = standing_commitments(tenant, posted)
    waiting = (
        pending(page.reader.whole_books) & requests_about(page.reader.whole_books, (*_KINDS, *BALANCE_KINDS))
    ).order_by("seq")
    return page.render(
        "pages/contracts.html",
        "contracts",
        contracts=[
            (each.terms, used(posted[each.step]), each.terms.amount_cents - used(posted[each.step]))
            for each in standing_contracts(tenant)
        ],
        commitments=[(each, each.used, each.amount - each.used) for each in commitments],
        notes=[step for step in plan_steps(tenant, month) if step.note],
        tie=tie_context(page, month),
        states=request_states(page.reader.whole_books, waiting),
        contract_form=ContractForm(page),
        balance_form=CommitmentBalanceForm(page, commitments=commitments) if commitments else None,
        **month_context(page, month),
    )


@tenant_page(post=Permission.PREPARE)
def contract_page(page: PageContext, number: int) -> HttpResponseBase:
    tenant = page.reader.whole_books
    contract = find_contract(tenant, number)
    if done := submit(page, ChangeContractForm, EndContractForm, unknown="Choose what to do.", contract=contract):
        return done
    lines, posted = schedule_lines(contract), postings(tenant)[contract.step]
    if wants_download(page):
        columns = [Column("Month"), *money_columns("Planned", "Posted", "Left")]
        table = Table("Schedule", columns, [line[:4] for line in lines], summed=False)
        return download(page, Filters(), f"contract {number}", lambda: table)
    changes = page.reader.of(Request).filter(kind=ContractChangeKind.name)
    seqs = [contract.versions[0].request, *(each.seq for each in changes if each.terms["contract"] == number)]
    return page.render(
        "pages/contract.html",
        "contracts",
        terms=contract.terms,
        target=Chart(tenant).label(contract.terms.target),
        lines=lines,
        expensed=used(posted),
        prepaid=paid(posted) - used(posted),
        downloads={kind: page.url("contract", number, filters=Filters(), download=kind) for kind in ("xlsx", "csv")},
        states=request_states(page.reader.whole_books, page.reader.of(Request).filter(seq__in=seqs).order_by("-seq")),
        change_form=ChangeContractForm(page),
        end_form=EndContractForm(page),
    )


ROUTES = [
    path("contracts", contracts_page, name="contracts"),
    path("contracts/<int:number>", contract_page, name="contract"),
]
