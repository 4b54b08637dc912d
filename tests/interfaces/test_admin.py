import pytest
from django.contrib import admin
from django.test import Client
from django.urls import reverse

from ledger.models import Account
from tests.books import PASSWORD, Books, call, sql
from tests.segments import open_segment
from veritally.chains import guards
from veritally.chains.models import AppendOnly
from veritally.membership.members import create_user
from veritally.tenants.models import Tenant, User


@pytest.fixture
def operator(books):
    books.load("date,agent,cost,currency\n2026-06-01,confidential,1234.50,\n2026-06-01,confidential,1,EUR\n")
    books.reclassify("6000", amount="34.50", rule_name="confidential")
    books.term("rate", "2026-01-01", currency="GBP", rate="1.25")
    open_segment(books, "team", A="confidential")
    books.key(owner=books.member("admin").actor)
    client = Client()
    client.force_login(create_user(email="operator@example.com", password=PASSWORD, operator=True))
    return client


def url(model, view, *arguments):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{view}", args=arguments)


def test_tenants_and_accounts_list_balances_beside_chain_status(books, operator):
    for model in (Tenant, Account):
        page = operator.get(url(model, "changelist")).text
        assert all(text in page for text in ("-1,234.50", "1,200.00", ">Verified</b> in full ", "now through entry 1<"))
    guards.remove_guards()
    sql("UPDATE ledger_entry SET agent = 'changed'")
    for model in (Tenant, Account):
        assert ">Broken</b> Ledger entry 1 was changed" in operator.get(url(model, "changelist")).text


def test_chained_rows_can_be_read_but_not_added_changed_or_deleted(operator):
    for model in (model for model in admin.site._registry if issubclass(model, AppendOnly)):
        pk = model.all_tenants.first().pk
        assert [
            operator.get(address).status_code for address in (url(model, "changelist"), url(model, "change", pk))
        ] == [200, 200]
        for address in (url(model, "add"), url(model, "change", pk), url(model, "delete", pk)):
            assert operator.post(address, {"post": "yes"}).status_code == 403
        operator.post(url(model, "changelist"), {"action": "delete_selected", "_selected_action": pk, "post": "yes"})
        assert model.all_tenants.filter(pk=pk).exists()


def test_changes_go_through_the_services_and_leave_decision_rows(books, operator):
    settings = {"name": "Acme", "currency": "EUR", "time_zone": "UTC", "single_person": "on"}
    operator.post(url(Tenant, "add"), settings | {"slug": "acme"})
    assert Account.of(Tenant.objects.get(slug="acme")).count() == 8
    assert "is fixed" in operator.post(url(Tenant, "change", books.tenant.pk), settings, follow=True).text
    operator.post(url(Tenant, "change", books.tenant.pk), settings | {"currency": "USD"})
    operator.post(
        url(Account, "add"), {"tenant": books.tenant.pk, "code": "6100", "name": "Research", "type": "expense"}
    )
    operator.post(url(Account, "change", Account.of(books.tenant).get(code="6100").pk), {"name": "R&D"})
    assert [(row["action"], row["agent"]) for row in books.chain("decisions")[-3:]] == [
        (f"veritally.{action}", "operator@example.com")
        for action in ("tenant.change", "account.create", "account.rename")
    ]
    assert books.verify()["valid"]


def test_a_tenants_admin_sees_nothing_of_other_tenants_and_other_roles_see_nothing(books, operator):
    other = Books("other")
    other.send(call("1"))
    outsider, approver = other.browser("admin"), books.browser("approver")
    for model in admin.site._registry:
        listing, first = outsider.get(url(model, "changelist")), model._default_manager.order_by("pk").first()
        assert listing.status_code == (403 if model is User else 200)
        assert not any(text in listing.text for text in ("confidential", "Default", "default.example"))
        for view in ("change", "history", "delete"):
            assert outsider.get(url(model, view, first.pk)).status_code in (302, 403)
        assert approver.get(url(model, "changelist"), follow=True).status_code == 403
        assert "Sign in" in Client().get(url(model, "changelist"), follow=True).text
    outsider.post(url(Account, "add"), {"tenant": books.tenant.pk, "code": "6100", "name": "Mine", "type": "expense"})
    assert (Account.of(books.tenant).count(), outsider.get(url(Tenant, "add")).status_code) == (8, 403)
