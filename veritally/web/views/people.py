"""The pages for members, API keys and the tenant's settings."""

from django.http import HttpResponse
from django.urls import reverse

from veritally.membership import links
from veritally.tenants.models import ApiKey, Membership
from veritally.tenants.roles import Permission
from veritally.web.forms.base import submit
from veritally.web.forms.people import InviteForm, KeyForm, MemberForm, ResetLinkForm, RevokeKeyForm, SecretForm
from veritally.web.forms.settings import SettingsForm
from veritally.web.pages import PageContext, tenant_page

manage = tenant_page(get=Permission.MANAGE, post=Permission.MANAGE)


def _secret_made(page: PageContext) -> str | None:
    return page.sent.secret if isinstance(page.sent, SecretForm) else None


@manage
def members_page(page: PageContext) -> HttpResponse:
    if done := submit(page, InviteForm, ResetLinkForm, MemberForm):
        return done
    secret, members = _secret_made(page), page.reader.of(Membership).select_related("user").order_by("user__email")
    return page.render(
        "pages/members.html",
        "members",
        link=secret and page.request.build_absolute_uri(reverse("link", args=[secret])),
        members=[
            (each, MemberForm(page, email=each.user.email, role=each.role), ResetLinkForm(page, email=each.user.email))
            for each in members
        ],
        open_links=[(link, MemberForm(page, email=link.email)) for link in links.open_links(page.tenant)],
        invite_form=InviteForm(page),
    )


@manage
def keys_page(page: PageContext) -> HttpResponse:
    if done := submit(page, RevokeKeyForm, KeyForm):
        return done
    keys = page.reader.of(ApiKey).filter(revoked_at=None).select_related("owner").order_by("pk")
    rows = [(key, RevokeKeyForm(page, prefix=key.prefix)) for key in keys]
    return page.render("pages/keys.html", "keys", secret=_secret_made(page), keys=rows, key_form=KeyForm(page))


@manage
def settings_page(page: PageContext) -> HttpResponse:
    return submit(page, SettingsForm) or page.render("pages/settings.html", "settings", form=SettingsForm(page))
