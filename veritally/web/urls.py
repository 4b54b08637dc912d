"""The pages' routes."""

from django.contrib.auth.views import LogoutView
from django.urls import include, path

from veritally.web import (
    chart_pages,
    compliance,
    downloads,
    entries,
    feeds,
    gate,
    held,
    importing,
    overview,
    people_pages,
    prices,
    queue,
    reclassifying,
    reports,
    requests,
    signing_in,
    spend,
)

_tenant_pages = [
    path("", overview.overview, name="overview"),
    path("verify", overview.verify, name="verify"),
    path("workbook", downloads.workbook, name="workbook"),
    path("trial-balance", reports.trial_balance_page, name="trial-balance"),
    path("spend", spend.spend, name="spend"),
    path("ledger", reports.ledger, name="ledger"),
    path("journal", reports.journal, name="journal"),
    path("journal/L<int:seq>", entries.entry, name="entry"),
    path("journal/A<int:seq>", entries.adjustment, name="adjustment"),
    path("import", importing.import_page, name="import"),
    path("import/<uuid:id>", importing.upload_page, name="upload"),
    path("import/<int:seq>", importing.import_record, name="import-record"),
    path("held", held.held_page, name="held"),
    path("feeds", feeds.feeds_page, name="feeds"),
    path("prices", prices.prices_page, name="prices"),
    path("unallocated", queue.unallocated, name="unallocated"),
    path("reclassify", reclassifying.reclassify, name="reclassify"),
    path("requests", requests.inbox, name="requests"),
    path("requests/<int:seq>", requests.request_page, name="request"),
    path("accounts", chart_pages.accounts_page, name="accounts"),
    path("rules", chart_pages.rules_page, name="rules"),
    path("members", people_pages.members_page, name="members"),
    path("keys", people_pages.keys_page, name="keys"),
    path("settings", people_pages.settings_page, name="settings"),
    *gate.ROUTES,
    *compliance.ROUTES,
]

urlpatterns = [
    path("", signing_in.home, name="home"),
    path("login", signing_in.sign_in, name="sign-in"),
    path("logout", LogoutView.as_view(), name="sign-out"),
    path("password", signing_in.password, name="password"),
    path("setup/<token>", signing_in.setup, name="setup"),
    path("link/<secret>", signing_in.link, name="link"),
    path("t/<slug:slug>/", include(_tenant_pages)),
]
