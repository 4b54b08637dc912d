"""A form's fields, as the pages lay them out."""

from typing import Any

from django import template
from django.forms import Form

from veritally.web.forms.verifying import VerifyForm
from veritally.web.pages import PageContext

register = template.Library()


@register.inclusion_tag("parts/hidden_fields.html")
def hidden_fields(form: Form) -> dict[str, Any]:
    """What every posted form opens with: the CSRF token, and each hidden field that has a value."""
    return {"fields": [field for field in form.hidden_fields() if field.value() is not None]}


@register.inclusion_tag("parts/fields.html")
def fields(form: Form, *names: str, css: str = "") -> dict[str, Any]:
    """The named fields, or else all that are visible, each in its label."""
    named = [form[name] for name in names if name in form.fields]
    return {"fields": named if names else form.visible_fields(), "css": css}


@register.simple_tag
def verify_form(page: PageContext) -> VerifyForm:
    """Any page may show the chains' status, so no view hands this form over."""
    return VerifyForm(page)
