"""Members, their links, and API keys."""

from django.http import HttpResponse
from django.shortcuts import redirect

from ledger.limits import parse_limit
from veritally.core.days import parse_day
from veritally.core.hashing import fingerprint
from veritally.core.limits import Limit, role_text
from veritally.membership import groups, keys, links, members
from veritally.membership.roster import Person, roster
from veritally.tenants.models import GroupRole
from veritally.tenants.roles import MEMBER_ROLES, Role
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm

_ROLES = {role.value: role.label for role in MEMBER_ROLES}
_SESSION_KEY = "sent_forms"
_REMEMBERED = 100


class RoleForm(PageForm):
    """Gives a role, and with it a viewer's limit."""

    limit = fields.optional("A viewer sees only", "Everything", list="segment-values")

    def typed_limit(self) -> Limit:
        return parse_limit(self.tenant, self.typed["limit"]) if self.typed["limit"].strip() else {}


class SecretForm(PageForm):
    """Its answer shows a secret, which is stored nowhere, so it cannot redirect.

    A reload therefore sends the form again, and the token is how the second sending is known.
    """

    route, made_already = "members", "That link was made already, and is shown only once. If it is lost, make another."
    once = fields.token()
    secret: str | None = None

    def make_secret(self) -> str:
        raise NotImplementedError

    def repeats(self, sent: PageForm) -> bool:
        return super().repeats(sent) and sent.error is not None

    def save(self) -> HttpResponse | None:
        sending, earlier = fingerprint(self.action, *self.typed.values()), self.request.session.get(_SESSION_KEY, [])
        if sending in earlier:
            return self.page.redirect(self.route, saying=self.made_already)
        self.secret = self.make_secret()
        if self.typed["once"]:
            self.request.session[_SESSION_KEY] = [*earlier, sending][-_REMEMBERED:]
        return None


class InviteForm(SecretForm, RoleForm):
    actions = ("invite",)
    email = fields.text("Email", type="email")
    role = fields.choice("Role", _ROLES)

    def make_secret(self) -> str:
        return links.invite(
            self.tenant, self.actor, email=self.typed["email"], role=self.typed["role"], segments=self.typed_limit()
        )


class ResetLinkForm(SecretForm):
    actions = ("reset",)
    email = fields.hidden()

    def make_secret(self) -> str:
        return links.offer_reset(self.tenant, self.actor, email=self.typed["email"])


class MemberForm(RoleForm):
    """`person` is their row of the roster, which spares the page a look-up for each."""

    actions = ("role", "remove")
    keeps_typed = False
    email = fields.hidden()
    role = fields.choice("", _ROLES)

    def prepare(self) -> None:
        self.style("role", {"aria-label": f"Role of {self.about.get('email')}"})
        self.style("limit", {"aria-label": f"What {self.about.get('email')} sees, as a viewer"})

    def shows(self) -> dict[str, str]:
        people: list[Person] = roster(self.tenant) if self.is_bound else [self.about["person"]]
        email = self.typed["email"] if self.is_bound else self.about["email"]
        return {
            each.email: ", ".join([role_text(each.role, each.segments), *map(str.lower, each.marks)])
            for each in people
            if each.email == email
        }

    def save(self) -> HttpResponse:
        tenant, actor, email = self.tenant, self.actor, self.typed["email"]
        if self.action == "remove":
            members.remove_member(tenant, actor, email=email)
        else:
            limit = self.typed_limit() if "limit" in self.data else None
            members.change_role(tenant, actor, email=email, role=self.typed["role"], segments=limit)
        # An admin who changed their own role may no longer open this page.
        return redirect("home") if email == self.page.user.email else self.page.redirect("members", saying="Saved.")


class WithdrawLinkForm(PageForm):
    """Not bound to what was shown: whichever link is open for that person, it is meant to end."""

    actions = ("withdraw",)
    email = fields.hidden()

    def save(self) -> HttpResponse:
        links.withdraw_links(self.tenant, self.actor, email=self.typed["email"])
        return self.page.redirect("members", saying="Saved.")


class GroupForm(RoleForm):
    """Gives a group a role. With `row`, it changes or removes that group's. The form for a new one overwrites none."""

    actions, row_fields = ("map", "unmap"), ("row",)
    row = fields.hidden()
    group = fields.text("Group", maxlength=255, hint="Exactly as the provider sends it")
    role = fields.choice("Role", _ROLES)

    def prepare(self) -> None:
        if row := self.about.get("row"):
            self.style("role", {"aria-label": f"Role of the group {row}"})
            self.style("limit", {"aria-label": f"What the group {row} sees, as viewers"})

    def repeats(self, sent: PageForm) -> bool:
        return super().repeats(sent) and not self.about.get("row")

    def shows(self) -> dict[str, str]:
        mapped = self.reader.of(GroupRole).filter(group=self.value_of("row") or self.value_of("group").strip())
        return {f"The group {each.group}": role_text(each.role, each.segments) for each in mapped}

    def save(self) -> HttpResponse:
        group = self.typed["row"] or self.typed["group"]
        if self.action == "unmap":
            groups.remove_group(self.tenant, self.actor, group=group)
        else:
            limit = self.typed_limit() if "limit" in self.data else None
            groups.set_group(self.tenant, self.actor, group=group, role=self.typed["role"], segments=limit)
        # An admin whose own role came from it may no longer open this page.
        still = members.actor_in(self.tenant, self.page.user)
        return self.page.redirect("members", saying="Saved.") if still == self.actor else redirect("home")


class KeyForm(SecretForm, RoleForm):
    actions, route = ("",), "keys"
    made_already = "That key was made already, and is shown only once. If it is lost, revoke it and make another."
    name = fields.text("What it is for", maxlength=200)
    role = fields.choice("Role", {Role.INGEST.value: Role.INGEST.label} | _ROLES)
    expires = fields.day("Last day, if any", required=False)

    def make_secret(self) -> str:
        expires_on = parse_day(self.typed["expires"]) if self.typed["expires"].strip() else None
        return keys.create_key(
            self.tenant,
            self.actor,
            role=self.typed["role"],
            name=self.typed["name"],
            segments=self.typed_limit(),
            expires_on=expires_on,
        )


class RevokeKeyForm(PageForm):
    actions = ("revoke",)
    prefix = fields.hidden()  # type: ignore[assignment]

    def save(self) -> HttpResponse:
        keys.revoke_key(self.tenant, self.actor, **self.typed)
        return self.page.redirect("keys", saying="The key is revoked.")
