"""The pages for members, API keys and the tenant's settings."""

from django.conf import settings
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.urls import reverse

from ledger.models import SegmentValue
from veritally.audit.access_report import access_table
from veritally.core.limits import limit_text, role_text
from veritally.membership import links
from veritally.membership.roster import roster
from veritally.reports.filters import Filters
from veritally.tenants.models import ApiKey, GroupRole, Membership
from veritally.tenants.roles import Permission, Role
from veritally.web.downloads import download, wants_download
from veritally.web.forms.base import submit
from veritally.web.forms.people import (
    GroupForm,
    InviteForm,
    KeyForm,
    MemberForm,
    ResetLinkForm,
    RevokeKeyForm,
    SecretForm,
    WithdrawLinkForm,
)
from veritally.web.forms.settings import SettingsForm
from veritally.web.pages import PageContext, tenant_page

manage = tenant_page(get=Permission.MANAGE, post=Permission.MANAGE)


def _secret_made(page: PageContext) -> str | None:
    return page.sent.secret if isinstance(page.sent, SecretForm) else None


def _segment_values(page: PageContext) -> list[SegmentValue]:
    return list(page.reader.of(SegmentValue).order_by("segment", "code"))


@manage
def members_page(page: PageContext) -> HttpResponseBase:
    if wants_download(page):
        return download(page, Filters(), "access", lambda: access_table(page.reader))
    if done := submit(page, InviteForm, ResetLinkForm, WithdrawLinkForm, GroupForm, MemberForm):
        return done
    secret, people = _secret_made(page), roster(page.reader.whole_books)
    return page.render(
        "pages/members.html",
        "members",
        link=secret and page.request.build_absolute_uri(reverse("link", args=[secret])),
        members=[
            (
                each,
                role_text(each.role, each.segments),
                MemberForm(page, email=each.email, role=each.role, limit=limit_text(each.segments), person=each),
                ResetLinkForm(page, email=each.email),
            )
            for each in people
        ],
        joined=set(page.reader.of(Membership).values_list("user__email", flat=True)),
        has_operator=any(each.operator for each in people),
        open_links=[
            (link, role_text(link.role or "", link.segments), WithdrawLinkForm(page, email=link.email))
            for link in links.open_links(page.tenant)
        ],
        segment_values=_segment_values(page),
        groups=[
            (each.group, GroupForm(page, row=each.group, role=each.role, limit=limit_text(each.segments)))
            for each in page.reader.of(GroupRole).order_by("group")
        ],
        group_form=GroupForm(page),
        has_provider=bool(settings.OIDC_ISSUER),
        sso_required=settings.SSO_REQUIRED,
        invite_form=InviteForm(page),
    )


@manage
def keys_page(page: PageContext) -> HttpResponse:
    if done := submit(page, RevokeKeyForm, KeyForm):
        return done
    keys = page.reader.of(ApiKey).filter(revoked_at=None).select_related("owner", "tenant").order_by("pk")
    rows = [(key, role_text(key.role, key.segments), RevokeKeyForm(page, prefix=key.prefix)) for key in keys]
    return page.render(
        "pages/keys.html",
        "keys",
        secret=_secret_made(page),
        keys=rows,
        key_form=KeyForm(page),
        segment_values=_segment_values(page),
    )


@manage
def settings_page(page: PageContext) -> HttpResponse:
    if done := submit(page, SettingsForm):
        return done
    others = (each for each in roster(page.reader.whole_books) if each.active and each.email != page.user.email)
    alone = not any(each.operator or each.role in (Role.APPROVER, Role.ADMIN) for each in others)
    return page.render("pages/settings.html", "settings", form=SettingsForm(page), alone=alone)
