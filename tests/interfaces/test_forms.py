"""What every posted form has from its base."""

from veritally.web.forms.base import PostedForm, all_forms
from veritally.web.forms.fields import text


def test_the_list_of_forms_holds_those_that_can_be_sent():
    names = [form.__name__ for form in all_forms()]
    assert {"ReadingForm", "ExpiryForm", "ChangePasswordForm"} <= set(names)
    assert "RequestForm" not in names
    assert [form for form in all_forms() if form.save is PostedForm.save] == []


def test_a_field_hands_on_what_was_typed():
    assert text("Name", maxlength=3).clean(" a\0b ") == " a\ufffdb "


def test_a_refused_form_shows_what_was_typed_but_no_key(books):
    sent = {"action": "add", "provider": "openai", "key": "sk-admin-secret", "since": "soon", "feed": "second"}
    page = books.browser().post(books.base + "feeds", sent)
    assert (page.status_code, 'value="second"' in page.text, "sk-admin-secret" in page.text) == (400, True, False)


def test_only_the_row_that_was_sent_keeps_what_was_typed(books):
    name = "x" * 300
    page = books.browser().post(books.base + "accounts", {"action": "rename", "code": "6900", "name": name})
    assert (page.status_code, page.text.count(f'value="{name}"')) == (400, 1)
