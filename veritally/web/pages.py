"""What every tenant page shares: who is visiting, what they may do, the filter, and the frame around the page."""

import functools
import logging
import re
from collections.abc import Callable, Container, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.db import DatabaseError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseNotAllowed, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.urls import reverse
from django.utils.cache import add_never_cache_headers

from veritally.audit.brief import shown_to
from veritally.audit.status import Status, chain_status, found_bad_hash, verify_now
from veritally.chains.outages import explain_outage
from veritally.core.errors import VeritallyError, Waiting
from veritally.membership.members import actor_in, tenants_of
from veritally.reports.damage import naming_damage
from veritally.reports.filters import Filters
from veritally.tenants.models import Tenant, User
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission
from veritally.web.filters import parameters_of, read_filters
from veritally.web.navigation import navigation

if TYPE_CHECKING:
    from veritally.web.forms.base import PageForm

logger = logging.getLogger(__name__)

CURRENCY = ContextVar("currency", default="")
"""That of the page being rendered, since a template filter cannot see its context."""


@dataclass
class PageContext:
    request: HttpRequest
    user: User
    tenant: Tenant
    actor: Actor
    filters: Filters
    about: dict[str, Any] = field(default_factory=dict)
    """What all of the page's forms act on."""
    sent: "PageForm | None" = None
    """The form that was just posted."""
    error: VeritallyError | None = None

    @functools.cached_property
    def status(self) -> Status:
        return shown_to(self.actor, chain_status(self.tenant))

    def vouch(self, chain: str, seq: int, decision: int, *, matches: bool) -> bool:
        """Pass on whether a row on this page matches its hash. If it does not, the status is broken from now on."""
        if not matches:
            self.status = found_bad_hash(self.tenant, self.status, chain, seq, decision)
        return matches

    @functools.cached_property
    def reader(self) -> Reader:
        return Reader(self.tenant, self.actor)

    @property
    def posted(self) -> bool:
        return self.request.method == "POST"

    def choice(self, name: str, options: Container[str], default: str) -> str:
        """One of the page's own parameters."""
        value = self.request.GET.get(name, "")
        return value if value in options else default

    def number(self, name: str) -> int | None:
        """A seq or a place, from the address."""
        text = self.request.GET.get(name, "")
        return int(text) if re.fullmatch("[0-9]{1,15}", text) else None

    def url(self, route: str, *arguments: object, filters: Filters | None = None, **more: object) -> str:
        """A page of this tenant. The filter follows the reader unless another is given."""
        query = urlencode(parameters_of(filters or self.filters.of_balances) | more, errors="replace")
        return reverse(route, args=[self.tenant.slug, *arguments]) + (f"?{query}" if query else "")

    def redirect(
        self, route: str, *arguments: object, saying: str = "", filters: Filters | None = None
    ) -> HttpResponse:
        if saying:
            messages.success(self.request, saying)
        return HttpResponseRedirect(self.url(route, *arguments, filters=filters))

    def render(self, template: str, section: str, **context: Any) -> HttpResponse:
        """The page within the frame. `section` is the route of the tab to mark."""
        frame = {
            "page": self,
            "tenant": self.tenant,
            "filters": self.filters,
            "section": section,
            "navigation": navigation(self, section),
            "tenants": tenants_of(self.user),
            "can": {permission.name.lower(): self.actor.can(permission) for permission in Permission},
            "error": self.error,
        }
        token = CURRENCY.set(self.tenant.currency)
        try:
            return render(self.request, template, frame | context, status=self.error.http_status if self.error else 200)
        finally:
            CURRENCY.reset(token)


View = Callable[..., HttpResponseBase]


def tenant_page(*, get: Permission | None = Permission.READ, post: Permission | None = None) -> Callable[[View], View]:
    """Make a view of a tenant's page, with the permission that each method takes. To outsiders it does not exist."""
    needs = {"GET": get, "HEAD": get, "POST": post}
    methods: Sequence[str] = [method for method, permission in needs.items() if permission]

    def admits(actor: Actor) -> bool:
        """Whether they may open the page. The navigation asks before it shows a link."""
        return get is not None and actor.can(get)

    def decorate(view: View) -> View:
        @functools.wraps(view)
        def run(request: HttpRequest, slug: str, **arguments: Any) -> HttpResponseBase:
            if not isinstance(user := request.user, User):
                return redirect_to_login(request.get_full_path() if request.method == "GET" else reverse("home"))
            tenant = Tenant.objects.filter(slug=slug).first()
            actor = tenant and actor_in(tenant, user)
            if not (tenant and actor):
                raise Http404
            permission = needs.get(request.method or "")
            if permission is None:
                return HttpResponseNotAllowed(methods)
            page = PageContext(request, user, tenant, actor, Filters())
            try:
                actor.require(permission)
                page.filters = read_filters(page.reader, request.GET)
                with naming_damage(lambda: shown_to(actor, verify_now(tenant)).problems):
                    response = view(page, **arguments)
            except Waiting as waiting:
                response = page.redirect("request", waiting.request, saying=waiting.message)
            except VeritallyError as error:
                page.error = error
                response = page.render("pages/refused.html", "")
            except DatabaseError as error:
                logger.exception("The database failed")
                failure = explain_outage(error, in_detail=False)
                response = render(request, "outside/failure.html", {"message": failure.message}, status=503)
            add_never_cache_headers(response)
            return response

        vars(run)["admits"] = admits
        return run

    return decorate
