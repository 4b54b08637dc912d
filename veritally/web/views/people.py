"""The pages for members, API keys and the tenant's settings."""

from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from adjustments.splits import parse_cents
from ledger import tenancy
from veritally.core.errors import VeritallyError
from veritally.core.money import cents_text
from veritally.membership import keys, links, members
from veritally.tenants.models import ApiKey, Membership
from veritally.tenants.roles import MEMBER_ROLES, Permission, Role
from veritally.web import once
from veritally.web.pages import PageContext, tenant_page

manage = tenant_page(get=Permission.MANAGE, post=Permission.MANAGE)


@manage
def members_page(page: PageContext) -> HttpResponse:
    tenant, actor, email, role = page.tenant, page.actor, page.field("email"), page.field("role")
    error, secret, action = None, None, page.field("action")
    if once.already_sent(page):
        return page.redirect(
            "members", saying="That link was made already, and is shown only once. If it is lost, make another."
        )
    try:
        if action == "invite":
            secret = links.invite(tenant, actor, email=email, role=role)
        elif action == "reset":
            secret = links.offer_reset(tenant, actor, email=email)
        elif page.posted:
            if action == "withdraw":
                links.withdraw_links(tenant, actor, email=email)
            elif action == "remove":
                members.remove_member(tenant, actor, email=email)
            else:
                members.set_role(tenant, actor, user=members.find_member(tenant, email).user, role=role)
            # An admin who changed their own role may no longer open this page.
            return redirect("home") if email == page.user.email else page.redirect("members", saying="Saved.")
    except VeritallyError as refusal:
        error = refusal
    if secret:
        once.remember_sent(page)
    return page.render(
        "pages/members.html",
        "members",
        once=once.new_token(),
        error=error,
        link=secret and page.request.build_absolute_uri(reverse("link", args=[secret])),
        members=Membership.of(tenant).select_related("user").order_by("user__email"),
        open_links=links.open_links(tenant),
        roles=MEMBER_ROLES,
        typed=page.request.POST,
    )


@manage
def keys_page(page: PageContext) -> HttpResponse:
    tenant, error, secret = page.tenant, None, None
    if once.already_sent(page):
        return page.redirect(
            "keys",
            saying="That key was made already, and is shown only once. If it is lost, revoke it and make another.",
        )
    try:
        if page.field("action") == "revoke":
            keys.revoke_key(tenant, page.actor, prefix=page.field("prefix"))
            return page.redirect("keys", saying="The key is revoked.")
        if page.posted:
            secret = keys.create_key(tenant, page.actor, role=page.field("role"), name=page.field("name"))
            once.remember_sent(page)
    except VeritallyError as refusal:
        error = refusal
    return page.render(
        "pages/keys.html",
        "keys",
        error=error,
        secret=secret,
        once=once.new_token(),
        keys=ApiKey.of(tenant).filter(revoked_at=None).select_related("owner").order_by("pk"),
        roles=[Role.INGEST, *MEMBER_ROLES],
    )


@manage
def settings_page(page: PageContext) -> HttpResponse:
    tenant, error = page.tenant, None
    threshold = tenant.approval_threshold_cents
    shown = {
        "name": tenant.name,
        "currency": tenant.currency,
        "time_zone": tenant.time_zone,
        "approval": "single" if tenant.single_person else "second",
        "threshold": cents_text(threshold) if threshold else "",
    }
    if page.posted:
        shown |= {name: page.field(name) for name in shown if name in page.request.POST}
        try:
            tenancy.change_settings(
                tenant,
                page.actor,
                **{name: shown[name] for name in ("name", "currency", "time_zone")},
                single_person=shown["approval"] == "single",
                approval_threshold_cents=parse_cents(shown["threshold"].strip() or "0") or None,
            )
            return page.redirect("settings", saying="The settings are saved.")
        except VeritallyError as refusal:
            error = refusal
    return page.render(
        "pages/settings.html",
        "settings",
        error=error,
        shown=shown,
        zones=tenancy.time_zones(),
        fixed=tenancy.has_usage(tenant),
    )
