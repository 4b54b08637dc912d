"""The headers of every answer."""

from django.test import Client


def test_every_kind_of_answer_has_the_security_headers(books):
    browser = books.browser()
    for path in (books.base, "/admin/", "/login", "/v1/balances", "/healthz", "/nothing"):
        headers = browser.get(path).headers
        assert "default-src 'self'" in headers["Content-Security-Policy"], path
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert (headers["X-Content-Type-Options"], headers["Referrer-Policy"]) == ("nosniff", "same-origin")
        assert "no-store" in headers["Cache-Control"]
    assert "Strict-Transport-Security" not in Client().get("/login").headers
